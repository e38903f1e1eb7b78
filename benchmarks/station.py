"""The station on simulated units: verdicts, host computing, and how few lamp spots will do. Exits 1 on a miss.

It prints a line for each unit as it goes. The default limits were set on units 100 and up, and never on these.
"""

import argparse
import itertools
import sys
import tempfile
import time
from pathlib import Path

import ads6311
from ads6311.calibration.capture import Recipe
from ads6311.calibration.capture.bench import Bench
from ads6311.calibration.capture.grey import take_dark
from ads6311.calibration.capture.laser import measure_beam, take_ladder, take_wall
from ads6311.calibration.capture.spots import take_spots
from ads6311.calibration.fit import calibrate
from ads6311.scoring import score
from ads6311.station import Station
from ads6311.station.report import write_report
from ads6311.station.result import figure
from ads6311_sim import SCENES, SimulatedFixture, defects

MOST_HOST_S = 15.0
MOST_RISE = 0.1  # of wrong pixels, over those with the published 49 spots
SCENE_FRAMES = 2
REASONS = {
    "smudge": "local_glare",
    "dirty-window": "total_glare",
    "defocus": "core_glare",
    "weak-laser": "laser_strength",
    "dead-rows": "bad_cluster",
    "hot-pixels": "hot_pixels",
}
assert set(REASONS) == set(defects.DEFECTS)


def run_unit(station: Station, folder: Path, unit: int, defect: str | None) -> tuple[bool, float]:
    """Whether the verdict is right, and the CPU seconds of all but the simulator, with the record and the report."""
    with ads6311.SimulatedSensor(unit=unit) as sensor:
        if defect:
            defects.apply(sensor.module, defect)
        read, simulator_s = sensor.module.data.read, 0.0

        def timed_read(timeout_s: float) -> object:
            nonlocal simulator_s
            began = time.process_time()
            try:
                return read(timeout_s)
            finally:
                simulator_s += time.process_time() - began

        sensor.module.data.read = timed_read
        began = time.process_time()
        result = station.run(sensor, sensor.serial)
        write_report(result, folder / f"{sensor.serial}-{defect or 'good'}.html")
        host_s = time.process_time() - began - simulator_s
    failures = [each.name for each in result.failures]
    right = failures[:1] == ([REASONS[defect]] if defect else [])
    values = " ".join(f"{figure(each.value):>7}" for each in result.measurements)
    print(
        f"{unit:4} {defect or 'good':13}{host_s:5.1f} s {values}  {result.verdict} {','.join(failures)}"
        f"{f'  ({len(result.retakes)} retaken)' * bool(result.retakes)}{'  MISSED' * (not right)}",
        flush=True,
    )
    return right, host_s


def verdicts(units: list[tuple[int, str | None]], keep: Path | None) -> bool:
    print("unit, defect, host computing, and each measurement in the report's order", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        folder = keep or Path(scratch)
        with Station(store=folder / "store.sqlite", captures=folder) as station:
            outcomes = [run_unit(station, folder, *each) for each in units]
    right, seconds = zip(*outcomes, strict=True)
    most_s = max(seconds[1:] or seconds)  # the first may have had to compile the kernels
    print(f"right verdicts: {sum(right)} of {len(right)}   target: all{'  MISSED' * (not all(right))}")
    print(f"most host computing: {most_s:.1f} s   target: at most {MOST_HOST_S:g}{'  MISSED' * (most_s > MOST_HOST_S)}")
    return all(right) and most_s <= MOST_HOST_S


def spot_patterns(unit: int) -> bool:
    """Wrong pixels over every scene, with calibrations that differ only in their spots."""
    shots = []
    for scene in SCENES:
        with ads6311.SimulatedSensor(scene, unit) as sensor:
            shots += [(frame, sensor.truth()) for frame in list(itertools.islice(sensor, SCENE_FRAMES))]
    wrong, default = {}, Recipe().spots_per_side
    with (
        ads6311.SimulatedSensor(unit=unit) as sensor,
        Bench(sensor.device, SimulatedFixture(sensor.module), Recipe()) as bench,
    ):
        dark = take_dark(bench)
        ladder = take_ladder(bench, dark)
        beam, wall = measure_beam(bench, dark, ladder), take_wall(bench, sensor.lens, ladder)
        for side in (7, 4, 3, 2):
            bench.recipe = Recipe(spots_per_side=side)
            spots = take_spots(bench, dark, ladder, beam)
            deglare = ads6311.Deglarer(calibrate(spots, ladder, wall, serial=sensor.serial))
            wrong[side] = sum(score(deglare(frame), truth).wrong for frame, truth in shots)
            print(f"{side**2:3} spots: {wrong[side]:6} wrong pixels, {wrong[side] / wrong[7] - 1:+.1%}", flush=True)
    held = all(wrong[side] <= (1 + MOST_RISE) * wrong[7] for side in (4, default))
    print(f"target: at most {MOST_RISE:+.0%} with 16, and with the default {default**2}{'  MISSED' * (not held)}")
    return held


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("verdicts", "spots"))
    parser.add_argument("--first", type=int, default=0, help="the first unit's number")
    parser.add_argument("--good", type=int, default=20, help="how many good units")
    parser.add_argument("--defects", nargs="*", choices=REASONS, default=list(REASONS))
    parser.add_argument("--keep", type=Path, help="a folder for the store, the captures and the reports")
    options = parser.parse_args()
    units = list(enumerate([None] * options.good + options.defects, options.first))
    met = [
        options.only == "spots" or verdicts(units, options.keep),
        options.only == "verdicts" or spot_patterns(options.first),
    ]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
