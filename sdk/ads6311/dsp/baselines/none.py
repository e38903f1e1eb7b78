"""No de-glaring: the strongest echo above the noise."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ads6311.dsp.baselines.choice import REJECTED, choose, gaussian_score
from ads6311.dsp.baselines.moments import measure
from ads6311.dsp.method import Echoes, Estimate
from ads6311_core.geometry import WINDOW_BINS

if TYPE_CHECKING:
    from ads6311.calibration import Calibration

NOMINAL_TIME_ZERO_NS = 13.0  # where users of real modules find zero range: bin 17 at 330 MHz


def time_zero_ns(calibration: Calibration | None) -> float:
    """The mean time of a faint return from zero range."""
    return float(calibration.pileup.shift_ns[0, 0]) if calibration else NOMINAL_TIME_ZERO_NS


class Strongest:
    """Corrects neither glare nor pile-up. Intensity is in counts a shot, or in counts where the shots are unknown."""

    echoes, window_bins, predicts_glare = 3, WINDOW_BINS, False

    def __init__(self, calibration: Calibration | None) -> None:
        self._calibration = calibration

    def __call__(self, echoes: Echoes, threads: int | None) -> Estimate:
        _, floor, net, mean_ns, _, _ = measure(echoes, self._calibration, threads)
        flight_ns = np.where(net > 0, mean_ns - time_zero_ns(self._calibration), 0)
        # The near-range peak raises the gate, but must not hand the pixel to a weaker echo farther off.
        ranked = gaussian_score(net, WINDOW_BINS * echoes.ambient[..., None])
        score = np.where(gaussian_score(net, floor) > REJECTED, ranked, np.float32(REJECTED))
        return choose(score, flight_ns, net / np.float32(echoes.shots or 1), np.zeros_like(net), threads)
