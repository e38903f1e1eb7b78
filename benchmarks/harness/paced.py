"""A simulated module that sends packets rendered beforehand, as the simulator is too slow for the chip's top rate."""

import contextlib
import math
import mmap
import os
import socket
import tempfile
import time
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

import ads6311
from ads6311.bringup import serve
from ads6311_drivers.spec.wire import CHANNELS, ROLL_IDS, WireFormat
from ads6311_sim import VirtualModule
from harness import SPAWN

Rolls = NDArray[np.uint8]

TOP_RATES_HZ = {"echo": 67, "histogram": 8.6}
RATE_TOLERANCE = 0.005  # for the jitter of the first and the last frame
BUFFER_IMAGES = 4  # like a real bridge, it does not wait: what the host leaves for longer than this is lost
AHEAD_IMAGES = 2  # of an unpaced consumer, so that one frame is decoded while the one before is de-glared


def render(settings: ads6311.Settings, scenes: Sequence[str] = ("stop-sign",), images: int = 1) -> Rolls:
    """[rolls, bytes]: so many images of each scene, as they are on the wire."""
    zones = []
    for scene in scenes:
        with ads6311.SimulatedSensor(scene, settings=settings) as sensor:
            next(_streaming := iter(sensor))  # which leaves the chip at the start of an image, with the laser on
            zones += [np.array(sensor.module.data.read(1).data) for _ in range(images * settings.wire.zones)]
    rolls = np.stack(zones).reshape(-1, settings.wire.roll_bytes)
    for number, roll in enumerate(rolls):  # each scene's count began anew
        _stamp(roll.data, settings.wire, number)
    return rolls


def _stamp(roll: memoryview, wire: WireFormat, number: int) -> None:
    for channel in range(CHANNELS):
        at = wire.payload_bytes + channel * wire.info_bytes
        roll[at : at + 2] = (number % ROLL_IDS).to_bytes(2, "little")


class Pace:
    """When each roll is due. Both processes may use it. With no rate, an image is due whenever one has been taken."""

    def __init__(self, wire: WireFormat, rate_hz: float | None) -> None:
        self.wire, self.rate_hz = wire, rate_hz
        self._start_s, self._credit = SPAWN.RawValue("d"), SPAWN.Semaphore(AHEAD_IMAGES)

    def take(self, frame: ads6311.Frame) -> float:
        """The seconds since the frame's last byte was due, so that time in the sender's buffer counts too."""
        if self.rate_hz:
            return time.monotonic() - self._start_s.value - (frame.sequence + 1) / self.rate_hz
        for _ in range(1 + frame.dropped_before):
            self._credit.release()
        return math.nan

    def follow(self, rolls: Rolls) -> Iterator[int]:
        """Wait for each roll's time, number it, and give its index in `rolls`."""
        wire, number, self._start_s.value = self.wire, 0, time.monotonic()
        while True:
            if self.rate_hz:
                late_rolls = (time.monotonic() - self._start_s.value) * self.rate_hz * wire.rolls - number - 1
                number += max(math.ceil(late_rolls) - BUFFER_IMAGES * wire.rolls, 0)
                if late_rolls < 0:
                    time.sleep(-late_rolls / self.rate_hz / wire.rolls)
            elif number % wire.rolls == 0:
                self._credit.acquire()
            _stamp(rolls[number % len(rolls)].data, wire, number)
            yield number % len(rolls)
            number += 1


@contextlib.contextmanager
def paced_rig(mode: str, rolls: Rolls, pace: Pace, by_socket: bool = False) -> Iterator[Path]:
    """The rig file of a module in another process, good for one stream: USB-ISS bridges, a UART and a grabber's FIFO.

    `rolls` must be more than a FIFO holds. They are sent without a copy, as a receiver's DMA costs the host none.
    """
    with tempfile.TemporaryDirectory() as scratch:
        folder, (ours, theirs) = Path(scratch), SPAWN.Pipe()
        rolls.tofile(folder / "rolls")
        server = SPAWN.Process(target=_serve, args=(mode, folder, pace, by_socket, theirs), daemon=True)
        server.start()
        theirs.close()
        try:
            yield ours.recv()
        finally:
            server.kill()
            server.join()


def _serve(mode: str, folder: Path, pace: Pace, by_socket: bool, host: Connection) -> None:
    tempfile.tempdir = str(folder)  # so that nothing is left when it is killed
    path = str(folder / "grabber")
    listener = socket.create_server(path, family=socket.AF_UNIX) if by_socket else os.mkfifo(path)
    with serve(f"sim://stop-sign?mode={mode}", folder / "rig.toml") as served, (folder / "rolls").open("r+b") as file:
        served.rig.write_text(served.rig.read_text().replace(served.data_socket, path))
        host.send(served.rig)
        with contextlib.suppress(ConnectionError):
            _send(served.module, file, listener.accept()[0].detach() if listener else os.open(path, os.O_WRONLY), pace)
        host.recv()  # the control link stays up


def _send(module: VirtualModule, file: BinaryIO, link: int, pace: Pace) -> None:
    size = pace.wire.roll_bytes
    rolls = np.frombuffer(mmap.mmap(file.fileno(), 0), np.uint8).reshape(-1, size)
    while not module.mcu.firing:
        time.sleep(0.001)
    for index in pace.follow(rolls):
        sent = 0
        while sent < size:
            sent += os.sendfile(link, file.fileno(), index * size + sent, size - sent)
