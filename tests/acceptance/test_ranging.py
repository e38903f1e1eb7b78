"""What a calibrated module must do. The tests with no scene of their own need only a still room."""

import numpy as np
import pytest

import ads6311
from ads6311.scoring import overlooked_pixels, score
from ads6311.testing import assert_no_ghost, assert_seen

LOW_BANDS = ads6311.Roi(first_band=20, bands=3)


def test_depth_finds_the_units_calibration_and_prints_nothing(sensor, capfd):
    calibration = sensor.find_calibration()
    assert calibration.serial == sensor.serial
    assert calibration.bad_pixels.mean() < 0.005
    depth = next(sensor.depth())
    assert len(depth.points()) > 0.8 * depth.frame.measured.sum()
    assert capfd.readouterr() == ("", "")


@pytest.mark.ads6311_settings(roi=LOW_BANDS)
@pytest.mark.parametrize(
    "changes",
    [{}, {"exposure": 200}, {"echoes": 5}, {"mode": "histogram"}, {"mode": "histogram", "first_bin": 16, "bins": 320}],
    ids=str,
)
def test_one_calibration_gives_the_same_ranges_under_other_settings(sensor, changes):
    usual = next(sensor.depth())
    sensor.configure(sensor.settings.replace(**changes))
    apart_m = next(sensor.depth()).range_m - usual.range_m
    assert np.isfinite(apart_m).sum() > 0.8 * usual.frame.measured.sum()
    assert abs(np.nanmedian(apart_m)) < 0.005
    assert np.nanmedian(np.abs(apart_m)) < 0.04


@pytest.mark.ads6311_scene("stop-sign")
@pytest.mark.ads6311_settings(exposure=300)
def test_ranges_are_those_of_the_scene(sensor, truth):
    depth = next(sensor.depth())
    assert np.nanmedian(np.abs(depth.range_m - truth(depth).range_m)) < 0.03
    assert score(depth, truth(depth)).sheeting > 0.95


@pytest.mark.ads6311_scene("stop-sign")
def test_a_stop_signs_ghost_goes_and_what_it_hid_is_seen(sensor, truth):
    with pytest.raises(AssertionError, match="Found a ghost"):
        assert_no_ghost(next(sensor.depth(method="none")), truth=truth, max_pixels=5000)
    depth = next(sensor.depth())
    assert_no_ghost(depth, truth=truth, max_pixels=50)
    for name in ("stop sign", "adult", "cabinet"):
        assert_seen(depth, name, truth, min_share=0.85)
    assert depth.glare_ratio == pytest.approx(1, abs=0.25)


@pytest.mark.ads6311_scene("child")
def test_a_child_beside_a_sign_is_seen_and_not_in_clear_space(sensor, truth):
    depth = next(sensor.depth())
    assert_seen(depth, "child", truth, min_share=0.4)  # the rest is blinded: only a guess could give it a range
    assert not (overlooked_pixels(depth, truth(depth)) & truth(depth).mask("child")).any()
