"""The chip's peak finder, which turns a histogram into echo mode's values. The real one is not public."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ads6311_core.geometry import WINDOW_BINS
from ads6311_core.jit.kernels import helper, kernel
from ads6311_core.jit.lanes import WIDTH, Lanes, anywhere, floor, lane, load, maximum, splat, sqrt, store, where
from ads6311_drivers.spec.wire import POSITION_STEPS
from ads6311_sim.optics.blocks import scratch

NO_ECHO = 0xFFFFFF
AMBIENT_BINS = 512  # the first value is the ambient level summed over this many bins
CLOSEST_PEAKS_BINS = 7  # a weaker peak nearer than this lies in the stronger one's window
AMBIENT_BLOCK_BINS = 16
AMBIENT_SIGMAS = 4.0  # a block this far above the others holds a return
_MARGIN = 16  # bins of zeros about a histogram: more than the filter or a peak's window reaches
_GROUP = 8  # bins whose best peak is kept, so that a search need not pass over them all; at least CLOSEST_PEAKS_BINS

Scratch = NDArray[np.float32]


class EchoFormat(NamedTuple):
    """What the registers ask of the peak finder."""

    places: int
    """The echoes that a pixel's values have room for."""
    echoes: int
    lead_bins: int


def find_echoes(
    histograms: NDArray[np.uint16], first_bin: int, taps: tuple[int, ...], form: EchoFormat
) -> NDArray[np.uint16]:
    """[pixels, words] from [blocks, bins, 16]: the ambient level, each echo's position, and each one's counts.

    The strongest echo is the first.
    """
    blocks, bins, _ = histograms.shape
    words = np.zeros((blocks * WIDTH, 2 * (1 + form.places * (1 + WINDOW_BINS))), np.uint16)
    work = scratch(4 * (bins + 3 * _MARGIN)).reshape(4, -1, WIDTH)  # every score is below 2^24, so exact
    _find(histograms, first_bin, *_trimmed(taps), form, work, words)
    return words


@functools.lru_cache(maxsize=64)
def _trimmed(taps: tuple[int, ...]) -> tuple[NDArray[np.float32], int]:
    """The taps from the first to the last that is not 0, and the index of their centre of mass."""
    weights = np.trim_zeros(np.array(taps, np.float32))
    return weights, int(weights @ np.arange(len(weights)) / max(sum(taps), 1) + 0.5)


@helper
def _put(words: NDArray[np.uint16], pixel: int, index: int, value: int) -> None:
    words[np.uint64(pixel), np.uint64(2 * index)] = value & 0xFFF
    words[np.uint64(pixel), np.uint64(2 * index + 1)] = value >> 12


@helper
def _filter(
    histograms: NDArray[np.uint16],
    taps: NDArray[np.float32],
    middle: int,
    counts: Scratch,
    scores: Scratch,
    sums: Scratch,
) -> None:
    """scores[b] = sum of taps[k] * counts[b + k - middle], and `sums` of the counts in each ambient block."""
    summed, bins = splat(0.0), len(histograms)
    for index in range(bins):
        count = load(histograms, (index, 0))
        store(counts, (_MARGIN + index, 0), count)
        summed = summed + count
        if (index + 1) & (AMBIENT_BLOCK_BINS - 1) == 0:
            store(sums, (index // AMBIENT_BLOCK_BINS, 0), summed)
            summed = splat(0.0)
    for at in range(_MARGIN, _MARGIN + bins, 4):  # four bins at a time keep the processor's adders busy
        a = b = c = d = splat(0.0)
        for index in range(len(taps)):
            tap, first = taps[index], at + index - middle
            a, b = a + tap * load(counts, (first, 0)), b + tap * load(counts, (first + 1, 0))
            c, d = c + tap * load(counts, (first + 2, 0)), d + tap * load(counts, (first + 3, 0))
        store(scores, (at, 0), a)
        store(scores, (at + 1, 0), b)
        store(scores, (at + 2, 0), c)
        store(scores, (at + 3, 0), d)
    for at in range(_MARGIN + bins, _MARGIN + bins + 4):
        store(scores, (at, 0), splat(0.0))


@helper
def _mark_peaks(scores: Scratch, groups: int, peaks: Scratch, highest: Scratch) -> None:
    """`peaks` gets the scores that are local maxima, and `highest` the best of each group of bins."""
    before, score = splat(0.0), load(scores, (_MARGIN, 0))
    for group in range(groups):
        best = splat(0.0)
        for at in range(_MARGIN + _GROUP * group, _MARGIN + _GROUP * group + _GROUP):
            after = load(scores, (at + 1, 0))
            peak = where(score > before, where(after > score, 0.0, score), 0.0)
            store(peaks, (at, 0), peak)
            before, score, best = score, after, maximum(best, peak)
        store(highest, (group, 0), best)


@helper
def _take_peak(peaks: Scratch, highest: Scratch, side: int, group: int) -> int:
    """The bin of one pixel's best peak in that group. It and its neighbours are struck out."""
    peak = 0
    for index in range(_GROUP - 1, -1, -1):
        found = peaks[np.uint64(_MARGIN + _GROUP * group + index), side] == highest[np.uint64(group), side]
        peak = _GROUP * group + index if found else peak
    for near in range(1 - CLOSEST_PEAKS_BINS, CLOSEST_PEAKS_BINS):
        peaks[np.uint64(_MARGIN + peak + near), side] = 0
    for near in range(max(group - 1, 0), group + 2):
        best = np.float32(0)
        for index in range(_GROUP):
            value = peaks[np.uint64(_MARGIN + _GROUP * near + index), side]
            best = value if value > best else best
        highest[np.uint64(near), side] = best
    return peak


@helper
def _ambient(sums: NDArray[np.float32], number: int) -> Lanes:
    """The mean count of those of the `number` blocks that hold no return; 0 if there are none."""
    limit = splat(np.inf)
    while True:
        kept = total = highest = splat(0.0)
        for block in range(number):
            quiet = limit >= load(sums, (block, 0))
            count = where(quiet, load(sums, (block, 0)), 0.0)
            kept, total, highest = kept + where(quiet, 1.0, 0.0), total + count, maximum(highest, count)
        mean = total / maximum(kept, 1.0)
        lower = floor(mean + AMBIENT_SIGMAS * sqrt(mean) + 3.0)
        if not anywhere(highest > lower):
            return mean * (1 / AMBIENT_BLOCK_BINS)
        limit = where(highest > lower, lower, limit)


@kernel
def _find(
    histograms: NDArray[np.uint16],
    first_bin: int,
    taps: NDArray[np.float32],
    middle: int,
    form: EchoFormat,
    work: Scratch,
    words: NDArray[np.uint16],
) -> None:
    """The echoes are the highest local maxima of the filtered counts, each placed at the top of a parabola."""
    bins, counts, scores, peaks, highest = histograms.shape[1], work[0], work[1], work[2], work[3]
    groups = (bins + _GROUP - 1) // _GROUP
    for block in range(len(histograms)):
        _filter(histograms[block], taps, middle, counts, scores, highest)
        ambient = _ambient(highest, bins // AMBIENT_BLOCK_BINS) * AMBIENT_BINS + 0.5
        _mark_peaks(scores, groups, peaks, highest)
        for echo in range(form.places):
            height = group = here = splat(0.0)
            for index in range(groups * (echo < form.echoes)):
                score = load(highest, (index, 0))
                group, height, here = where(score > height, here, group), maximum(score, height), here + 1.0
            for side in range(WIDTH):
                pixel, top = WIDTH * block + side, float(lane(height, side))
                _put(words, pixel, 0, int(lane(ambient, side)))
                if top == 0:
                    _put(words, pixel, 1 + echo, NO_ECHO)
                    continue
                peak = _take_peak(peaks, highest, side, int(lane(group, side)))
                at = _MARGIN + peak
                rise, fall = top - scores[np.uint64(at - 1), side], top - scores[np.uint64(at + 1), side]
                fraction = min(int(POSITION_STEPS * rise / (rise + fall) + 1e-9), POSITION_STEPS - 1)
                _put(words, pixel, 1 + echo, POSITION_STEPS * (first_bin + peak) + fraction)
                start = min(max(peak - form.lead_bins, 0), bins - WINDOW_BINS)
                for index in range(WINDOW_BINS):
                    word = 2 * (1 + form.places + echo * WINDOW_BINS + index)
                    words[pixel, np.uint64(word)] = histograms[block, np.uint64(start + index), side]
