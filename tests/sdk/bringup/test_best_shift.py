import numpy as np

from ads6311 import EchoFrame, HistogramFrame, Sampling
from ads6311.bringup.comparisons import StrongEchoes


def test_windows_are_not_matched_with_empty_bins_in_the_dark():
    rng, sampling = np.random.default_rng(0), Sampling(bin_width_s=1e-9, pulses=400)
    light = 0.02 + 20 * np.exp(-0.5 * ((np.arange(64) - 36) / 1.7) ** 2)
    measured = np.zeros((192, 256), bool)
    measured[:2] = True
    one, other = np.zeros((2, 192, 256, 64), np.uint16)
    one[:2], other[:2] = rng.poisson(light, (2, 2, 256, 64))
    echoes = EchoFrame(
        sampling=sampling,
        measured=measured,
        window_start=np.full((192, 256, 1), 30, np.int16),
        windows=one[:, :, None, 30:42],
        ambient=np.zeros((192, 256), np.float32),
    )
    assert StrongEchoes(echoes, HistogramFrame(sampling=sampling, histograms=other)).best_shift() == 0
