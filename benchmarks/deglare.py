"""The time to de-glare a frame on every core: each method on the built-in scenes, then the worst scenes that we know.

Run it on an idle machine. Exits 1 on a miss.
"""

import statistics

from deglaring.cases import HARD_SCENES, WORST_SCENES
from harness import finish, heading, row, typical

import ads6311
from ads6311.scoring import score
from ads6311_sim import SCENES

LEAST_SPEEDUP = {"echo": 12, "histogram": 6}  # our own `paper` does only the work that its result needs
MOST_OVER_USUAL = 3


def shoot(scene, mode: str = "echo"):
    with ads6311.SimulatedSensor(scene, settings=ads6311.Settings(mode=mode)) as sensor:
        return next(iter(sensor)), sensor.truth()


def time_ms(deglare: ads6311.Deglarer, frame: ads6311.Frame) -> float:
    return 1e3 * typical(lambda: deglare(frame), 0.4).wall_s


if __name__ == "__main__":
    with ads6311.SimulatedSensor() as sensor:
        calibration = sensor.find_calibration()
    methods = {name: ads6311.Deglarer(calibration, name) for name in ("none", "photographic", "paper", "default")}
    mean_ms = {}
    for mode, least in LEAST_SPEEDUP.items():
        heading(f"A frame of a built-in scene, {mode} mode")
        shots = [shoot(scene, mode) for scene in SCENES]
        for name, deglare in methods.items():
            mean_ms[mode, name] = statistics.mean(time_ms(deglare, frame) for frame, _ in shots)
            ghosts = sum(score(deglare(frame), truth).ghosts for frame, truth in shots)
            row(name, mean_ms[mode, name], "ms", beside=f"{ghosts:,} ghosts in all")
        row("Speed of default over paper", mean_ms[mode, "paper"] / mean_ms[mode, "default"], least=least)
    heading("Time over that of a built-in scene, echo mode")
    for name, scene in (HARD_SCENES | WORST_SCENES).items():
        frame, truth = shoot(scene)
        ours, paper = (score(methods[method](frame), truth).ghosts for method in ("default", "paper"))
        ratio = time_ms(methods["default"], frame) / mean_ms["echo", "default"]
        row(name, ratio, most=MOST_OVER_USUAL, beside=f"{ours:,} ghosts; paper {paper:,}")
    finish()
