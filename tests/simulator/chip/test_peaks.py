import numpy as np
import pytest

from ads6311_sim.chip.peaks import NO_ECHO, EchoFormat, find_echoes
from ads6311_sim.optics.blocks import in_blocks

BELL = (0, 0, 1, 4, 13, 32, 54, 64, 54, 32, 13, 4, 1, 0, 0, 0)


def values_of(histograms, taps=BELL, form=EchoFormat(3, 3, 6), first_bin=0):  # noqa: B008
    words = find_echoes(in_blocks(np.array(histograms, np.uint16)), first_bin, taps, form)[: len(histograms)].astype(
        np.int64
    )
    return words[:, ::2] + 4096 * words[:, 1::2]


def naive_peaks(counts, taps, echoes):
    middle = int(np.average(range(16), weights=taps) + 0.5)
    scores = np.r_[0, np.correlate(np.pad(counts, (middle, 15 - middle)), taps), 0]
    peaks = []
    for peak in sorted(range(len(counts)), key=lambda index: -scores[index + 1]):
        if scores[peak] < scores[peak + 1] >= scores[peak + 2] and all(abs(peak - other) > 6 for other in peaks):
            peaks.append(peak)
    return peaks[:echoes]


@pytest.mark.parametrize("taps", [BELL, (255,) * 16, (0,) * 15 + (9,), (1, 9, 5, 3, 2, 1) + (0,) * 10])
@pytest.mark.parametrize(("bins", "level"), [(672, 0.004), (672, 14), (100, 4080), (12, 1)])
def test_echoes_are_the_highest_separate_peaks_of_the_filtered_counts(taps, bins, level):
    histograms = np.minimum(np.random.default_rng(0).poisson(level, (30, bins)), 4095)
    for counts, values in zip(histograms, values_of(histograms, taps, EchoFormat(5, 4, 6), 20), strict=True):
        peaks = naive_peaks(counts, taps, 4)
        assert (values[1 : 1 + len(peaks)] // 32 - 20).tolist() == peaks
        assert (values[1 + len(peaks) : 6] == NO_ECHO).all()
        windows = [counts[np.clip(peak - 6, 0, bins - 12) :][:12].tolist() for peak in peaks]
        assert values[6:].reshape(5, 12).tolist() == windows + [[0] * 12] * (5 - len(peaks))


def test_the_low_bits_of_a_position_are_a_fraction_of_a_bin():
    centres = np.array([50.1, 50.5, 50.9])
    histograms = 1000 * np.exp(-0.5 * ((np.arange(100) + 0.5 - centres[:, None]) / 2) ** 2)
    assert values_of(histograms)[:, 1] / 32 == pytest.approx(centres, abs=0.05)


@pytest.mark.parametrize("level", [0.05, 14])
def test_the_ambient_level_leaves_out_the_returns(level):
    mean = level + sum(900 * np.exp(-0.5 * ((np.arange(672) - peak) / 2) ** 2) for peak in (30, 90, 200, 400))
    histograms = np.random.default_rng(1).poisson(mean, (500, 672))
    assert values_of(histograms)[:, 0].mean() / 512 == pytest.approx(level, rel=0.04)


def test_a_filter_of_zeros_finds_nothing():
    assert (values_of([np.arange(40) % 9], (0,) * 16)[0, 1:4] == NO_ECHO).all()
