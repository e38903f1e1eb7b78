"""The paper's photographic baseline: each time slice is de-glared as an image, x = (1 + s) y - s (b * y).

Here s is the scattered share of the light and b the normalised halo, over the rows that are lit together. It knows
nothing of pile-up, which is why it fails: a reflector's counts say little of the light that it sends.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ads6311.dsp.baselines.choice import choose, gaussian_score
from ads6311.dsp.baselines.halo import ChannelSum, Halo
from ads6311.dsp.baselines.moments import measure
from ads6311.dsp.baselines.none import time_zero_ns
from ads6311.dsp.method import Echoes, Estimate
from ads6311_core.geometry import WINDOW_BINS

if TYPE_CHECKING:
    from ads6311.calibration import Calibration

_CENTRES = np.arange(WINDOW_BINS, dtype=np.float32) + 0.5


class Photographic:
    """Only the sum and the mean time of x in each window are needed, so the slices are summed before the halo is."""

    echoes, window_bins, predicts_glare = 3, WINDOW_BINS, True

    def __init__(self, calibration: Calibration) -> None:
        self._calibration, self._halo = calibration, Halo(calibration)
        # The calibration's halo is a for each direct photon, so s = sum a / (1 + sum a), and s b = (1 - s) a.
        scattered = float(self._halo.kernels.sum(axis=(1, 2)).mean())
        self._scattered_share = scattered / (1 + scattered)
        # [bin of a source's window, how much later a target's opens]: where that bin falls in the target's window.
        place = np.arange(WINDOW_BINS)[:, None] - np.arange(1 - WINDOW_BINS, WINDOW_BINS)
        inside = (place >= 0) & (place < WINDOW_BINS)
        self._weights = np.array([inside, inside * (place + 0.5)], np.float32)

    def __call__(self, echoes: Echoes, threads: int | None) -> Estimate:
        assert echoes.shots, "a calibration always tells the shots"
        counts, floor, net, *_ = measure(echoes, self._calibration, threads)
        present, start, s = net > 0, echoes.start.astype(np.int64), self._scattered_share
        glare, glare_moment = sums = np.zeros((2, *net.shape), np.float32)

        def gather(total: ChannelSum) -> None:
            slices = counts.reshape(-1, WINDOW_BINS)[total.sources]
            amount, earliest = np.full(len(slices), 1 - s, np.float32), start.take(total.sources) + 1 - WINDOW_BINS
            for result, weights in zip(sums, self._weights, strict=True):
                result.put(total.targets, total(amount, earliest, np.einsum("sb,bl->sl", slices, weights)))

        self._halo.for_each_channel(gather, present, start, echoes, threads)
        bin_ns = echoes.sampling.bin_width_s * 1e9
        opens_ns = echoes.start * np.float32(bin_ns) - self._calibration.skew_ns[..., None]
        left = (1 + s) * net - glare
        moment = (1 + s) * np.einsum("...b,b", counts, _CENTRES) - glare_moment
        into_ns = np.clip(moment / np.maximum(left, 1), 0, WINDOW_BINS) * bin_ns
        flight_ns = np.where(present, opens_ns + into_ns - time_zero_ns(self._calibration), 0)
        score = gaussian_score(left / (1 + s), floor + glare)
        return choose(score, flight_ns, np.maximum(left, 0) / echoes.shots, glare / echoes.shots, threads)
