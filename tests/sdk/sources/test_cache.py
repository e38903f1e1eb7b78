import os
import subprocess
import sys

import pytest

from ads6311.sources.cache import cached_calibration, find_folder

SLOW_FIT = """
import sys, time, ads6311
from ads6311.sources import precompile
from ads6311.sources.cache import cached_calibration

precompile.core_count = lambda: 1

def fit():
    print("fitted")
    time.sleep(1)
    return ads6311.Calibration.load(sys.argv[1])

print(cached_calibration("unit", fit).serial)
"""


@pytest.fixture
def folder(calibration, tmp_path, monkeypatch):
    monkeypatch.setenv("ADS6311_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("ads6311.sources.precompile.core_count", lambda: 1)  # these fits compile nothing
    return tmp_path / "cache"


def test_of_several_processes_only_one_fits(folder, calibration, tmp_path):
    calibration.save(tmp_path / "unit.cal")
    command = [sys.executable, "-c", SLOW_FIT, tmp_path / "unit.cal"]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    words = [word for process in processes for word in process.communicate(timeout=120)[0].split()]
    assert sorted(words) == [calibration.serial] * 3 + ["fitted"]


def test_a_damaged_entry_is_replaced(folder, calibration):
    folder.mkdir()
    (folder / "unit.cal").write_bytes(b"PK")
    assert cached_calibration("unit", lambda: calibration) == calibration
    assert cached_calibration("unit", pytest.fail) == calibration


def test_a_failed_fit_leaves_the_way_free_for_the_next(folder, calibration):
    with pytest.raises(ZeroDivisionError):
        cached_calibration("unit", lambda: 1 / 0)
    assert cached_calibration("unit", lambda: calibration, progress=pytest.fail) == calibration


def test_a_cache_that_cannot_be_written_gives_a_warning_and_the_calibration(folder, calibration, caplog):
    folder.write_text("a file in the folder's place")
    assert cached_calibration("unit", lambda: calibration) == calibration
    assert "ADS6311_CACHE" in caplog.text


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have other cache folders")
def test_the_default_is_the_users_cache_folder(tmp_path, monkeypatch):
    monkeypatch.delenv("ADS6311_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert find_folder() == tmp_path / "ads6311"


def test_a_new_entry_clears_out_those_that_have_long_gone_unused(folder, calibration):
    old, used, new = (f"SIM-0000-{digit * 16}" for digit in "abc")
    folder.mkdir()
    calibration.save(folder / f"{used}.cal")
    for name in (f"{old}.cal", f"{old}.lock", f"{used}.cal", "mine.cal"):
        (folder / name).touch()
        os.utime(folder / name, (0, 0))
    cached_calibration(used, pytest.fail)
    cached_calibration(new, lambda: calibration)
    assert {path.stem for path in folder.iterdir()} == {used, new, "mine"}
