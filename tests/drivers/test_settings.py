import re

import pytest

from ads6311_core.errors import SettingsError
from ads6311_drivers.settings.model import Roi, Settings


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"mode": "ranging"}, "not public. Use mode='echo'"),
        ({"mode": "gray"}, "'echo', 'histogram' or 'grey'"),
        ({"echoes": 4}, "3 or 5"),
        ({"exposur": 1}, "no 'exposur'. Did you mean 'exposure'.* Choose from: .*exposure"),
        ({"exposure": 0}, "exposure=0"),
        ({"exposure": 4096}, "4095"),
        ({"laser_outputs": 16}, "15"),
        ({"laser_period_ns": float("nan")}, "finite"),
        ({"laser_period_ns": 13000}, "at most 12412"),
        ({"laser_period_ns": 500}, "after the laser period.*at least 510"),
        ({"wide_bins": True}, "at least 1019"),
        ({"pulse_width_ns": 5.0}, "nearest that it can, 4.92"),
        ({"pulse_width_ns": 5.0, "system_clock_mhz": 250}, "nearest that it can, 4.00"),
        ({"pulse_width_ns": 500}, "nearest that it can, 193.94"),
        ({"pulse_width_ns": 0.01}, "nearest that it can, 0.19"),
        ({"pulse_width_ns": 100, "laser_period_ns": 100, "bins": 100}, "never go off"),
        ({"first_bin": 3, "bins": 9}, "multiple of 2"),
        ({"first_bin": 512, "bins": 16}, "510"),
        ({"first_bin": 100}, "at most 572"),
        ({"bins": 102}, "Use bins=104"),
        ({"bins": 8}, "An echo takes 12 bins"),
        ({"mode": "grey", "scan": "2d", "segments_per_roll": 4}, "Grey mode does not work in a 2D scan"),
        ({"scan": "2d"}, "Set segments_per_roll"),
        ({"segments_per_roll": 4}, "scan='2d'"),
        ({"scan": "2d", "segments_per_roll": 4, "roi": {"segments": 3}}, "at most 3"),
        ({"roi": {"first_band": 30, "bands": 3}}, "too large.*bands to at most 2"),
        ({"roi": {"first_segment": 1}}, "too large.*segments to at most 15"),
        ({"roi": {"bands": 1, "row_offset": -6}}, "off the sensor"),
        ({"mode": "grey", "csi_frame": "image"}, "55296 lines.*csi_frame='roll'"),
        ({"idle_us": 15}, "multiple of 10"),
        ({"idle_us": 40960}, "40950"),
        ({"frame_rate_hz": 30}, "at most 29.43"),
        ({"frame_rate_hz": 0.5}, "at least 0.75"),
        ({"frame_rate_hz": 10, "idle_us": 10}, "Drop one"),
        ({"frame_rate_hz": 10, "sync": "slave"}, "sync signal"),
        ({"matched_filter": [1, 2]}, "at least 16"),
        ({"guesses": {"ambient_bins": 0}}, "ambient_bins=0"),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_impossible_settings_are_refused_with_cause_and_fix(values, message):
    with pytest.raises(SettingsError, match=message):
        Settings(**values)
    with pytest.raises(SettingsError, match=message):
        Settings().replace(**values)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("frame_rate_hz", 99),
        ("frame_rate_hz", 0.01),
        ("laser_period_ns", 100),
        ("laser_period_ns", 1e5),
        ("pulse_width_ns", 0.26),
        ("pulse_width_ns", 900),
    ],
)
@pytest.mark.parametrize("xclk_mhz", [24, 25])
@pytest.mark.parametrize("system_clock_mhz", [200, 250, 330])
def test_the_value_that_a_refusal_offers_is_accepted(system_clock_mhz, xclk_mhz, name, value):
    settings = Settings(system_clock_mhz=system_clock_mhz, xclk_mhz=xclk_mhz)
    with pytest.raises(SettingsError) as refusal:
        settings.replace(**{name: value})
    offer = float(re.search(r"(?:at most|at least|it can,) (\d+(\.\d+)?)", str(refusal.value))[1])
    assert getattr(settings.replace(**{name: offer}), name) == offer


@pytest.mark.parametrize(
    ("clock", "xclk", "bin_ns"), [(330, 24, 0.7576), (330, 25, 0.75), (250, 24, 1), (250, 25, 1), (200, 25, 1.25)]
)
def test_a_bin_is_a_quarter_or_half_of_the_true_clock(clock, xclk, bin_ns):
    settings = Settings(system_clock_mhz=clock, xclk_mhz=xclk, laser_period_ns=2000)
    assert settings.sampling.bin_width_s * 1e9 == pytest.approx(bin_ns, abs=5e-5)
    assert settings.replace(wide_bins=True).sampling.bin_width_s == 2 * settings.sampling.bin_width_s


def test_sampling_has_what_the_chip_really_makes_and_no_pulse_count():
    sampling = Settings(laser_period_ns=1001, pulse_width_ns=5.3).sampling
    assert (sampling.laser_period_ns, sampling.pulse_width_ns) == pytest.approx((1000, 5.303), abs=1e-3)
    assert (sampling.pulses, sampling.exposure, sampling.band_rows, sampling.band_cols) == (None, 400, 6, 256)


def test_sampling_tells_what_is_lit_together():
    assert Settings(roi=Roi(row_offset=3)).sampling.band_rows == 0
    assert Settings(scan="2d", segments_per_roll=4).sampling.band_cols == 64


@pytest.mark.parametrize("rate_hz", [1, 10, 25])
def test_a_frame_rate_is_reached_by_idling(rate_hz):
    assert Settings(frame_rate_hz=rate_hz).expected_frame_rate_hz == pytest.approx(rate_hz, rel=0.005)


def test_settings_survive_json():
    settings = Settings(mode="histogram", roi=Roi(bands=3, row_offset=-1), matched_filter=range(16))
    assert Settings.model_validate_json(settings.model_dump_json()) == settings


def test_settings_change_only_by_a_checked_copy():
    with pytest.raises(SettingsError, match=r"replace\(exposure="):
        Settings().exposure = 200
    with pytest.raises(SettingsError, match="Did you mean 'exposure'"):
        Settings().model_copy(update={"exposur": 200})
