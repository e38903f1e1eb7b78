"""Following a stream for a swapped unit and for a dirty window."""

import collections
import logging
import math
import statistics

from ads6311.calibration import Calibration
from ads6311.dsp.depth import DepthFrame
from ads6311.field.fingerprint import Fingerprint
from ads6311_core.errors import CalibrationError
from ads6311_drivers.frames import EchoFrame, Frame, HistogramFrame

logger = logging.getLogger(__name__)

RETRY_FRAMES = 10  # between looks at the hot pixels while the light hides them
GLARE_FRAMES = 9  # the median of this many readings ignores a passing splash or a misjudged halo
FEWEST_GLARE_FRAMES = 3
DIRTY_RATIO = 1.5  # a third of the glare is then unknown to the calibration
CLEAN_RATIO = 1.25  # lower, so that the report does not flicker


class UnitWatch:
    """Call it with each depth frame of one stream. It raises CalibrationError if the module is clearly another."""

    def __init__(self, calibration: Calibration) -> None:
        self._serial = calibration.serial
        self._fingerprint = Fingerprint(calibration)
        self._confirmed = self._outgrown = False
        self._frames_to_skip = 0
        self._ratios = collections.deque[float](maxlen=GLARE_FRAMES)

    @property
    def confirmed(self) -> bool:
        """Whether the hot pixels have shown that this is the calibrated unit."""
        return self._confirmed

    @property
    def glare_ratio(self) -> float:
        """The measured glare over the calibrated, in the last frames that held a reflector. NaN before the first."""
        return statistics.median(self._ratios) if self._ratios else math.nan

    @property
    def glare_outgrown(self) -> bool:
        """Whether the glare has outgrown the calibration, so that the window should be cleaned."""
        return self._outgrown

    def __call__(self, depth: DepthFrame) -> None:
        if not self._confirmed:
            self._check_unit(depth.frame)
        if math.isfinite(depth.glare_ratio):
            self._check_glare(depth.glare_ratio)

    def _check_unit(self, frame: Frame) -> None:
        if self._frames_to_skip:
            self._frames_to_skip -= 1
        elif isinstance(frame, EchoFrame | HistogramFrame):
            seen = self._fingerprint.compare(frame)
            if seen.differs:
                raise CalibrationError(
                    f"This module is not unit {self._serial!r}: it shows {seen.found} of {seen.tested} hot pixels of "
                    f"that unit's calibration, and {seen.strangers} others. If the module was swapped, give the "
                    "serial and the calibration of the one that is fitted."
                )
            self._confirmed, self._frames_to_skip = seen.matches, RETRY_FRAMES - 1

    def _check_glare(self, ratio: float) -> None:
        self._ratios.append(ratio)
        if len(self._ratios) < FEWEST_GLARE_FRAMES:
            return
        was_outgrown = self._outgrown
        self._outgrown = self.glare_ratio > (CLEAN_RATIO if was_outgrown else DIRTY_RATIO)
        if self._outgrown and not was_outgrown:
            logger.warning(
                "Unit %r has %.1f times the glare that it was calibrated with. Clean its window, and calibrate it "
                "again if that does not help.",
                self._serial,
                self.glare_ratio,
            )
