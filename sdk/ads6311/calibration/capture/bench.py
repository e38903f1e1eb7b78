"""A device on a fixture: reading frames from it, and taking a spoilt reading again."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import asdict
from typing import Any, NamedTuple, Self, TypeVar

from ads6311.calibration.capture.recipe import Recipe
from ads6311.calibration.fixture import Fixture
from ads6311_core.errors import CalibrationError, DeviceError
from ads6311_core.geometry import BAND_ROWS, COLS, ROWS, SPADS_PER_SIDE
from ads6311_drivers.device import Device
from ads6311_drivers.frames import Frame
from ads6311_drivers.settings.lines import LaserLines
from ads6311_drivers.settings.model import Roi, Settings
from ads6311_drivers.spec import registers as reg

Kind = TypeVar("Kind", bound=Frame)
Reading = TypeVar("Reading")
Pixel = tuple[int, int]

SPADS = SPADS_PER_SIDE**2
BINS = 256  # hold the wall's far corners, with room after them to read the ambient light
LOST_FRAMES = 10  # in one reading, before the link is blamed
DRIFT_SIGMAS = 5.0

logger = logging.getLogger(__name__)


class Spoilt(CalibrationError):
    """The bench spoilt a reading, and may not do so again."""


class Retake(NamedTuple):
    """A reading that was taken again."""

    what: str
    why: str


class Bench:
    """However a `with` block ends, the laser is off, the shutter is closed and the device has its settings back."""

    def __init__(
        self, device: Device, fixture: Fixture, recipe: Recipe, progress: Callable[[str, float], None] | None = None
    ) -> None:
        self._original = device.settings
        if not self._original.laser_outputs:
            raise CalibrationError(
                "The device's laser_outputs is 0, and calibrating needs the laser. Configure it first."
            )
        self.device, self.fixture, self.recipe, self.settings = device, fixture, recipe, _plain(self._original)
        placed = self._original.roi.slot_rows is not None
        self.lines = (None if placed else device.lines) or LaserLines.read_by(self._original)
        """Those that the device reads, and that the calibration will hold for."""
        self.progress = progress or (lambda step, share: None)
        self.retakes: list[Retake] = []
        self.centre: Pixel | None = None
        """A sound pixel near the middle, once the lamp has been found on it."""
        self.aim_error: Pixel = (0, 0)
        """How far the lamp falls from where it is aimed."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, fault: BaseException | None, traceback: object) -> None:
        try:
            with ExitStack() as steps:
                steps.callback(self.fixture.set_shutter, False)
                self.device.configure(self._original)
        except DeviceError as error:
            if fault is None:
                raise
            logger.warning("The bench could not be put to rest. %s", error)  # raising would hide the first fault

    def aim(self, row: int, col: int) -> None:
        """Put the lamp or the reflector on that pixel, allowing for how the unit sits in the fixture."""
        row, col = row - self.aim_error[0], col - self.aim_error[1]
        self.fixture.aim(min(max(row, 0), ROWS - 1), min(max(col, 0), COLS - 1))

    def frames(self, count: int, kind: type[Kind], **changes: Any) -> Iterator[Kind]:
        """Whole frames from a new stream, so that none was exposed while the fixture still moved."""
        settings = self.lines.follow(self.settings.replace(**changes))
        if settings != self.device.settings:
            self.device.configure(settings)
        lost = 0
        with closing(self.device.frames()) as stream:
            while count:
                if (frame := next(stream, None)) is None:
                    raise DeviceError("The stream ended during a capture. Run it again, on a live module.")
                if isinstance(frame, kind) and frame.bands_arrived.all():
                    count -= 1
                    yield frame
                elif (lost := lost + 1) > LOST_FRAMES:
                    raise DeviceError(f"{lost} frames came with bands missing. Check the data link, and capture again.")

    def retaking(self, what: str, take: Callable[[int], Reading]) -> Reading:
        """take(0), or if that is spoilt take(1), and so on as often as the recipe allows."""
        for attempt in range(self.recipe.retakes):
            try:
                return take(attempt)
            except Spoilt as fault:
                self.note_retake(what, str(fault))
        return take(self.recipe.retakes)

    def note_retake(self, what: str, why: str) -> None:
        logger.warning("Retaking %s. %s", what, why)
        self.retakes.append(Retake(what, why))

    def sampled(self, exposure: int, pulses: int) -> dict[str, Any]:
        """The scalars of a histogram capture."""
        return {**asdict(self.settings.sampling), "exposure": exposure, "pulses": pulses}


def most_bins(settings: Settings, wanted: int) -> int:
    """That many bins, or all that fit in the laser period."""
    period_bins = settings.period_clocks * reg.BINS_PER_CLOCK[settings.upsampling]
    return min(wanted, period_bins - period_bins % reg.MAXBIN_STEP)


def rows_about(row: int, reach: int) -> Roi:
    first, last = max(row - reach, 0) // BAND_ROWS, min(row + reach, ROWS - 1) // BAND_ROWS
    return Roi(first_band=first, bands=last - first + 1)


def drifted(first: float, last: float, share: float) -> bool:
    """Whether two counts of the same light differ by more than that share, and by more than chance."""
    return abs(first - last) > share * (first + last) / 2 + DRIFT_SIGMAS * math.sqrt(first + last)


def _plain(settings: Settings) -> Settings:
    """Whole-frame histograms with the same clock and laser, resting as long after each roll."""
    return settings.replace(
        mode="histogram",
        first_bin=0,
        bins=most_bins(settings, BINS),
        roi=Roi(),
        scan="1d",
        segments_per_roll=None,
        csi_frame="roll",
        frame_rate_hz=None,
        idle_us=settings.idle_steps * reg.IDLE_STEP_US,
    )
