"""The whole path on a simulated kit: calibrate it, stream a stop sign, and remove the sign's ghost."""

import os
from dataclasses import dataclass
from pathlib import Path

from ads6311.comparison import Outcome, compare
from ads6311.demo.picture import draw
from ads6311.dsp import Deglarer
from ads6311.export import save_depth
from ads6311.sources.base import Progress
from ads6311.sources.simulated import SimulatedSensor
from ads6311_core.atomic import atomic_write
from ads6311_core.errors import InputError

SCENE = "sim://stop-sign?model=kit"
FRAMES = 7
TITLES = {"none": "Before: raw depth", "paper": "The published method", "default": "After: this SDK"}


@dataclass(frozen=True)
class Demo:
    outcomes: dict[str, Outcome]
    """By method."""
    picture: Path
    cloud: Path


def run_demo(folder: str | os.PathLike[str], progress: Progress | None = None) -> Demo:
    """Write `before-after.png` and `cloud.ply` into the folder, which is made if need be."""
    picture, cloud = Path(folder, "before-after.png"), Path(folder, "cloud.ply")
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}. Choose another.") from error
    with SimulatedSensor(SCENE) as sensor:
        calibration = sensor.find_calibration(progress)
        outcomes = compare(sensor, [Deglarer(calibration, method) for method in TITLES], FRAMES, progress)
        image = draw({TITLES[method]: outcome for method, outcome in outcomes.items()}, sensor.truth())
    with atomic_write(picture) as file:
        image.save(file, "PNG")
    save_depth(outcomes["default"].depth, cloud)
    return Demo(outcomes, picture, cloud)
