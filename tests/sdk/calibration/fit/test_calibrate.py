"""The whole fit, on simulated unit 0, against that unit's truth."""

import dataclasses

import numpy as np
import pytest

from ads6311.calibration.fit import calibrate
from ads6311.calibration.fit.near_peak import find_near_peak
from ads6311.calibration.fit.skew import fit_skew
from ads6311.calibration.fit.wall import read_wall
from ads6311_core.errors import CalibrationError
from ads6311_drivers.settings.model import Settings
from ads6311_sim import VirtualModule
from ads6311_sim.optics.laser import PULSE_STEP_NS, arrival_curve
from ads6311_sim.scene.world import WHITE_FLUX_AT_1_M, vignetting


@pytest.fixture(scope="module")
def unit():
    return VirtualModule().unit


def test_skew_and_pulse_share_one_time_zero(calibration, unit):
    start_ns, arrived = arrival_curve(unit.pulse, Settings().sampling.pulse_width_ns)
    true_ns = start_ns + PULSE_STEP_NS * np.interp(0.5, arrived, np.arange(len(arrived))) + unit.skew_ns
    error_ns = (calibration.pulse.quantile_ns(0.5) + calibration.skew_ns - true_ns)[~calibration.bad_pixels]
    assert np.sqrt(np.mean(error_ns**2)) < 0.02


def test_only_dead_and_blind_pixels_are_bad(calibration, unit):
    blind = unit.dark_hz * 1e-9 * (unit.dead_time.dead_ns + unit.dead_time.rearm_ns) > 1
    np.testing.assert_array_equal(calibration.bad_pixels, blind | (unit.efficiency == 0))
    hot = (unit.dark_hz > 1e4) & ~blind
    assert hot.any()
    np.testing.assert_allclose(calibration.dark_hz[hot], unit.dark_hz[hot], rtol=0.08)


def test_near_peak_is_measured(calibration, unit):
    good = ~calibration.bad_pixels
    ratio = calibration.near_peak.flux[good] / (unit.near_peak.flux * unit.efficiency)[good]
    assert np.sqrt(np.mean((ratio - 1) ** 2)) < 0.03
    assert calibration.near_peak.shape.sum() == pytest.approx(1)
    assert calibration.near_peak.shape[19:33].sum() > 0.97


def test_white_flux_is_the_direct_light_of_a_white_wall_at_one_metre(calibration, unit):
    beam = np.tile(unit.beam.profile(np.arange(6)), 32)[:, None]
    true = WHITE_FLUX_AT_1_M * vignetting(calibration.lens.rays()[..., 0]) * beam * unit.efficiency
    good = ~calibration.bad_pixels
    error = calibration.white_flux[good] / true[good] - 1
    assert abs(error.mean()) < 0.005
    assert np.sqrt(np.mean(error**2)) < 0.015
    assert calibration.white_flux.min() > 0.8 * true[good].min()
    np.testing.assert_allclose(calibration.channel_power, 1, atol=0.015)


def test_no_near_peak_is_found_where_there_is_none(calibration, captures):
    histograms = captures.wall.histograms.copy()
    histograms[..., :38] = histograms[..., -38:]
    light = read_wall(
        captures.wall.model_copy(update={"histograms": histograms}), calibration.pulse, calibration.dead_time
    )
    assert find_near_peak(light, calibration.pulse, calibration.skew_ns, calibration.bad_pixels) is None


def test_a_wall_that_runs_into_the_near_peak_is_refused(calibration, captures):
    light = read_wall(captures.wall, calibration.pulse, calibration.dead_time)
    nearer = dataclasses.replace(light, flight_ns=light.flight_ns - 8)
    with pytest.raises(CalibrationError, match="move the wall back"):
        find_near_peak(nearer, calibration.pulse, calibration.skew_ns, calibration.bad_pixels)


def test_a_wall_half_a_metre_from_its_stated_range_is_refused(calibration, captures):
    wall = captures.wall.model_copy(update={"range_m": captures.wall.range_m - 0.5})
    light = read_wall(wall, calibration.pulse, calibration.dead_time)
    with pytest.raises(CalibrationError, match="from where the ladder puts it"):
        fit_skew(light, calibration.pulse, calibration.gsf, calibration.bad_pixels)


def test_total_glare_is_right_across_the_field(calibration, unit):
    for row, col in ((20, 15), (96, 128), (170, 230), (60, 250)):
        found = calibration.gsf.kernels(row, col)[0, :, 255 - col : 511 - col]
        assert found.sum() == pytest.approx(unit.halo.image(row, col)[row - 8 : row + 9].sum(), rel=0.015)


def test_fits_explain_their_captures(calibration):
    provenance = calibration.provenance
    assert max(provenance.spots_misfit, provenance.ladder_misfit, provenance.wall_misfit) < 1.2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda wall: {"histograms": np.zeros_like(wall.histograms)}, "shows no return"),
        (lambda wall: {"histograms": wall.histograms.clip(0, 4095)}, "saturates"),
        (lambda wall: {"range_m": wall.range_m * 1000}, "Give it in metres"),
    ],
)
def test_an_unusable_wall_is_refused(calibration, captures, change, message):
    with pytest.raises(CalibrationError, match=message):
        read_wall(captures.wall.model_copy(update=change(captures.wall)), calibration.pulse, calibration.dead_time)


def test_captures_with_different_settings_are_refused(captures):
    wall = captures.wall.model_copy(update={"bin_width_s": 1e-9})
    with pytest.raises(CalibrationError, match=r"wall capture does not match the ladder: it has bins of 1\.0000 ns"):
        calibrate(captures.spots, captures.ladder, wall, serial="A")


def test_swapped_captures_are_refused(captures):
    with pytest.raises(CalibrationError, match="wall capture was given as the ladder"):
        calibrate(captures.spots, captures.wall, captures.ladder, serial="A")


@pytest.mark.parametrize("serial", ["", " A", "A\n", "A\x00B", "A" * 129])
def test_a_bad_serial_is_refused_before_any_work(serial):
    with pytest.raises(CalibrationError, match="cannot be a serial"):
        calibrate("no", "such", "files", serial=serial)
