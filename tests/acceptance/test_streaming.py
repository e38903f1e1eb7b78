"""What any module must do on its first day, with no calibration, facing any still room. See docs/testing.md."""

import itertools

import numpy as np
import pytest

import ads6311

MIDDLE = ads6311.Roi(first_band=14, bands=2)
MIDDLE_ROWS = np.s_[84:96]

pytestmark = pytest.mark.ads6311_settings(roi=MIDDLE)


def take(sensor, count=1, **changes):
    sensor.configure(sensor.settings.replace(**changes))
    return list(itertools.islice(sensor, count))


def test_the_module_names_itself_and_holds_no_fault(sensor):
    assert sensor.identity.board != "unknown"
    assert take(sensor)[0].serial == sensor.serial
    telemetry = sensor.telemetry()
    assert (telemetry.supplies, telemetry.faults, telemetry.protected) == ("on", (), False)
    assert 0 < telemetry.laser_temperature_c < sensor.device.limits.max_temperature_c


@pytest.mark.parametrize(
    ("changes", "array", "shape"),
    [
        ({"mode": "echo", "echoes": 3}, "windows", (192, 256, 3, 12)),
        ({"mode": "echo", "echoes": 5}, "windows", (192, 256, 5, 12)),
        ({"mode": "histogram", "first_bin": 16, "bins": 160}, "histograms", (192, 256, 160)),
        ({"mode": "grey"}, "counts", (576, 768)),
    ],
    ids=["three echoes", "five echoes", "histogram", "grey"],
)
def test_each_mode_gives_counts_in_the_roi_and_nowhere_else(sensor, changes, array, shape):
    (frame,) = take(sensor, **changes)
    assert frame.bands_arrived.all()
    assert getattr(frame, array).shape == shape
    counted = getattr(frame, array).reshape(192, -1).any(1)
    assert np.flatnonzero(counted).tolist() == np.flatnonzero(frame.measured.any(1)).tolist() == [*range(84, 96)]


def test_frames_come_in_order_with_none_lost(sensor):
    frames = take(sensor, 8, roi=ads6311.Roi(first_band=12, bands=6), frame_rate_hz=5)
    assert np.diff([frame.sequence for frame in frames]).tolist() == [1] * 7
    assert (np.diff(np.ravel([frame.band_time_ns for frame in frames])) >= 0).all()


def test_frames_come_at_the_rate_that_was_set(sensor):
    """Of many short periods, a busy host disturbs only some."""
    frames = take(sensor, 60, roi=MIDDLE.replace(segments=1), frame_rate_hz=20)
    sequence, times_ns = np.transpose([(frame.sequence, frame.band_time_ns.max()) for frame in frames])
    assert 1e9 / np.median(np.diff(times_ns) / np.diff(sequence)) == pytest.approx(20, rel=0.05)


def test_counts_grow_in_step_with_the_exposure(sensor):
    short, long = (take(sensor, mode="histogram", exposure=exposure)[0] for exposure in (100, 200))
    assert long.histograms.sum() / short.histograms.sum() == pytest.approx(2, rel=0.05)


def test_surfaces_show_with_the_laser_and_none_without(sensor):
    assert np.isfinite(next(sensor.depth(method="none")).range_m[MIDDLE_ROWS]).mean() > 0.5
    sensor.configure(sensor.settings.replace(laser_outputs=0))
    assert np.isfinite(next(sensor.depth(method="none")).range_m[MIDDLE_ROWS]).mean() < 0.02


@pytest.mark.parametrize("stream", [iter, lambda sensor: sensor.depth(method="none")], ids=["frames", "depth"])
def test_the_laser_is_on_only_inside_a_loop(sensor, stream):
    assert not sensor.telemetry().laser_on
    for _ in stream(sensor):
        assert sensor.telemetry().laser_on
        break
    assert not sensor.telemetry().laser_on
    with pytest.raises(ZeroDivisionError):
        for _ in stream(sensor):
            raise ZeroDivisionError
    assert not sensor.telemetry().laser_on


@pytest.mark.ads6311_settings(mode="grey")
def test_an_error_in_deglaring_stops_the_laser_while_its_traceback_lives(sensor):
    with pytest.raises(ads6311.InputError, match="no ranges") as held:
        next(sensor.depth(method="none"))
    assert held.tb
    assert not sensor.telemetry().laser_on


def test_a_closed_sensor_says_so(sensor):
    sensor.close()
    for use in (iter, type(sensor).depth):
        with pytest.raises(ads6311.InputError, match="closed"):
            use(sensor)
