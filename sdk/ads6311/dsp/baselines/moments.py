"""Each echo as three numbers: its count, mean time and variance."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ads6311.dsp.depth import Floats
from ads6311.dsp.method import Echoes
from ads6311_core.geometry import BAND_ROWS, COLS, MAX_COUNT, ROWS
from ads6311_core.jit.kernels import kernel, run_tasks

if TYPE_CHECKING:
    from ads6311.calibration import Calibration


class Moments(NamedTuple):
    """Of each window's counts above the floor. Arrays are [192, 256, echoes], and 0 for no echo."""

    counts: Floats
    """[192, 256, echoes, window bins], less the floor."""
    floor: Floats
    """The counts that the window would hold with no return: ambient light, and the unit's false near-range peak."""
    net: Floats
    mean_ns: Floats
    """From the start of the laser period, less the pixel's skew."""
    variance_ns2: Floats
    clipped: NDArray[np.bool_]
    """Whether a bin is full."""

    def of(self, rows: slice) -> Moments:
        return Moments._make(array[rows] for array in self)


def for_each_band(task: Callable[[slice], object], threads: int | None) -> None:
    run_tasks(lambda band: task(slice(band * BAND_ROWS, (band + 1) * BAND_ROWS)), ROWS // BAND_ROWS, threads)


def measure(echoes: Echoes, calibration: Calibration | None, threads: int | None) -> Moments:
    floor, net, mean_ns, variance_ns2 = np.zeros((4, *echoes.start.shape), np.float32)
    counts, clipped = np.zeros(echoes.windows.shape, np.float32), np.zeros(net.shape, bool)
    result = Moments(counts, floor, net, mean_ns, variance_ns2, clipped)
    skew_ns, near_counts = np.zeros((2, ROWS, COLS), np.float32)
    near_shape = np.zeros(0, np.float32)
    if calibration:
        skew_ns[:] = calibration.skew_ns
        if calibration.near_peak and echoes.shots:
            near_counts[:], near_shape = calibration.near_peak.flux * echoes.shots, calibration.near_peak.shape.copy()
    bin_ns = echoes.sampling.bin_width_s * 1e9

    def band(rows: slice) -> None:
        inputs = echoes.start[rows], echoes.windows[rows], echoes.ambient[rows], skew_ns[rows], near_counts[rows]
        window_moments(*inputs, near_shape, bin_ns, result.of(rows))

    for_each_band(band, threads)
    return result


@kernel
def window_moments(
    start: NDArray[np.int16],
    windows: NDArray[np.uint16],
    ambient: Floats,
    skew_ns: Floats,
    near_counts: Floats,
    near_shape: Floats,
    bin_ns: float,
    out: Moments,
) -> None:
    """The sum of n = windows - floor, and the mean and variance of the bins' centres, weighted by max(n, 0).

    Dead time takes the bins behind a return below the floor, and they would make a variance negative. A window with no
    net counts has no moments.
    """
    counts, floor, net, mean_ns, variance_ns2, clipped = out
    for row in range(start.shape[0]):
        for col in range(start.shape[1]):
            skew_bins = skew_ns[row, col] / bin_ns
            whole_skew = round(skew_bins)
            for echo in range(start.shape[2]):
                first_bin = start[row, col, echo]
                if first_bin < 0:
                    continue
                below = total = above = first = second = 0.0
                for i in range(windows.shape[3]):
                    level, at = np.float64(ambient[row, col]), first_bin + i - whole_skew
                    if 0 <= at < len(near_shape):
                        level += near_counts[row, col] * near_shape[at]
                    clipped[row, col, echo] |= windows[row, col, echo, i] >= MAX_COUNT
                    counts[row, col, echo, i] = count = windows[row, col, echo, i] - level
                    below += level
                    total += count
                    weight = max(count, 0.0)
                    above += weight
                    first += weight * (i + 0.5)
                    second += weight * (i + 0.5) * (i + 0.5)
                floor[row, col, echo] = below
                if total > 0:
                    mean = first / above
                    net[row, col, echo] = total
                    mean_ns[row, col, echo] = (first_bin + mean - skew_bins) * bin_ns
                    variance_ns2[row, col, echo] = (second / above - mean * mean) * bin_ns * bin_ns
