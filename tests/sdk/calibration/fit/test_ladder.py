import numpy as np
import pytest
from scipy import stats

from ads6311.calibration.fit.bins import fit_bin_edges
from ads6311.calibration.fit.ladder import count_pulses, fit_ladder
from ads6311_core.errors import CalibrationError


def skewed(t_ns):
    return stats.exponnorm.cdf(t_ns, 4, 11, 0.4)


def two_peaked(t_ns):
    return 0.55 * stats.norm.cdf(t_ns, 12, 0.5) + 0.45 * stats.norm.cdf(t_ns, 14.8, 0.7)


@pytest.fixture(scope="module")
def ladder(make_ladder):
    return make_ladder(two_peaked, repeats=2, near_flux=0.05)


@pytest.mark.parametrize(
    ("cdf", "options"),
    [
        (skewed, {"dead_ns": 6.0, "rearm_ns": 0.8, "pulses": 600}),  # its bright bins clip
        (two_peaked, {"dead_ns": 13.0, "rearm_ns": 3.0, "near_flux": 0.1}),
    ],
)
def test_any_pulse_and_dead_time_are_recovered(make_ladder, cdf, options):
    fit = fit_ladder(make_ladder(cdf, **options))
    t_ns = np.arange(5, 30, 0.01)
    true, found = cdf(t_ns), fit.pulse.cdf(t_ns)
    assert np.abs(found - true).max() < 0.01
    edge, tail = (true > 1e-5) & (true < 0.1), (true > 0.9) & (true < 0.999)
    np.testing.assert_allclose(found[edge], true[edge], rtol=0.15)
    assert np.median(found[edge] / true[edge]) == pytest.approx(1, abs=0.02)
    assert np.median((1 - found[tail]) / (1 - true[tail])) == pytest.approx(1, abs=0.06)
    assert fit.dead_time.dead_ns == pytest.approx(options["dead_ns"], abs=0.15)
    assert fit.dead_time.blind_ns == pytest.approx(options["dead_ns"] + options["rearm_ns"], rel=0.015)
    assert fit.misfit < 1.2


def test_uneven_bins_are_measured_and_leave_no_ripple_in_the_pulse(make_ladder):
    late = np.array([0.05, -0.04, 0.03, -0.04])
    ladder = make_ladder(skewed, late=late)
    np.testing.assert_allclose(fit_bin_edges(ladder), late, atol=0.012)
    shifted = ladder.model_copy(update={"histograms": ladder.histograms[..., 2:], "first_bin": 2})
    np.testing.assert_allclose(fit_bin_edges(shifted), late, atol=0.012)
    fit, t_ns = fit_ladder(shifted, late), np.arange(9, 12, 0.01)
    edge = (skewed(t_ns) > 1e-5) & (skewed(t_ns) < 0.1)
    np.testing.assert_allclose(fit.pulse.cdf(t_ns)[edge], skewed(t_ns)[edge], rtol=0.1)
    assert 0.85 < fit.misfit < 1.1  # lower, if it had to doubt the edges


def test_even_bins_are_left_even(ladder):
    assert not fit_bin_edges(ladder).any()


def test_pulses_are_counted_exactly_despite_room_light_and_a_near_peak(ladder):
    assert count_pulses(ladder.model_copy(update={"pulses": 1})) == 400


def test_a_wrong_pulse_count_is_refused(ladder):
    with pytest.raises(CalibrationError, match=r"states 450 pulses.*show 40\d"):
        fit_ladder(ladder.model_copy(update={"pulses": 450}))


@pytest.mark.parametrize(
    ("rungs", "message"), [(slice(0, 40), "do not saturate"), (slice(64, 80), "span less than 100 to 1")]
)
def test_a_ladder_with_too_few_filters_is_refused(ladder, rungs, message):
    part = {name: getattr(ladder, name)[rungs] for name in ("histograms", "transmission", "range_m")}
    with pytest.raises(CalibrationError, match=message):
        fit_ladder(ladder.model_copy(update=part))


def test_a_ladder_with_no_return_is_refused(ladder):
    noise = np.random.default_rng(0).poisson(2, ladder.histograms.shape)
    with pytest.raises(CalibrationError, match="shows no return"):
        fit_ladder(ladder.model_copy(update={"histograms": noise}))


def test_mixed_up_ranges_show_in_the_misfit(ladder):
    assert fit_ladder(ladder.model_copy(update={"range_m": ladder.range_m[::-1]})).misfit > 3


def test_a_ladder_that_no_pulse_explains_is_refused(ladder):
    with pytest.raises(CalibrationError, match="No one pulse explains"):
        fit_ladder(ladder.model_copy(update={"range_m": np.random.default_rng(0).uniform(3, 4, 80)}))
