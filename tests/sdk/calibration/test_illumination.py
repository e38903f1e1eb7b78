import dataclasses
from pathlib import Path

import numpy as np
import pytest

from ads6311.calibration import Calibration, LaserLines
from ads6311_core.errors import CalibrationError
from ads6311_drivers.frames import Frame
from ads6311_drivers.settings.model import Roi, Settings

PROFILE = np.array([0, 0.1, 0.4, 0.8, 1, 1, 1, 1, 0.7, 0.4, 0.1, 0], np.float32)
UPWARDS = LaserLines(top_spad_rows=[[top] * 8 + [top + 1] * 8 for top in range(558, -1, -18)])
POWER = np.tile(np.float32([0.9, 1.1]), 16)


@pytest.fixture(scope="module")
def level():
    sample = Calibration.load(Path(__file__).with_name("format-1.cal"))
    gsf, white_flux = sample.gsf.model_copy(update={"beam_profile": PROFILE}), np.full((192, 256), 2, np.float32)
    return sample.model_copy(update={"gsf": gsf, "channel_power": POWER, "white_flux": white_flux})


@pytest.fixture(scope="module")
def lined(level):
    return level.model_copy(update={"lines": UPWARDS})


def taken_with(**changes):
    settings = Settings(**changes)
    return Frame(sampling=settings.sampling, settings=settings)


def test_level_bands_are_lit_by_the_profile_times_their_power(level):
    channel, beam, white_flux = level.illumination(taken_with(roi=Roi(first_band=2, bands=2, segments=3)))
    assert channel[11:25, 2].tolist() == [-1, *[2] * 6, *[3] * 6, -1]
    assert (channel[:, 3:] == -1).all()
    np.testing.assert_allclose(beam[3, 15:27, 9], 1.1 * PROFILE)
    assert np.count_nonzero(beam[3]) == 10 * 16
    assert (white_flux == 2).all()


def test_a_frame_without_settings_follows_the_lines(lined):
    plain = lined.illumination(Frame(sampling=Settings().sampling))
    assert plain.channel[[0, 100, 191], 0].tolist() == [31, 15, 0]
    # Its slots lie on the line wherever that is, so a SPAD row off the grid changes nothing.
    np.testing.assert_allclose(plain.beam[15, 93:105, 12], 1.1 * PROFILE, atol=1e-6)
    for ours, theirs in zip(plain, lined.illumination(taken_with(roi=UPWARDS.roi())), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_a_slot_off_its_line_gets_the_light_that_falls_there(lined):
    # One roll spans both halves of the line, and so reads the right half a third of a row too high.
    light = lined.illumination(taken_with(roi=UPWARDS.roi(None, 16), scan="2d", segments_per_roll=16))
    np.testing.assert_allclose(light.white_flux[96, [0, 255]], [2, 2 * (0.8 - 0.4 / 3) / 0.8], rtol=1e-6)


def test_rows_that_the_channel_does_not_light_are_refused(level, lined):
    with pytest.raises(CalibrationError, match="channel 0 does not reach row 0 of segment 0"):
        lined.illumination(taken_with())
    with pytest.raises(CalibrationError, match="channel 31 does not reach row 0"):
        level.illumination(taken_with(roi=UPWARDS.roi()))
    with pytest.raises(CalibrationError, match="away from the band"):
        level.illumination(Frame(sampling=dataclasses.replace(Settings().sampling, band_rows=0)))


def test_the_answer_is_kept_for_each_calibration(level, lined):
    frame = Frame(sampling=Settings().sampling)
    assert level.illumination(frame) is level.illumination(frame)
    assert level.illumination(frame).channel[0, 0] != lined.illumination(frame).channel[0, 0]


def test_the_new_fields_survive_the_file_and_make_it_format_2(lined, tmp_path):
    lined.model_copy(update={"bin_edges": np.array([0.02, -0.03, 0, 0.01])}).save(tmp_path / "unit.cal")
    loaded = Calibration.load(tmp_path / "unit.cal")
    assert (loaded.format_version, loaded.lines) == (2, UPWARDS)
    np.testing.assert_allclose(loaded.bin_widths, [0.95, 1.03, 1.01, 1.01])
    np.testing.assert_array_equal(loaded.channel_power, POWER)
    np.testing.assert_array_equal(loaded.white_flux, lined.white_flux)
