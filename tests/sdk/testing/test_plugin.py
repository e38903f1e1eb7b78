"""The plugin as a product's suite meets it. A run of pytest takes seconds to start, so each holds many tests."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

PROJECT = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
HEAD = """
import pytest, ads6311
from ads6311.testing import Region, assert_no_ghost, assert_seen
pytestmark = pytest.mark.ads6311_settings(roi=ads6311.Roi(first_band=17, bands=2), exposure=300)

@pytest.mark.ads6311_hardware
def test_hardware(sensor):
    assert not isinstance(sensor, ads6311.SimulatedSensor)

@pytest.mark.ads6311_simulator
def test_simulator(sensor):
    assert isinstance(sensor, ads6311.SimulatedSensor)

@pytest.mark.ads6311_scene("child")
@pytest.mark.ads6311_settings(exposure=200)
def test_scene(sensor, truth):
    depth = next(sensor.depth())
    assert (depth.frame.settings.exposure, depth.frame.settings.roi.bands) == (200, 2)
    assert_seen(depth, "stop sign", truth, min_share=0, min_pixels=50)
    assert truth(depth).mask("child").any()

@pytest.mark.ads6311_scene("child?defect=dead-rows")
@pytest.mark.ads6311_settings(roi=ads6311.Roi(first_band=16, bands=2))
def test_defect(sensor):
    assert (~next(iter(sensor)).windows[96:108].any((1, 2, 3))).sum() == 3

def test_scheduled(sensor, inject_fault):
    sensor.configure(sensor.settings.replace(frame_rate_hz=20))
    inject_fault("weak-laser", after_s=0.07)
    frames = iter(sensor)
    counts = [next(frames).windows.sum() for _ in range(4)]
    assert counts[3] < 0.8 * counts[0]
    inject_fault("overheat", temperature_c=150)
    with pytest.raises(ads6311.DeviceError):
        [next(frames) for _ in range(100)]
"""
ON_THE_SIMULATOR = """
from ads6311_sim import SCENES
kept = []

@pytest.mark.ads6311_scene(SCENES["child"], unit=4)
def test_python_scene(sensor):
    assert (sensor.serial, sensor.module.scene) == ("SIM-0004", SCENES["child"])

@pytest.mark.ads6311_scene("own.toml")
def test_file_beside_the_test(sensor):
    assert sensor.truth().names == ("crate",)

def test_default_scene(truth):
    assert "worker" in truth().names

@pytest.mark.ads6311_scene("child")
@pytest.mark.parametrize("name", ["a/b", "a:b"])
def test_ghost(sensor, truth, name, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    kept.append((sensor, stream := sensor.depth(method="none")))
    assert_no_ghost(next(stream), truth=truth)

def test_failures_left_the_laser_off():
    assert [sensor.module.laser_gate_open for sensor, _ in kept] == [False, False]

def test_unknown_fault(inject_fault):
    with pytest.raises(ads6311.InputError, match="smudge.*stall"):
        inject_fault("smuge")

@pytest.mark.ads6311_scene("chlid")
def test_misspelt(sensor):
    pass

@pytest.mark.ads6311_settings(ads6311.Settings())
def test_miswritten(sensor):
    pass
"""
ON_THE_BENCH = """
@pytest.mark.ads6311_scene("stop-sign")
def test_another_scene(sensor):
    assert False

@pytest.mark.parametrize("turn", range(3))
def test_turns(sensor, turn):
    assert next(iter(sensor)).serial == "SIM-0000"
"""
CRATE = """
[[objects]]
name = "crate"
kind = "box"
position_m = [3, 0]
size_m = [1, 1, 1]
"""


@pytest.fixture
def run(pytester, monkeypatch):
    """Runs pytest with the plugin found as in an install: by the project's entry point, under its own name."""
    ((name, module),) = PROJECT["entry-points"]["pytest11"].items()
    record = pytester.mkdir("entry-0.dist-info")
    (record / "METADATA").write_text("Name: entry\nVersion: 0\n")
    (record / "entry_points.txt").write_text(f"[pytest11]\n{name} = {module}\n")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    return lambda *options: pytester.runpytest_subprocess("-p", name, "--strict-markers", "-v", *options, timeout=600)


def test_a_suite_that_does_not_use_it_imports_next_to_nothing_and_keeps_its_own_fixtures(pytester, run):
    pytester.makepyfile("""
        import sys, pytest

        @pytest.fixture
        def sensor():
            return "a thermometer"

        def test_own(sensor):
            assert sensor == "a thermometer"
            assert "ads6311.testing.plugin" in sys.modules
            assert not {"numpy", "numba", "pydantic", "filelock", "ads6311_sim"} & set(sys.modules)
    """)
    run().assert_outcomes(passed=1)
    assert not (pytester.path / "ads6311-failures").exists()


def test_a_bad_rig_file_stops_the_run_before_any_test(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    result = pytester.runpytest_inprocess("-p", "ads6311.testing.plugin", "--ads6311-rig", "missing.toml")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*--ads6311-rig*missing.toml*"])


def test_a_suite_on_the_simulator(pytester, run, calibration):
    pytester.makepyfile(**{"suite/test_product": HEAD + ON_THE_SIMULATOR})
    (pytester.path / "suite/own.toml").write_text(CRATE)
    result = run("--ads6311-scene", "cones-and-vest", "--junitxml", "report.xml")
    result.assert_outcomes(passed=9, skipped=1, failed=2, errors=2)
    result.stdout.fnmatch_lines(["The marker has the wrong arguments*exposure=200*"])
    result.stdout.fnmatch_lines(["*test_hardware SKIPPED*", "There is no*'chlid'*child*", "E *Found a ghost*"])
    pictures = list(pytester.path.glob("ads6311-failures/*test_ghost*.png"))
    assert len(pictures) == 2
    for picture in pictures:
        assert f"Picture: {picture}" in result.stdout.str()
        assert f'value="{picture}"' in (pytester.path / "report.xml").read_text()


def test_the_same_suite_on_a_twin(pytester, run, calibration):
    calibration.model_copy(update={"serial": "A1234"}).save(pytester.path / "unit.cal")
    pytester.makepyfile(HEAD + "def test_serial(sensor):\n    assert sensor.serial == 'A1234'")
    run("--ads6311-twin", "unit.cal").assert_outcomes(passed=5, skipped=1)


@pytest.mark.skipif(sys.platform == "win32", reason="`sim serve` needs pseudo-terminals")
def test_the_same_suite_on_a_bench_that_two_workers_share(pytester, run, calibration):
    pytester.makepyfile(HEAD + ON_THE_BENCH)
    serve = [sys.executable, "-m", "ads6311", "sim", "serve", "child", "--rig", "rig.toml"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE) as server:
        try:
            assert "control_port" in json.loads(server.stdout.readline())
            result = run("--ads6311-rig", "rig.toml", "--ads6311-scene", "child", "-p", "xdist", "-n", "2")
        finally:
            server.terminate()
    result.assert_outcomes(passed=5, skipped=4)
    result.stdout.fnmatch_lines(["*PASSED*test_hardware*"])
