import numpy as np
import pytest
from scipy import stats

import ads6311
from ads6311.calibration import Calibration, DeadTime

BIN_NS = 1e3 / 330 / 4
SAMPLES = stats.norm.pdf(np.arange(0.05, 8, 0.1), 4, 0.9)


def test_the_pulse_and_dead_time_are_kept_as_given(tmp_path):
    made = Calibration.from_pulse([0, 0, 10, 30, 0], 0.5, 12, start_ns=-1, spads_per_pixel=1)
    made.save(tmp_path / "unit.cal")
    assert Calibration.load(tmp_path / "unit.cal") == made
    assert made.pulse.cdf([0, 0.5, 0.75, 1]).tolist() == [0, 0.25, 0.625, 1]
    assert (made.dead_time.blind_ns, made.holds_for.bin_width_s) == pytest.approx((12, 0.5e-9))
    assert not made.gsf.kernels(96, 128).any()


def test_piled_up_histograms_from_elsewhere_are_ranged(photon_by_photon):
    rng, t_ns = np.random.default_rng(0), np.arange(-40, 130, 0.01)
    histograms = np.zeros((192, 256, 160), np.uint16)
    for band, flux in enumerate((0.2, 5)):
        arrived = 1e-4 * (t_ns + 40) + flux * stats.norm.cdf(t_ns, 6 / 0.149896229 + 4, 0.9)
        histograms[6 * band : 6 * band + 6] = photon_by_photon(rng, t_ns, arrived, 3600, 9, 2, 160)
    made = Calibration.from_pulse(SAMPLES, 0.1, DeadTime(dead_ns=9, rearm_ns=2), bin_ns=BIN_NS)
    sampling = ads6311.Sampling(bin_width_s=BIN_NS * 1e-9, pulses=400)
    depth = ads6311.Deglarer(made)(ads6311.HistogramFrame(sampling=sampling, histograms=histograms))
    np.testing.assert_allclose(depth.range_m[:12], 6, atol=0.02)
    assert np.isnan(depth.range_m[12:]).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, -1, 2], 0.5, 10), "below 0"),
        (([], 0.5, 10), "some light"),
        (([[1, 2]], 0.5, 10), "one row"),
        (([1, np.nan], 0.5, 10), "finite"),
        ((SAMPLES, 0, 10), "step_ns"),
        ((SAMPLES, 7.5e-10, 10), "bins are 7.5e-10 ns"),
        ((SAMPLES, 0.5, -1), "dead_ns"),
        ((SAMPLES, 0.5, 900), "dead time"),
        ((np.ones(100_000), 0.5, 10), "pulse runs"),
    ],
)
def test_bad_input_is_refused_with_its_cause(arguments, message):
    with pytest.raises(ads6311.CalibrationError, match=message):
        Calibration.from_pulse(*arguments)
