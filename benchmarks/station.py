"""The station on simulated units: verdicts, host computing, and how few lamp spots will do. Exits 1 on a miss.

The default limits were set on units 100 and up, and never on these.
"""

import argparse
import itertools
import random
import tempfile
import time
from pathlib import Path

from harness import LONG, finish, heading, peak_mb, row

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


def run_unit(station: Station, folder: Path, unit: int, defect: str | None, most_s: float | None) -> bool:
    """Whether the verdict is right. Host computing is the CPU time of all but the simulator, the report included."""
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
    verdict = f"{result.verdict} {', '.join(failures)}" + f" ({len(result.retakes)} retaken)" * bool(result.retakes)
    row(f"host computing, unit {unit}, {defect or 'good'}", host_s, "s", most=most_s, peak_mb=peak_mb(), beside=verdict)
    return failures[:1] == ([REASONS[defect]] if defect else [])


def verdicts(units: list[tuple[int, str | None]], keep: Path | None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = keep or Path(scratch)
        with Station(store=folder / "store.sqlite", captures=folder) as station:
            # The first may have to compile the kernels.
            right = [run_unit(station, folder, *each, MOST_HOST_S if at else None) for at, each in enumerate(units)]
    row("right verdicts", sum(right), f"of {len(right)}", least=len(right))


def spot_patterns(unit: int) -> None:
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
            rise, most = 100 * (wrong[side] / wrong[7] - 1), 100 * MOST_RISE if side in (4, default) else None
            row(
                f"rise in wrong pixels with {side**2} spots", rise, "%", most=most, beside=f"with 49: {wrong[7]} pixels"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("verdicts", "spots"), default=None if LONG else "verdicts")
    parser.add_argument("--first", type=int, default=0, help="the first unit's number")
    parser.add_argument("--good", type=int, default=20 if LONG else 1, help="how many good units")
    parser.add_argument(
        "--defects", nargs="*", choices=REASONS, default=[*REASONS] if LONG else random.sample([*REASONS], 1)
    )
    parser.add_argument("--keep", type=Path, help="a folder for the store, the captures and the reports")
    options = parser.parse_args()
    heading("Station")
    if options.only != "spots":
        verdicts(list(enumerate([None] * options.good + options.defects, options.first)), options.keep)
    if options.only != "verdicts":
        spot_patterns(options.first)
    finish()


if __name__ == "__main__":
    main()
