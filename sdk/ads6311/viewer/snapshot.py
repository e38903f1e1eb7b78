"""One frame, and what can be worked out from it for display."""

import threading
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ads6311.dsp import Deglarer, DepthFrame
from ads6311.field import UnitWatch
from ads6311_core.geometry import RANGE_M_PER_NS, WINDOW_BINS
from ads6311_drivers.control.status import Telemetry
from ads6311_drivers.frames import Frame


@dataclass(frozen=True, kw_only=True)
class Vitals:
    """How the source is doing."""

    frames: int = 0
    dropped: int = 0
    """By the sensor or its link. A frame that a browser skips is not a drop."""
    incomplete: int = 0
    rate_hz: float | None = None
    telemetry: Telemetry | None = None


class Snapshot:
    """Nothing is de-glared until a browser asks, and then only once, however many ask."""

    def __init__(
        self,
        frame: Frame,
        deglare: Deglarer | None,
        leave_raw: Deglarer | None,
        depth: DepthFrame | None = None,
        watch: UnitWatch | None = None,
    ) -> None:
        """`leave_raw` has the method "none". Without it, there is nothing to compare the depth with."""
        self.frame, self.has_raw, self.watch = frame, leave_raw is not None, watch
        self.calibration = leave_raw.calibration if leave_raw else deglare.calibration if deglare else None
        self._deglarers, self._depths = (deglare, leave_raw), [depth, None]
        self._lock = threading.Lock()

    @property
    def shots(self) -> int | None:
        """Pulses times SPADs, where the frame or the calibration tells."""
        sampling = self.frame.sampling
        pulses = self.calibration.pulses(sampling) if self.calibration else sampling.pulses
        return pulses * sampling.spads_per_pixel if pulses else None

    @property
    def bin_m(self) -> float:
        return self.frame.sampling.bin_width_s * 1e9 * RANGE_M_PER_NS

    def depth(self, raw: bool = False) -> DepthFrame:
        which = raw and self.has_raw
        with self._lock:
            if (depth := self._depths[which]) is None:
                deglare = self._deglarers[which]
                assert deglare
                depth = self._depths[which] = deglare(self.frame)
                if self.watch and not which:
                    self.watch(depth)
            return depth

    def ghosts(self) -> NDArray[np.bool_]:
        """[192, 256]: the raw points with no surface near them after de-glaring.

        Near is within half an echo window, as correcting pile-up moves a bright surface but does not remove it.
        """
        depth, raw_m, near_m = self.depth(), self.depth(raw=True).range_m, WINDOW_BINS / 2 * self.bin_m
        kept = np.abs(depth.range_m - raw_m) <= near_m
        doubtful = np.nonzero(np.isfinite(raw_m) & ~kept)
        alike = np.abs(depth.returns.range_m[doubtful] - raw_m[doubtful][:, None]) <= near_m
        ghosts = np.zeros(raw_m.shape, np.bool_)
        ghosts[doubtful] = ~(alike & (depth.returns.confidence[doubtful] > 0)).any(1)
        return ghosts
