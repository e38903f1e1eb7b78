import numpy as np
import pytest

from ads6311.dsp.echoes import find_peaks, matched_filter

TAPS = np.uint16([1, 2, 3, 4, 3, 2, 1])


def naive_peaks(counts, echoes, width):
    size = 64 if len(counts) >= 384 else 16
    blocks = counts[: len(counts) // size * size].reshape(-1, size).astype(int)
    sums = blocks.sum(1)
    ambient = blocks[sums <= sums.min() + 5 * np.sqrt(sums.min() + 1)].mean()
    score = np.convolve(counts.astype(int), TAPS.astype(int))[2:-2]
    peaks = np.where(score[1:-1] >= np.maximum(np.r_[0, score[1:-2]], score[2:]), score[1:-1], 0)
    starts = []
    for _ in range(echoes):
        peak = peaks.argmax()
        found = peaks[peak] > 16 * ambient + max(3 * np.sqrt(44 * ambient), 5)
        starts.append(np.clip(peak - 6, 0, len(counts) - width) if found else -1)
        peaks[max(peak - 6, 0) : peak + 6] *= not found
    return starts, ambient


@pytest.mark.parametrize(("bins", "width", "level"), [(672, 12, 0.02), (672, 16, 8), (100, 12, 0.5), (20, 16, 0.1)])
def test_peaks_are_those_of_a_plain_matched_filter(bins, width, level):
    rng = np.random.default_rng(bins)
    centres, heights = rng.uniform(0, bins, (2, 60, 3, 1)), rng.choice([0, 3, 100, 5000], (2, 60, 3, 1))
    light = level + (heights * np.exp(-0.5 * ((np.arange(bins) - centres) / 1.7) ** 2)).sum(2)
    histograms = np.minimum(rng.poisson(light), 4095).astype(np.uint16)
    start, windows = np.empty((2, 60, 4), np.int16), np.empty((2, 60, 4, width), np.uint16)
    ambient = np.empty((2, 60), np.float32)
    find_peaks(histograms, TAPS, 30, start, windows, ambient)
    for pixel in np.ndindex(2, 60):
        starts, level = naive_peaks(histograms[pixel], 4, width)
        assert start[pixel].tolist() == [first + 30 if first >= 0 else -1 for first in starts]
        assert ambient[pixel] == pytest.approx(level)
        for window, first in zip(windows[pixel], starts, strict=True):
            assert (window == (histograms[pixel][first : first + width] if first >= 0 else 0)).all()


def test_the_filter_follows_the_pulse_and_cannot_overflow(calibration):
    fine, wide = matched_filter(calibration, 0.75), matched_filter(calibration, 2.5)
    assert fine.sum() == wide.sum() == 16
    assert wide[3] > 2 * fine[3] > 2 * fine[0]
