"""A quick capture and the ordinary fit of a simulated kit unit, against that unit's truth."""

import numpy as np
import pytest

import ads6311
from ads6311.calibration.capture import Recipe, capture
from ads6311.calibration.fit import calibrate
from ads6311_sim import SimulatedFixture
from ads6311_sim.optics.laser import PULSE_STEP_NS, arrival_curve
from ads6311_sim.scene.world import WHITE_FLUX_AT_1_M, vignetting

QUICK = Recipe(
    spots_per_side=2, spot_frames=1, ladder_ranges=4, ladder_repeats=4, beam_columns=2, wall_m=4.5, wall_frames=1
)


@pytest.fixture(scope="module")
def kit():
    with ads6311.open("sim://child?model=kit&unit=1") as sensor:
        taken = capture(sensor.device, SimulatedFixture(sensor.module), sensor.lens, recipe=QUICK)
        return sensor.module.unit, calibrate(taken.spots, taken.ladder, taken.wall, serial="KIT", lens=sensor.lens)


def test_its_lines_bins_channels_and_beam_are_measured(kit):
    unit, found = kit
    assert found.lines == unit.lines
    np.testing.assert_allclose(found.bin_widths, unit.bin_widths, atol=0.01)
    # Channels are told from their neighbours, and the beam holds neither their power nor the window's echo.
    assert np.std(np.diff(found.channel_power / unit.channel_power)) < np.std(np.diff(unit.channel_power)) / 3
    np.testing.assert_allclose(found.gsf.beam_profile, unit.beam.profile(np.arange(-3, 9)), atol=0.04)
    assert max(found.provenance.ladder_misfit, found.provenance.wall_misfit) < 1.3
    assert found.bad_pixels.sum() < 20  # the gaps between the lines are none


def test_the_long_tail_is_measured_under_the_echo_of_the_window(kit):
    unit, found = kit
    arrived = arrival_curve(unit.pulse, ads6311.Settings().sampling.pulse_width_ns)[1]
    middle, later_ns = np.searchsorted(arrived, 0.5), np.array([10, 20, 40])
    left = 1 - found.pulse.cdf(found.pulse.quantile_ns(0.5) + later_ns)
    np.testing.assert_allclose(left, 1 - arrived[middle + np.rint(later_ns / PULSE_STEP_NS).astype(int)], rtol=0.06)
    assert found.dead_time.afterpulse < 0.005
    leak = unit.laser_power * unit.near_peak.flux.mean()
    assert found.near_peak.flux.mean() == pytest.approx(leak, rel=0.015)


def test_white_flux_holds_no_soft_focus_even_beside_a_gap(kit):
    unit, found = kit
    frame = ads6311.Frame(sampling=ads6311.Settings().sampling)
    light = found.illumination(frame)
    channel, inner = light.channel.repeat(16, 1), np.pad(np.ones((186, 250), bool), 3)
    slot = np.arange(192)[:, None] - np.array(unit.lines.top_spad_rows)[channel, np.arange(256) // 16] // 3
    sharp = unit.focus.image(96, 128)[96, 128] * unit.halo.focused
    true = WHITE_FLUX_AT_1_M * unit.laser_power * sharp * vignetting(found.lens.rays()[..., 0])
    true = true * np.array(unit.channel_power)[channel] * unit.beam.profile(slot)
    error = found.white_flux / np.maximum(true, 1e-9) - 1
    read = inner & (channel >= 0) & ~found.bad_pixels
    beside_gap = read & (np.roll(channel, 1, 0) < 0)
    assert abs(error[read].mean()) < 0.04
    assert error[read].std() < 0.03
    assert error[beside_gap].mean() == pytest.approx(error[read].mean(), abs=0.03)
