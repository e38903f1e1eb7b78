"""Taking the three captures through the ordinary driver and a bench fixture."""

from collections.abc import Callable

from ads6311.calibration.capture.bench import Bench
from ads6311.calibration.capture.grey import take_dark
from ads6311.calibration.capture.laser import measure_beam, take_ladder, take_wall
from ads6311.calibration.capture.recipe import Recipe
from ads6311.calibration.capture.spots import take_spots
from ads6311.calibration.captures import Captures
from ads6311.calibration.fixture import Fixture
from ads6311.calibration.lens import Lens
from ads6311_drivers.device import Device

__all__ = ["Captures", "Recipe", "capture"]


def capture(
    device: Device,
    fixture: Fixture,
    lens: Lens,
    progress: Callable[[str, float], None] | None = None,
    *,
    recipe: Recipe | None = None,
) -> Captures:
    """Take the captures at the clock, laser period, pulse width and laser lines that the device is set to.

    `lens` gives the wall's range at each pixel. `progress` is told each step's name and the share that is done.
    However it ends, the laser is off, the shutter is closed and the device has its settings back.
    """
    with Bench(device, fixture, recipe or Recipe(), progress) as bench:
        dark = take_dark(bench)
        ladder = take_ladder(bench, dark)
        spots = take_spots(bench, dark, ladder, measure_beam(bench, dark, ladder))
        captures = Captures(spots, ladder, take_wall(bench, lens, ladder))
    bench.progress("Captured", 1.0)
    return captures
