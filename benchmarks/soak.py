"""Streams while 100 faults a minute strike, at random times and so often on top of one another. Exits 1 on a miss.

The simulated module runs in another process, behind two USB-ISS bridges, a UART and a frame grabber's socket. It sends
frames that were rendered beforehand, and each band that arrives is compared with them. Linux only.
"""

import argparse
import collections
import faulthandler
import itertools
import logging
import os
import random
import resource
import statistics
import sys
import threading
import time
from pathlib import Path
from unittest import mock

import numpy as np
from harness import LONG, SPAWN, finish, heading, row

from ads6311_core.errors import DeviceError, FaultError
from ads6311_core.geometry import BAND_ROWS
from ads6311_drivers.decode import Decoder
from ads6311_drivers.device import Device
from ads6311_drivers.links import Chunk
from ads6311_drivers.rig import Rig
from ads6311_drivers.settings.model import Roi, Settings
from ads6311_drivers.streaming import Streaming

SETTINGS = Settings(roi=Roi(first_band=14, bands=4, first_segment=7, segments=1), frame_rate_hz=20)
IMAGES = 13  # each with noise of its own
STALL_TIMEOUT_S = 0.5  # shorter than the default, so that some stalls are ridden out and others reconnect
HANG_S = 30.0  # without a frame. Each reset or unplugging costs about half a second, and they come in runs
SETTLING_S = 15
MOST_GROWTH_MB = 2.0  # less than one frame
FAULTS_A_MINUTE = 100
FAULTS = {
    "bit-errors": lambda draw: {"count": draw.randint(1, 3), "bus": draw.choice(["mcu", "chip"])},
    "lost-roll": lambda draw: {"count": draw.randint(1, 9)},
    "short-transfer": lambda draw: {"count": draw.randint(1, 3)},
    "stall": lambda draw: {"duration_s": draw.choice([0.05, 0.1, 0.2, 0.7])},
    "unplug": lambda draw: {"duration_s": draw.uniform(0.02, 0.3), "link": draw.choice(["control", "data", "all"])},
    "mcu-reset": lambda draw: {},
}


def serve(host, seconds, count):
    """The module's process."""
    from ads6311_sim import VirtualModule
    from ads6311_sim.bridges.bench import Bench
    from ads6311_sim.chip.packets import write_info_packets
    from ads6311_sim.chip.virtual import VirtualChip
    from ads6311_sim.clock import RealTimeClock

    wire, twin = SETTINGS.wire, VirtualModule()
    with Device(twin.control, twin.data, twin.clock, limits=twin.limits, settings=SETTINGS) as device:
        next(frames := device.frames())
        bank = [np.array(twin.data.read(1).data) for _ in range(IMAGES * wire.zones)]
        with mock.patch.object(VirtualChip, "send_zone", autospec=True, return_value=None) as spy:
            twin.data.read(0)
        meant = spy.call_args.args[0].lit_program()
        frames.close()

    module, sent, stops = VirtualModule(clock=RealTimeClock()), 0, 0

    def replay(chip):
        nonlocal sent, stops
        if chip._running is None:
            return None
        if stops != module.chip.stops:
            sent, stops = sent + -sent % wire.zones, module.chip.stops
        # A chip that noise has configured wrongly sends other pixels.
        zone = bank[(sent + (chip.lit_program() != meant)) % len(bank)].copy()
        write_info_packets(wire, sent, sent % wire.zones, zone.reshape(1, -1))
        module.clock.advance(round(SETTINGS.roll_time_us * 1000))
        sent += 1
        return zone

    draw = random.Random(0)
    with mock.patch.object(VirtualChip, "send_zone", replay), Bench(module) as bench:
        host.send((bench.control, bench.data, bench.uart, module.limits, bank))
        host.recv()
        for name in itertools.islice(itertools.cycle(FAULTS), count):
            module.inject(name, draw.uniform(0, seconds), **FAULTS[name](draw))
        host.recv()
        host.send((module.mcu.boots - 1, module.laser_gate_open))


def bands_of(frame):
    """The content of each band of the ROI."""
    for band in range(SETTINGS.roi.first_band, SETTINGS.roi.first_band + SETTINGS.roi.bands):
        place = slice(band * BAND_ROWS, (band + 1) * BAND_ROWS), SETTINGS.roi.cols
        yield b"".join(
            each[place].tobytes() for each in (frame.windows, frame.window_start, frame.ambient, frame.measured)
        )


class Judge:
    def __init__(self, bank):
        decoder = Decoder(SETTINGS)
        frames = [frame for zone in bank for frame in decoder.feed(Chunk(zone, aligned=True))]
        self.origin = {
            band: (image, zone) for image, frame in enumerate(frames) for zone, band in enumerate(bands_of(frame))
        }
        assert len(self.origin) == len(bank)
        self.wrong = self.renumberings = 0
        self.offset = None

    def __call__(self, frame):
        """Right means that each band is in its place, all are of one image, and nothing else is marked as measured."""
        arrived = np.flatnonzero(frame.bands_arrived)
        found = [self.origin.get(band) for band in bands_of(frame)]
        image = found[arrived[0]][0] if found[arrived[0]] else None
        wanted = [(image, zone) if zone in arrived else None for zone in range(len(found))]
        if found != wanted or frame.measured.sum() != len(arrived) * BAND_ROWS * 16:
            self.wrong += 1
            print(f"Frame {frame.sequence} holds the (image, band) pairs {found}", file=sys.stderr)
        elif (offset := (image - frame.sequence) % IMAGES) != self.offset:
            self.offset, self.renumberings = offset, self.renumberings + 1


def footprint():
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * resource.getpagesize() / 1e6, len(os.listdir("/proc/self/fd")), threading.active_count()  # noqa: PTH208


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600 if LONG else 30)
    seconds = parser.parse_args().seconds
    faults = round(seconds * FAULTS_A_MINUTE / 60)
    logging.getLogger("ads6311_drivers").setLevel(logging.CRITICAL)
    ours, theirs = SPAWN.Pipe()
    SPAWN.Process(target=serve, args=(theirs, seconds, faults), daemon=True).start()
    theirs.close()
    control, data, uart, limits, bank = ours.recv()
    rig = Rig(
        serial="SIM-0000",
        control=control,
        data=data,
        uart=uart,
        limits=limits,
        settings=SETTINGS,
        stream=Streaming(timeout_s=STALL_TIMEOUT_S),
    )
    judge, endings, footprints = Judge(bank), collections.Counter(), []
    with rig.open_device() as device:
        device.configure(SETTINGS)
        ours.send("strike")
        last_s = start_s = time.monotonic()
        end_s, longest_gap_s = start_s + seconds + 2, 0.0
        faulthandler.dump_traceback_later(HANG_S, exit=True)
        while last_s < end_s:
            try:
                if device.fault:
                    device.restart()
                for frame in device.frames():
                    judge(frame)
                    longest_gap_s, last_s = max(longest_gap_s, time.monotonic() - last_s), time.monotonic()
                    if len(footprints) <= last_s - start_s:
                        footprints.append(footprint())
                        faulthandler.dump_traceback_later(HANG_S, exit=True)
                    if last_s >= end_s:
                        break
            except FaultError:
                endings["reset" if "was reset" in device.fault else f"false fault: {device.fault}"] += 1
            except DeviceError as error:  # such as a restart while the cable is out
                endings[type(error).__name__] += 1
                time.sleep(0.05)
    faulthandler.cancel_dump_traceback_later()
    ours.send("done")
    resets, gate_open = ours.recv()

    # The start is left out, as pools and caches are still filling then.
    tenth = max(len(footprints) // 10, 1)
    settled = max(tenth, min(SETTLING_S, len(footprints) // 2))
    early, late = (
        [statistics.median_high(column) for column in zip(*part, strict=True)]
        for part in (footprints[settled : settled + tenth], footprints[-tenth:])
    )
    counts, false_faults = device.statistics, sum(count for name, count in endings.items() if "false" in name)
    starts = 1 + counts.reconnections + endings.total()
    heading(f"Soak: {faults} faults of {len(FAULTS)} kinds in {seconds:g} s")
    row("reconnections", counts.reconnections, beside=f"{resets} resets; errors: {dict(endings)}")
    row("longest wait for a frame", longest_gap_s, "s", most=HANG_S)
    row("wrongly assembled frames", judge.wrong, f"of {counts.frames}", most=0)
    row("jumps in the numbering", judge.renumberings, most=starts, beside="one at each of the chip's starts")
    row("faults reported that were none", false_faults, most=0)
    row("growth of memory", late[0] - early[0], "MB", most=MOST_GROWTH_MB, peak_mb=late[0])
    row("growth of file handles", late[1] - early[1], most=0)
    row("growth of threads", late[2] - early[2], most=0)
    row("laser gate open at the end", gate_open, most=0)
    finish()


if __name__ == "__main__":
    main()
