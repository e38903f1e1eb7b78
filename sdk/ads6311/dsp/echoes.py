"""Finding the echoes of a histogram, as the chip does in echo mode."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ads6311.dsp.depth import Floats
from ads6311.dsp.method import Echoes, Method
from ads6311_core.errors import InputError
from ads6311_core.geometry import COLS, MAX_BINS, ROWS, WINDOW_LEAD_BINS
from ads6311_core.jit.kernels import helper, kernel, run_tasks
from ads6311_core.jit.lanes import WIDTH, load, splat, total
from ads6311_drivers.frames import EchoFrame, HistogramFrame

if TYPE_CHECKING:
    from ads6311.calibration import Calibration

TAPS = 7
TAP_SUM = 16  # so that filtered 12-bit counts fit in 16 bits
UNCALIBRATED_PULSE_NS = 1.4  # the standard deviation of the filter where no pulse has been measured
BLOCK_BINS = 64
FEWEST_BLOCKS = 6  # with fewer, each may hold a return or its tail, and daylight is measured in quarters of them
NOISE_SIGMAS = 3.0  # a peak below this is not worth a window
MOST_ECHOES = 16  # the chip sends 3 or 5
_TASKS = 16


def find_echoes(
    frame: EchoFrame | HistogramFrame, calibration: Calibration | None, method: Method, threads: int | None
) -> Echoes:
    """The frame as windows: the chip's own in echo mode, or those about the histogram's highest peaks."""
    sampling = frame.sampling
    pulses = calibration.pulses(sampling) if calibration else sampling.pulses
    shots = pulses * sampling.spads_per_pixel if pulses else None
    lit = calibration.illumination(frame) if calibration and method.predicts_glare else None
    if isinstance(frame, EchoFrame):
        start, windows, ambient = frame.window_start, frame.windows, frame.ambient
        # The kernels check no bounds.
        if start.shape[:-1] != (ROWS, COLS) or ambient.shape != (ROWS, COLS) or windows.shape != (*start.shape, 12):
            raise InputError(
                f"An echo frame's windows must be [{ROWS}, {COLS}, echoes, 12], and its other arrays match."
            )
        if not 1 <= start.shape[2] <= MOST_ECHOES:
            raise InputError(f"This frame has {start.shape[2]} echoes a pixel. Give 1 to {MOST_ECHOES}.")
        return Echoes(
            np.require(start, np.int16, ["C", "W"]),
            np.require(windows, np.uint16, ["C", "W"]),
            np.require(ambient, np.float32, ["C", "W"]),
            frame.measured,
            sampling,
            shots,
            sampling.first_bin + frame.settings.bins if frame.settings else MAX_BINS,
            lit,
        )
    histograms = np.require(frame.histograms, np.uint16, ["C", "W"])
    if histograms.shape[:-1] != (ROWS, COLS) or histograms.shape[-1] < method.window_bins:
        raise InputError(
            f"These histograms are {list(histograms.shape)}. "
            f"Ranging needs [{ROWS}, {COLS}, bins], with {method.window_bins} bins or more."
        )
    start = np.empty((ROWS, COLS, method.echoes), np.int16)
    windows = np.empty((*start.shape, method.window_bins), np.uint16)
    ambient = np.empty((ROWS, COLS), np.float32)
    taps = matched_filter(calibration, sampling.bin_width_s * 1e9)

    def search(task: int) -> None:
        rows = slice(task * ROWS // _TASKS, (task + 1) * ROWS // _TASKS)
        find_peaks(histograms[rows], taps, sampling.first_bin, start[rows], windows[rows], ambient[rows])

    run_tasks(search, _TASKS, threads)
    return Echoes(
        start, windows, ambient, frame.measured, sampling, shots, sampling.first_bin + histograms.shape[2], lit
    )


def matched_filter(calibration: Calibration | None, bin_ns: float) -> NDArray[np.uint16]:
    """The pulse about its main peak, as seven whole numbers that sum to 16."""
    edges_ns = (np.arange(TAPS + 1) - TAPS / 2) * bin_ns
    if calibration:
        arrived = calibration.pulse.cdf(edges_ns + calibration.pulse.main_peak_ns(bin_ns)[0])
    else:
        arrived = np.tanh(edges_ns * 0.8 / UNCALIBRATED_PULSE_NS)
    return np.asarray(np.diff(np.rint(TAP_SUM * (arrived - arrived[0]) / (arrived[-1] - arrived[0]))), np.uint16)


@kernel
def find_peaks(
    histograms: NDArray[np.uint16],
    taps: NDArray[np.uint16],
    first_bin: int,
    start: NDArray[np.int16],
    windows: NDArray[np.uint16],
    ambient: Floats,
) -> None:
    """Fill `start`, `windows` and `ambient` from histograms [rows, cols, bins].

    Peaks are the local maxima of the filtered histogram, highest first. Each takes the bins from 6 before it on, and
    rules out other peaks within 6 bins. The ambient level is the mean of the blocks that hold no return.
    """
    bins, width = histograms.shape[2], windows.shape[3]
    blocks = -(-bins // BLOCK_BINS)
    padded = np.zeros(blocks * BLOCK_BINS + TAPS + 1, np.uint16)
    filtered = np.zeros(blocks * BLOCK_BINS + 2, np.uint16)
    peaks = np.zeros((blocks, BLOCK_BINS), np.uint16)
    highest = np.zeros(blocks, np.uint16)
    sums = np.zeros(blocks * BLOCK_BINS // WIDTH, np.float32)
    tap_energy = 0.0
    for tap in taps:
        tap_energy += tap * tap
    for row in range(histograms.shape[0]):
        for col in range(histograms.shape[1]):
            counts = histograms[row, col]
            _filter(counts, taps, padded, filtered)
            _keep_maxima(filtered, peaks, highest)
            level = _quiet_level(padded, bins, sums)
            ambient[row, col] = level
            # One photon alone is never a peak.
            noise = TAP_SUM * level + max(NOISE_SIGMAS * np.sqrt(tap_energy * level), taps[TAPS // 2] + 1.0)
            for echo in range(start.shape[2]):
                peak = _take_highest(peaks, highest, noise)
                first = min(max(peak - WINDOW_LEAD_BINS, 0), bins - width)
                start[row, col, echo] = first_bin + first if peak >= 0 else -1
                for i in range(width):
                    windows[row, col, echo, i] = counts[np.uint64(first + i)] if peak >= 0 else 0


@helper
def _filter(
    counts: NDArray[np.uint16], taps: NDArray[np.uint16], padded: NDArray[np.uint16], filtered: NDArray[np.uint16]
) -> None:
    """filtered[i + 1] is the filter centred on bin i."""
    for i in range(len(counts)):
        padded[i + TAPS // 2 + 1] = counts[i]
    a, b, c, d, e, f, g = taps[0], taps[1], taps[2], taps[3], taps[4], taps[5], taps[6]
    for i in range(len(filtered) - 2):
        early = a * padded[i + 1] + b * padded[i + 2] + c * padded[i + 3]
        filtered[i + 1] = early + d * padded[i + 4] + e * padded[i + 5] + f * padded[i + 6] + g * padded[i + 7]


@helper
def _keep_maxima(filtered: NDArray[np.uint16], peaks: NDArray[np.uint16], highest: NDArray[np.uint16]) -> None:
    for block in range(len(highest)):
        best = np.uint16(0)
        for i in range(BLOCK_BINS):
            at = block * BLOCK_BINS + i
            here = filtered[np.uint64(at + 1)]
            peak = np.uint16(here * (here >= max(filtered[np.uint64(at)], filtered[np.uint64(at + 2)])))
            peaks[block, i] = peak
            best = max(best, peak)
        highest[block] = best


@helper
def _quiet_level(padded: NDArray[np.uint16], bins: int, sums: Floats) -> float:
    """Counts per bin in the blocks that are within chance of the emptiest."""
    size = BLOCK_BINS if bins >= FEWEST_BLOCKS * BLOCK_BINS else WIDTH
    whole, least = max(bins // size, 1), np.inf
    for block in range(whole):
        counts = splat(0.0)
        for i in range(0, size, WIDTH):
            counts += load(padded, (block * size + i + TAPS // 2 + 1,))
        sums[block] = total(counts)
        least = min(least, float(sums[block]))
    quiet, count_sum, most = 0, 0.0, least + 5 * np.sqrt(least + 1)
    for block in range(whole):
        quiet, count_sum = quiet + (sums[block] <= most), count_sum + sums[block] * (sums[block] <= most)
    return count_sum / (quiet * min(bins, size))


@helper
def _take_highest(peaks: NDArray[np.uint16], highest: NDArray[np.uint16], noise: float) -> int:
    """The bin of the highest peak left, which is then struck out with its neighbours; -1 if it is only noise."""
    key = 0  # the height above the place, so that the search has no branch
    for other in range(len(highest)):
        key = max(key, int(highest[other]) << 16 | 0xFFFF - other)
    block = 0xFFFF - (key & 0xFFFF)
    if highest[block] <= noise:
        return -1
    at = np.uint16(BLOCK_BINS)
    for i in range(BLOCK_BINS):
        at = min(at, np.uint16(i if peaks[block, i] == highest[block] else BLOCK_BINS))
    peak = block * BLOCK_BINS + int(at)
    low, high = max(peak - WINDOW_LEAD_BINS, 0), min(peak + WINDOW_LEAD_BINS, peaks.size)
    for block in range(low // BLOCK_BINS, (high - 1) // BLOCK_BINS + 1):
        best = np.uint16(0)
        for i in range(BLOCK_BINS):
            left = np.uint16(peaks[block, i] * (np.uint16(block * BLOCK_BINS + i - low) >= np.uint16(high - low)))
            peaks[block, i] = left
            best = max(best, left)
        highest[block] = best
    return peak
