import dataclasses
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from pydantic import ValidationError

from ads6311.calibration import Calibration, DeadTime
from ads6311_core.errors import CalibrationError
from ads6311_drivers.frames import Frame, Sampling
from ads6311_drivers.settings.model import Roi, Settings

SAMPLE = Path(__file__).with_name("format-1.cal")  # every later release must open it: never regenerate it


@pytest.fixture(scope="module")
def sample():
    return Calibration.load(SAMPLE)


def rewritten(tmp_path, **changes):
    with np.load(SAMPLE) as arrays:
        np.savez(tmp_path / "changed.npz", **{**arrays, **changes})
    return tmp_path / "changed.npz"


def test_format_1_still_opens_with_the_same_meaning(sample):
    assert (sample.serial, sample.format_version, sample.lens.fx) == ("SAMPLE-1", 1, 120)
    assert sample.pulse.cdf([9, 10.5, 12, 20]).tolist() == [0, 0.125, 0.75, 1]
    assert (sample.pulse.start_ns, sample.pulse.end_ns, sample.dead_time.blind_ns) == (10, 13, 11)
    assert sample.skew_ns[5, 200] == 0.25
    assert np.argwhere(sample.bad_pixels).tolist() == [[7, 9]]
    assert sample.near_peak.shape.argmax() == 2
    # Its glare doubles from the left edge to the right.
    kernels = sample.gsf.kernels([0, 100, 191], [0, 127.5, 255])
    assert (kernels.shape, kernels.dtype) == ((3, 17, 511), np.float32)
    np.testing.assert_allclose(kernels[:, 8, 255:257], [[0, 0.01], [0, 0.015], [0, 0.02]], rtol=1e-6)


@pytest.mark.parametrize("changes", [{}, {"lens": None, "near_peak": None, "serial": "Gerät 7/α"}])  # noqa: RUF001
def test_a_calibration_survives_its_file(sample, tmp_path, changes):
    changed = sample.model_copy(update=changes)
    changed.save(tmp_path / "unit.cal")
    assert Calibration.load(tmp_path / "unit.cal") == changed
    assert (changed == sample) == (not changes)
    assert [path.name for path in tmp_path.iterdir()] == ["unit.cal"]


def test_a_calibration_cannot_be_changed(sample):
    with pytest.raises(ValidationError):
        sample.serial = "B"
    with pytest.raises(ValueError, match="read-only"):
        sample.skew_ns[0, 0] = 1


def test_damage_anywhere_is_refused_or_harmless(sample, tmp_path):
    data, rng, refused = SAMPLE.read_bytes(), np.random.default_rng(0), 0
    for at in rng.integers(len(data), size=150):
        flipped = data[:at] + bytes([data[at] ^ 1 << rng.integers(8)]) + data[at + 1 :]
        for damaged in (flipped, data[:at]):
            (tmp_path / "unit.cal").write_bytes(damaged)
            try:
                assert Calibration.load(tmp_path / "unit.cal") == sample  # a zip has bytes that mean nothing
            except CalibrationError:
                refused += 1
    assert refused > 200


def test_an_edited_array_fails_the_checksum(tmp_path):
    with pytest.raises(CalibrationError, match="checksum does not match"):
        Calibration.load(rewritten(tmp_path, skew_ns=np.zeros((192, 256), np.float32)))


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    with pytest.raises(CalibrationError, match=r"format 3.*Upgrade"):
        Calibration.load(rewritten(tmp_path, format_version=3))


def test_values_that_make_no_sense_are_refused_despite_a_good_checksum(sample, tmp_path):
    sample.model_copy(update={"skew_ns": np.full((192, 256), np.nan)}).save(tmp_path / "unit.cal")
    with pytest.raises(CalibrationError, match="skew_ns: must be finite"):
        Calibration.load(tmp_path / "unit.cal")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: {"skew_ns": c.skew_ns + 1000}, "skew_ns reaches 1000"),
        (lambda c: {"gsf": c.gsf.model_copy(update={"beam_profile": 0 * c.gsf.beam_profile})}, "has no light"),
        (lambda c: {"gsf": c.gsf.model_copy(update={"modes": c.gsf.modes * 1e6})}, "times the direct light"),
        (lambda c: {"dead_time": DeadTime(dead_ns=1000, rearm_ns=1000)}, "dead time .1000 ns"),
        (lambda c: {"pulse": c.pulse.model_copy(update={"step_ns": 1e6})}, "pulse runs from 10 to 3"),
        (lambda c: {"holds_for": c.holds_for.model_copy(update={"bin_width_s": 0.75})}, r"bins are 7\.5e\+08 ns"),
        (lambda c: {"bad_pixels": c.bad_pixels | True}, "all its pixels"),
        (lambda c: {"bin_edges": np.array([0.6, -0.6, 0, 0])}, "bin_edges"),
        (lambda c: {"channel_power": np.arange(32, dtype=np.float32)}, "channel_power"),
        (lambda c: {"white_flux": 0 * c.skew_ns}, "white_flux"),
        (lambda c: {"near_peak": c.near_peak.model_copy(update={"shape": np.ones(700)})}, "near_peak"),
    ],
)
def test_an_impossible_calibration_is_refused_when_built_and_when_loaded(sample, tmp_path, change, message):
    with pytest.raises(CalibrationError, match=f"No sensor can have.*{message}"):
        Calibration(**dict(sample) | change(sample))
    sample.model_copy(update=change(sample)).save(tmp_path / "unit.cal")
    with pytest.raises(CalibrationError, match=rf"unit\.cal: .*{message}"):
        Calibration.load(tmp_path / "unit.cal")


def test_other_files_are_refused(tmp_path):
    np.savez(tmp_path / "frame.npz", histograms=np.zeros(3))
    with pytest.raises(CalibrationError, match="not a calibration file"):
        Calibration.load(tmp_path / "frame.npz")
    with pytest.raises(CalibrationError, match="No such file"):
        Calibration.load(tmp_path / "missing.cal")
    with pytest.raises(CalibrationError, match="not a file"):
        Calibration.load(tmp_path)
    with pytest.raises(CalibrationError, match="allow_pickle=False"):
        Calibration.load(rewritten(tmp_path, header=np.array([{}], object)))


def test_big_files_and_zip_bombs_are_refused_unread(tmp_path):
    with (tmp_path / "big.cal").open("wb") as file:
        file.truncate(10_000_001)
    with pytest.raises(CalibrationError, match=r"takes 10\.0 MB"):
        Calibration.load(tmp_path / "big.cal")
    with zipfile.ZipFile(tmp_path / "bomb.cal", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("a.npy", bytes(41_000_000))
    with pytest.raises(CalibrationError, match=r"unpacks to 41\.0 MB"):
        Calibration.load(tmp_path / "bomb.cal")


@pytest.mark.parametrize(
    "changes",
    [{"mode": "histogram", "first_bin": 40, "bins": 200}, {"exposure": 7}, {"roi": Roi(bands=1, row_offset=2)}],
)
def test_it_holds_for_any_mode_exposure_roi_and_window(sample, changes):
    for serial in (None, "SAMPLE-1"):
        assert sample.check(Frame(sampling=Settings(**changes).sampling, serial=serial)) is None


@pytest.mark.parametrize(
    ("serial", "changes", "message"),
    [
        ("B", {}, "from unit 'B', but the calibration is for unit 'SAMPLE-1'"),
        (None, {"bin_width_s": 7.5e-10}, r"bins of 0\.7500 ns, not 0\.7576"),
        (None, {"pulse_width_ns": 5.3}, r"pulse width of 5\.30 ns"),
        (None, {"spads_per_pixel": 4}, "4 SPADs"),
        (None, {"band_rows": 12}, "bands of 12 rows"),
    ],
)
def test_another_unit_or_other_settings_are_refused(sample, serial, changes, message):
    with pytest.raises(CalibrationError, match=message):
        sample.check(Frame(sampling=dataclasses.replace(Settings().sampling, **changes), serial=serial))


def test_pulses_come_from_the_frame_or_its_exposure_and_are_never_guessed(sample):
    live = Settings(exposure=300, laser_period_ns=2000).sampling
    assert sample.pulses(live) == 150
    assert sample.pulses(dataclasses.replace(live, pulses=7)) == 7
    with pytest.raises(CalibrationError, match="Give its pulses"):
        sample.pulses(Sampling(bin_width_s=1e-9))
    with pytest.raises(CalibrationError, match="cannot turn an exposure into pulses"):
        sample.model_copy(update={"exposure_unit_ns": None}).pulses(live)


def test_still_dead_matches_drawn_dead_times():
    rng, lags = np.random.default_rng(0), np.arange(1, 30)
    armed_ns = rng.uniform(0, 0.75, 100_000) + 9 + rng.exponential(2, 100_000)
    drawn = (armed_ns > 0.75 * lags[:, None]).mean(1)
    np.testing.assert_allclose(DeadTime(dead_ns=9, rearm_ns=2).still_dead(lags, 0.75), drawn, atol=0.005)


def test_importing_the_model_loads_neither_scipy_nor_numba():
    code = "import sys, ads6311.calibration; print({'scipy', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_format_1_is_saved_again_as_the_first_release_wrote_it(sample, tmp_path):
    assert (sample.lines, sample.white_flux, sample.bin_widths.tolist()) == (None, None, [1] * 4)
    sample.save(tmp_path / "unit.cal")
    with np.load(SAMPLE) as old, np.load(tmp_path / "unit.cal") as new:
        assert (set(new), new["format_version"]) == (set(old), 1)
        assert json.loads(new["header"].tobytes()).keys() == json.loads(old["header"].tobytes()).keys()


def test_format_2_still_opens_with_the_same_meaning():
    sample = Calibration.load(SAMPLE.with_name("format-2.cal"))  # never regenerate this one either
    assert (sample.serial, sample.format_version, sample.white_flux[3, 3:5].tolist()) == ("SAMPLE-2", 2, [5, 2.5])
    assert sample.lines.top_spad_rows[1][7:9] == (540, 541)
    np.testing.assert_allclose(sample.bin_widths, [0.95, 1.03, 1.01, 1.01])
    np.testing.assert_allclose(sample.channel_power[:2], [0.9, 1.1])
