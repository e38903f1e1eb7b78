"""Ranging with measured pulses that are lumpier than any that the simulator draws."""

import numpy as np
import pytest

from ads6311.calibration.timing import Pulse
from ads6311_core.geometry import COLS, RANGE_M_PER_NS

BIN_NS, BINS, SHOTS, FLUX, AMBIENT = 0.7576, 256, 3600, 0.3, 2e-5
WIDTH_NS = 3.0  # at half height: the ADS6311's, to which each pulse is stretched
PULSES = ["face_ground_truth_unimodal", "face_free", "face_ground_truth", "deer_free"]


@pytest.mark.parametrize("name", PULSES)
def test_a_measured_pulse_shape_is_ranged_without_bias(real_data, range_rows, name):
    with np.load(real_data("wisc_irf/irf.npz")) as file:
        light = np.trim_zeros(np.roll(file[name], 100))
    step_ns = WIDTH_NS / (light[: np.argmax(light) + 50] > light.max() / 2).sum()
    pulse = Pulse(start_ns=0, step_ns=step_ns, arrived=np.append(0, light.cumsum() / light.cumsum()[-1]))
    true_m = 3 + np.arange(12) / 12 * BIN_NS * RANGE_M_PER_NS
    edges_ns = np.arange(BINS + 1) * BIN_NS
    arrived = FLUX * pulse.cdf(edges_ns - true_m[:, None] / RANGE_M_PER_NS) + AMBIENT * np.arange(BINS + 1)
    first_photon = np.diff(-np.exp(-arrived), append=0)
    histograms = np.random.default_rng(0).multinomial(SHOTS, first_photon[:, None], (len(true_m), COLS))[..., :-1]
    error_mm = 1000 * (range_rows(histograms, pulse, BIN_NS, SHOTS) - true_m[:, None])
    right = np.abs(error_mm) < 250
    bias_mm, rms_mm = error_mm[right].mean(), np.sqrt(np.mean(error_mm[right] ** 2))
    print(f"{name}: {right.mean():.1%} within 25 cm; of those, bias {bias_mm:.1f} mm and RMS {rms_mm:.1f} mm")
    assert right.mean() > 0.99
    assert abs(bias_mm) < 20
