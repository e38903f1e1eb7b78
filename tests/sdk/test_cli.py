import contextlib
import json
import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import ads6311
from ads6311.cli import main
from ads6311.demo import picture
from ads6311_sim.bridges.links import VirtualData


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """A command line's exit status, stdout and stderr, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        with pytest.raises(SystemExit) as ended:
            main(line.split())
        return ended.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def frame(tmp_path):
    with ads6311.open("sim://child", settings=ads6311.Settings(roi=ads6311.Roi(first_band=14, bands=3))) as sensor:
        ads6311.save_frame(frame := next(iter(sensor)), tmp_path / "frame.npz")
    return frame


def test_the_demo_writes_both_files_and_shows_the_ghost_gone(run, calibration, tmp_path):
    status, out, err = run("demo --output new/folder --json")

    assert status == 0
    assert "Streaming" in err
    wrong = {method: figures["wrong"] for method, figures in json.loads(out)["methods"].items()}
    assert wrong["default"] < wrong["paper"] < wrong["none"]
    assert (tmp_path / "new/folder/cloud.ply").stat().st_size > 40_000 * 12
    pixels = np.asarray(Image.open(tmp_path / "new/folder/before-after.png"))[: -picture.FOOTER]
    before, _, after = (third.sum() for third in np.array_split((pixels == picture.GHOST).all(2), 3, axis=1))
    assert after < before / 10


def test_the_demo_prints_a_row_for_each_method(run, calibration, tmp_path):
    status, out, _ = run("demo")
    assert status == 0
    assert "simulated" in out
    assert picture.SPEED_NOTE in out
    assert [line.split()[0] for line in out.splitlines()[3:6]] == ["none", "paper", "default"]
    assert sorted(path.name for path in (tmp_path / "demo-output").iterdir()) == ["before-after.png", "cloud.ply"]


def test_deglare_writes_what_the_api_gives(run, frame, calibration):
    calibration.save("unit.cal")
    status, out, _ = run("deglare frame.npz --calibration unit.cal --method paper --output depth.npz --frames 9 --json")
    assert (status, json.loads(out)) == (0, {"frames": 1, "method": "paper", "files": ["depth.npz"]})
    with np.load("depth.npz") as arrays:
        np.testing.assert_array_equal(arrays["range_m"], [ads6311.Deglarer(calibration, "paper")(frame).range_m])


def test_deglare_runs_the_reference_method(run, frame, calibration):
    calibration.save("unit.cal")
    assert run("deglare frame.npz --calibration unit.cal --method reference --output depth.npz")[0] == 0
    with np.load("depth.npz") as arrays:
        assert np.isfinite(arrays["reflectivity"]).any()
        assert arrays["clear_range_m"].any()


def test_deglare_takes_one_frame_from_a_sensor_unless_told(run, calibration, tmp_path):
    assert run("deglare sim://child --output one.ply")[0] == 0
    assert run("deglare sim://child --output three.npz --frames 3")[0] == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["one.ply", "three.npz"]
    with np.load("three.npz") as arrays:
        assert arrays["sequence"].tolist() == [0, 1, 2]


def test_points_from_a_file_need_only_a_lens(run, frame, tmp_path):
    (tmp_path / "lens.toml").write_text("fx = 120\nfy = 120\ncx = 128\ncy = 96\n")
    assert run("deglare frame.npz --method none --lens lens.toml --output cloud.ply")[0] == 0
    assert (tmp_path / "cloud.ply").stat().st_size > 4000 * 12


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("deglare frame.npz --output a.npz", "--calibration"),
        ("deglare frame.npz --output a.npz --calibration frame.npz", "calibration"),
        ("deglare frame.npz --output a.ply --method none", "--lens"),
        ("deglare frame.npz --output a.npz --method best", "paper"),
        ("deglare frame.npz --output a.npz --frames 0", "--frames"),
        ("deglare frame.npz --output frame.npz --method none", "would replace"),
        ("deglare frame.npz", "--output"),
        ("deglare sim://child?unit=9 --output a.xyz", ".ply"),
        ("deglare sim://child?unit=9 --output missing/a.ply", "no folder"),
        ("deglare sim://moon --output a.npz", "stop-sign"),
        ("demo --output frame.npz", "folder"),
        ("calibrate --spots frame.npz --ladder frame.npz --wall frame.npz --serial A --output a.cal", "frame.npz"),
        ("calibrate --spots s.npz --ladder l.npz --wall frame.npz --serial A --output frame.npz", "would replace"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(run, frame, tmp_path, line, message):
    before = (tmp_path / "frame.npz").read_bytes()
    status, out, err = run(line)
    assert (status, out) == (2, "")
    assert message in err
    assert [path.read_bytes() == before for path in tmp_path.iterdir()] == [True]


def test_a_silent_link_exits_with_3(run, monkeypatch):
    monkeypatch.setattr(VirtualData, "read", lambda self, timeout_s: None)
    status, _, err = run("deglare sim://child --method none --output a.npz")
    assert status == 3
    assert "data link" in err


def test_calibrate_fits_saved_captures(run, captures, calibration, tmp_path):
    captures.save(tmp_path)
    line = "calibrate --spots spots.npz --ladder ladder.npz --wall wall.npz --serial A7 --output unit.cal --json"
    status, out, err = run(line)
    fitted = ads6311.Calibration.load("unit.cal")
    assert (status, json.loads(out)["serial"], fitted.serial) == (0, "A7", "A7")
    assert fitted.dead_time.dead_ns == pytest.approx(calibration.dead_time.dead_ns)
    assert len(err.splitlines()) >= 3


@pytest.mark.parametrize("terminal", [False, True])
def test_a_first_run_says_that_it_is_compiling(frame, tmp_path, terminal):
    command = [sys.executable, "-m", "ads6311", "deglare", "frame.npz", "--method", "none", "--output", "a.png"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "kernels"), "TERM": "xterm"}

    def stderr():
        reader, writer = os.openpty() if terminal else os.pipe()
        with subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=writer) as process:
            os.close(writer)
            text = b""
            with os.fdopen(reader, "rb", 0) as file, contextlib.suppress(OSError):  # a terminal ends with an error
                while chunk := file.read(4096):
                    text += chunk
        assert process.returncode == 0
        return text.decode()

    first, second = stderr(), stderr()
    assert "Compiling" in first
    assert "Compiling" not in second
    assert "De-glaring" in second
    assert ("\x1b[" in second) == terminal
