"""Firmware updates of a simulated module: the cost of a full-size one, and recovery from cuts. Exits 1 on a miss.

The power, and separately the link, is cut at every protocol step and at seeded random points of a three-chunk update,
over SPI, I2C and UART. A second run must then end with that image running, the laser gate closed and the data flash
as it was. Times are on the module's virtual clock, with the time of each byte on the wire added.
"""

import argparse
import contextlib
import logging
import math
import random
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any, NamedTuple

from ads6311.firmware import Image, connect
from ads6311_core.errors import DeviceError
from ads6311_drivers.links import UnpluggedError
from ads6311_drivers.links.lines import BYTE_NS
from ads6311_drivers.spec import bootloader as boot
from ads6311_firmware.uart_loader import UartLoader
from ads6311_sim import VirtualModule
from ads6311_sim.firmware import build_image

BOARDS = {"SPI": ("Demo4v3", "4.0.4"), "I2C": ("Mova", "4.1.0"), "UART": ("Demo4v3", "4.0.4")}
BYTE_S = {"SPI": 8 / 500e3, "I2C": 9 / 400e3, "UART": BYTE_NS / 1e9}  # at the rig file's default clocks
# Reading a word back takes two transactions, and the UART's chunks are a fifth of the largest.
MOST_OVER_FEWEST = {"SPI": 3.05, "I2C": 3.05, "UART": 6.0}
OUTAGE_S = 120.0  # longer than an update keeps trying
SMALL_CHUNK_BYTES = 2048
SMALLEST_IMAGE_BYTES = 5889  # that has all the stamps


class Cut(NamedTuple):
    bus: str
    what: str
    """"power" or "link"."""
    at: int
    """The number of the transaction."""
    share: float = 0.0
    """How much of that transaction gets through."""
    delay_s: float = 0.0
    """How much later the power goes."""


class Bench:
    """A module with a tap on the pins of one bus, which counts transactions and makes a cut."""

    def __init__(self, bus: str, cut: Cut | None = None, *, timed: bool = False) -> None:
        self.module = module = VirtualModule("stop-sign", board=BOARDS[bus][0], threads=1)
        self.sent: list[bytes] = []
        self.cut_made, self._bus, self._cut, self._timed = False, bus, cut, timed
        pins, name = {"SPI": (module.spi, "transfer"), "I2C": (module.i2c, "transfer"), "UART": (module.uart, "write")}[
            bus
        ]
        self._untap = partial(delattr, pins, name)
        setattr(pins, name, partial(self._tap, getattr(pins, name)))
        if timed:
            module.uart.read = partial(self._hear, module.uart.read)

    def _hear(self, read: Callable[[float], Any], timeout_s: float) -> Any:
        if line := read(timeout_s):
            self.module.clock.sleep((len(line.text) + len("\r\n\r")) * BYTE_S["UART"])
        return line

    def update(self, image: Image, chunk_bytes: int | None = None) -> None:
        with connect(self.module, uart=self._bus == "UART") as mcu:
            mcu.update(image, chunk_bytes=chunk_bytes)

    def _tap(self, pins: Callable[..., Any], *message: Any) -> Any:
        cut, module, i2c = self._cut, self.module, self._bus == "I2C"
        data = message[1] + bytes(message[2]) if i2c else message[0]
        if cut and cut.at == len(self.sent):
            self.cut_made = True
            self._untap()
            if cut.what == "power":
                module.inject("power-cut", cut.delay_s, duration_s=OUTAGE_S)
                return pins(*message)
            if part := data[: int(cut.share * len(data))]:
                with contextlib.suppress(DeviceError):
                    pins(message[0], part[:2], part[2:] or None) if i2c else pins(part)
            module.inject("unplug", duration_s=OUTAGE_S)
            raise UnpluggedError("The cable was pulled.")
        self.sent.append(data)
        if self._timed and self._bus != "UART":  # which takes its time by itself
            module.clock.sleep((len(data) + 2 * i2c) * BYTE_S[self._bus])
        return pins(*message)


def image_for(bus: str, length: int) -> Image:
    return Image(build_image("1.7.0", BOARDS[bus][1], length=length))


def three_chunks(bus: str, chunk_bytes: int) -> tuple[Image, int]:
    """The last chunk is short, and odd."""
    chunk_bytes = min(chunk_bytes, UartLoader.largest_chunk_bytes) if bus == "UART" else chunk_bytes
    return image_for(bus, max(3 * chunk_bytes - 255, SMALLEST_IMAGE_BYTES)), chunk_bytes


def find_cuts(bus: str, points: int, chunk_bytes: int = SMALL_CHUNK_BYTES) -> tuple[list[Cut], list[Cut]]:
    """Those before and after every step, and the random ones. A run of a chunk's words, or of polls, is one step."""
    bench = Bench(bus)
    bench.update(*three_chunks(bus, chunk_bytes))
    sent, places, seen, phase = bench.sent, set(), set(), b""
    for at, data in enumerate(sent):
        reading, address = divmod(int.from_bytes(data[:2]), 0x8000)
        if bus != "UART" and address >= boot.WINDOW:  # a chunk's word, or the filler that fetches a reply
            key = bytes([reading, data[0] == 0xFF])
        else:
            key = data
            if (bus == "UART" or not reading) and data != phase:
                phase, seen = data, set()
        if key not in seen:
            seen.add(key)
            places |= {at, min(at + (not reading), len(sent) - 1)}
    steps = [Cut(bus, what, at) for what in ("power", "link") for at in sorted(places)]
    draw, longest_s = random.Random(bus), 1.5 if bus == "UART" else 0.05
    anywhere = [
        Cut(bus, what, draw.randrange(len(sent)), draw.random(), draw.random() * longest_s)
        for what in ("power", "link")
        for _ in range(points)
    ]
    return steps, anywhere


def survive(cut: Cut, chunk_bytes: int = SMALL_CHUNK_BYTES) -> str | None:
    """What is wrong after the second run, if anything."""
    bench, job = Bench(cut.bus, cut), three_chunks(cut.bus, chunk_bytes)
    mcu = bench.module.mcu
    before = bytes(mcu.flash.contents)
    with contextlib.suppress(DeviceError):
        bench.update(*job)
    bench.module.clock.sleep(OUTAGE_S + cut.delay_s + 0.1)
    try:
        bench.update(*job)
    except DeviceError as error:
        return f"{cut}: {error}"
    checks = {
        "the cut was never made": bench.cut_made,
        "another image runs": not mcu.bootloader and mcu.program.image == job[0].data and mcu.read(0x10) == 0x1700,
        "the data flash changed": mcu.flash.contents == before,
        "the laser gate is open": not mcu.gate_open,
    }
    return next((f"{cut}: {flaw}" for flaw, right in checks.items() if not right), None)


def fewest(bus: str, length: int) -> tuple[int, float]:
    """Transactions and seconds on the wire with no read-back, no safety steps and no poll in vain."""
    chunks, words = math.ceil(length / boot.MAX_CHUNK_BYTES), math.ceil(length / 2)
    if bus == "UART":  # enter, CRC, length, and the chunks
        return 3 + chunks, (23 + 2 * 6 + 2 * chunks + length) * BYTE_S[bus] + boot.RESET_AFTER_S
    writes, reads = words + chunks + 8, chunks + 6
    if bus == "SPI":
        return writes + 2 * reads, (5 * writes + 9 * reads) * BYTE_S[bus]
    return writes + reads, 7 * (writes + reads) * BYTE_S[bus]


def measure(bus: str) -> tuple[float, int, bool]:
    """The seconds and the transactions of a full-size update, and whether that image then runs."""
    bench, image = Bench(bus, timed=True), image_for(bus, boot.MAX_IMAGE_BYTES)
    began_ns = bench.module.clock.monotonic_ns()
    bench.update(image)
    took_s = (bench.module.clock.monotonic_ns() - began_ns) / 1e9
    return took_s, len(bench.sent), bench.module.mcu.program.image == image.data


def main() -> None:
    from harness import LONG, finish, heading, row  # the tests load this file without it

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=200 if LONG else 5, help="random ones, for each bus and cut")
    parser.add_argument("--chunk-bytes", type=int, default=SMALL_CHUNK_BYTES, help="of the three chunks; up to 10240")
    parser.add_argument("--buses", nargs="+", choices=BOARDS, default=list(BOARDS))
    options = parser.parse_args()
    with ProcessPoolExecutor(initializer=logging.disable) as pool:
        for bus, (took_s, count, runs) in zip(options.buses, pool.map(measure, options.buses), strict=True):
            heading(f"Firmware over {bus}")
            least, least_s = fewest(bus, boot.MAX_IMAGE_BYTES)
            row(f"update of {boot.MAX_IMAGE_BYTES:,} bytes", took_s, "s", beside=f"the wire alone: {least_s:.0f}")
            row("  transactions", count, most=MOST_OVER_FEWEST[bus] * least, beside=f"fewest possible: {least:,}")
            row("  another image runs", not runs, most=0)
            cuts = [cut for kind in find_cuts(bus, options.points, options.chunk_bytes) for cut in kind]
            flaws = list(filter(None, pool.map(partial(survive, chunk_bytes=options.chunk_bytes), cuts)))
            row("second runs that went wrong", len(flaws), f"of {len(cuts)}", most=0, beside="; ".join(flaws[:3]))
    finish()


if __name__ == "__main__":
    main()
