"""The bins' uneven widths, from steady light: a bin's share of it is its width."""

import numpy as np
from numpy.typing import NDArray

from ads6311.calibration.captures import TimedCapture
from ads6311.calibration.spad.counting import Array
from ads6311.calibration.timing import BIN_PERIOD

STEADY = 0.02  # a bin's light is steady if that of the periods on either side differs by less, or by chance
STEADY_SIGMAS = 4.0
UNEVEN_CHI2 = 16.0  # of three degrees of freedom: chance gives more once in a thousand


def fit_bin_edges(*captures: TimedCapture) -> Array:
    """[4]: how late each bin begins, in bins. Zeros if the captures cannot tell that from even bins."""
    seen, even = np.sum([_steady_counts(capture) for capture in captures], 0)
    if not even.all():
        return np.zeros(BIN_PERIOD)
    widths = seen / even / np.mean(seen / even)
    if ((widths - 1) ** 2 * even).sum() < UNEVEN_CHI2:
        return np.zeros(BIN_PERIOD)
    late = np.cumsum(widths - 1) - (widths - 1)
    return np.asarray(late - late.mean())


def edges_in_bins(first_bin: int, bins: int, bin_edges: Array) -> Array:
    """[bins + 1]: where these bins begin and end, in mean bins from the start of the laser period."""
    index = first_bin + np.arange(bins + 1)
    return np.asarray(index + bin_edges[index % BIN_PERIOD])


def _steady_counts(capture: TimedCapture) -> Array:
    """[2, 4]: by index modulo 4, the counts in the bins of steady light, and what even bins would hold."""
    clipped = capture.clipped
    counts = capture.histograms.sum((0, 1), float, where=True if clipped is None else ~clipped.any(2, keepdims=True))
    if len(counts) < 4 * BIN_PERIOD:
        return np.zeros((2, BIN_PERIOD))
    # Over one whole period about a bin the widths cancel, and so does a slope of the light.
    period = np.convolve(np.ones(BIN_PERIOD), [0.5, 0.5]) / BIN_PERIOD
    level = np.convolve(counts, period, "valid")
    index = np.arange(len(level)) + BIN_PERIOD // 2
    before, even, after = level[: -2 * BIN_PERIOD], level[BIN_PERIOD:-BIN_PERIOD], level[2 * BIN_PERIOD :]
    slack = STEADY * even + STEADY_SIGMAS * np.sqrt(2 * even / BIN_PERIOD)
    steady: NDArray[np.bool_] = np.maximum(np.abs(before - even), np.abs(after - even)) < slack
    index = index[BIN_PERIOD:-BIN_PERIOD][steady]
    phase = (capture.first_bin + index) % BIN_PERIOD
    return np.stack([np.bincount(phase, values, BIN_PERIOD) for values in (counts[index], even[steady])])
