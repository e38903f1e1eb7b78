"""Echo frames captured and decoded without loss, through each kind of data link. Exits 1 on a miss.

The host runs the whole driver, laser supervision included, and compares each frame with what was sent. The far end of
the FIFO and of the socket is another process. The UVC bridge is a pyusb backend, so its work counts as the host's.
"""

import argparse
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

import numpy as np
from harness import finish, heading, row
from harness.paced import RATE_TOLERANCE, TOP_RATES_HZ, Pace, Rolls, paced_rig, render

from ads6311_drivers.decode import Decoder
from ads6311_drivers.links import Chunk
from ads6311_drivers.rig import Rig
from ads6311_drivers.settings.model import Settings
from ads6311_sim import RealTimeClock, VirtualModule
from ads6311_sim.bridges.bench import Bench
from ads6311_sim.bridges.uvc import VirtualUvc, plugged_in

SETTINGS = Settings()
TARGETS_HZ = {"FIFO": TOP_RATES_HZ["echo"], "socket": TOP_RATES_HZ["echo"], "UVC": 48}
IMAGES = 3  # different ones, so that a frame made of two would show


@contextmanager
def connected(link: str, rolls: Rolls, pace: Pace) -> Iterator[Rig]:
    if link != "UVC":
        with paced_rig("echo", rolls, pace, by_socket=link == "socket") as path:
            yield Rig.load(path)
        return
    module, due = VirtualModule(clock=RealTimeClock()), pace.follow(rolls)
    bridge = VirtualUvc(module, frames=lambda: rolls[next(due)] if module.mcu.firing else None)
    with Bench(module) as bench, plugged_in(bridge):
        yield Rig(serial=module.serial, control=bench.control, data=bridge.config, limits=module.limits)


def measure(link: str, rolls: Rolls, expected: list[np.ndarray], seconds: float) -> None:
    target_hz, times_s, intact = TARGETS_HZ[link], [], 0
    with connected(link, rolls, Pace(SETTINGS.wire, target_hz)) as rig, rig.open_device() as device:
        for frame in islice(device.frames(), round(seconds * target_hz)):
            times_s.append((time.monotonic(), time.process_time() - time.thread_time()))
            intact += frame.bands_arrived.all() and np.array_equal(frame.windows, expected[frame.sequence % IMAGES])
    frame_s, cpu_s = np.subtract(times_s[-1], times_s[0]) / (len(times_s) - 1)
    row(link, 1 / frame_s, "frames/s", least=target_hz * (1 - RATE_TOLERANCE), beside=f"sent: {target_hz}")
    row("  lost or damaged", frame.sequence + 1 - intact, f"of {frame.sequence + 1}", most=0)
    row("  CPU a frame", 1e3 * cpu_s, "ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5, help="for each link")
    seconds, rolls, decoder = parser.parse_args().seconds, render(SETTINGS, images=IMAGES), Decoder(SETTINGS)
    expected = [frame.windows for frame in decoder.feed(Chunk(rolls.ravel(), aligned=True))]
    heading("Data links")
    for link in TARGETS_HZ:
        measure(link, rolls, expected, seconds)
    finish()


if __name__ == "__main__":
    main()
