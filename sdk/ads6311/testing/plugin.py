"""The pytest plugin: options, markers and fixtures.

Every pytest run on the machine loads it, so it imports the SDK only when a test asks for a sensor.
"""

from __future__ import annotations

import contextlib
import hashlib
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

import ads6311

if TYPE_CHECKING:
    from ads6311.sources.sensor import Sensor
    from ads6311.testing.stage import Stage
    from ads6311_sim import Truth

MARKERS = (
    "ads6311_scene(scene, unit=None): what the sensor looks at: a built-in name, a file, an address or a Scene",
    "ads6311_settings(**changes): changes to the sensor's settings, such as exposure=200",
    "ads6311_hardware: skip unless --ads6311-rig is given",
    "ads6311_simulator: skip if --ads6311-rig is given",
)
NEEDS_HARDWARE = "needs a module: give its rig file with --ads6311-rig"
NEEDS_SIMULATOR = "needs the simulator, and --ads6311-rig was given"
LONGEST_NAME = 120  # letters of a test's id in its picture's name, which leaves room within any file system's limit


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("ads6311", "ADS6311 LiDAR").addoption
    add("--ads6311-rig", metavar="FILE", help="The `sensor` fixture opens this rig's module, not the simulator.")
    add("--ads6311-twin", metavar="FILE", help="Simulate the unit of this calibration file. A rig takes precedence.")
    add(
        "--ads6311-scene",
        metavar="SCENE",
        help="The scene of tests that name none. With a rig it is what stands on the bench: tests of others skip.",
    )
    add(
        "--ads6311-pictures",
        metavar="DIR",
        default="ads6311-failures",
        help="Where failed assertions leave their pictures (default: %(default)s).",
    )


def pytest_configure(config: pytest.Config) -> None:
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)
    if rig := _path(config, "ads6311_rig"):
        from ads6311_drivers.rig import Rig

        try:
            Rig.load(rig)
        except ads6311.Error as error:
            raise pytest.UsageError(f"--ads6311-rig: {error}") from error


def pytest_report_header(config: pytest.Config) -> list[str]:
    rig = _path(config, "ads6311_rig")
    return [f"ads6311: the sensor is the module of {rig}"] if rig else []


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    on_bench = _path(config, "ads6311_rig") is not None
    marker, reason = ("ads6311_simulator", NEEDS_SIMULATOR) if on_bench else ("ads6311_hardware", NEEDS_HARDWARE)
    for item in items:
        if item.get_closest_marker(marker):
            item.add_marker(pytest.mark.skip(reason=reason))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> None:
    """Save a failed assertion's picture, and name it in the report that pytest is about to make."""
    if not (call.excinfo and call.excinfo.type.__module__ == "ads6311.testing.assertions"):
        return
    from ads6311.testing.assertions import DepthAssertionError

    error, folder = call.excinfo.value, _path(item.config, "ads6311_pictures") or item.config.invocation_params.dir
    assert isinstance(error, DepthAssertionError)
    name = re.sub(r"[^\w.]+", "-", item.nodeid, flags=re.ASCII)[-LONGEST_NAME:].strip("-.")
    path = folder / f"{name}-{hashlib.sha256(item.nodeid.encode()).hexdigest()[:6]}.png"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        error.save_picture(path)
    except (OSError, ads6311.InputError) as trouble:
        error.add_note(f"No picture was saved; see --ads6311-pictures. {trouble}")
    else:
        error.add_note(f"Picture: {path}")
        item.user_properties.append(("ads6311_picture", str(path)))


@pytest.fixture
def _ads6311_stage(request: pytest.FixtureRequest) -> Stage:
    from ads6311.testing.stage import Stage

    config, test = request.config, request.node
    option, marker = config.getoption("ads6311_scene"), test.get_closest_marker("ads6311_scene")
    with _explained():
        given = Stage.read(config.invocation_params.dir, option) if option else Stage()
        stage = _apply(marker, Stage.read, test.path.parent) if marker else given
        if _path(config, "ads6311_rig"):
            if stage.address.troubles:
                pytest.skip(NEEDS_SIMULATOR)
            if option and stage.address.scene != given.address.scene:
                given.check_scene()  # a misspelt option must not skip every test
                pytest.skip(f"needs another scene than the {option} that is on the bench")
        for marker in reversed(list(test.iter_markers("ads6311_settings"))):
            stage = _apply(marker, stage.with_settings)
    return stage


@pytest.fixture
def sensor(
    _ads6311_stage: Stage, pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Sensor]:
    """An open ADS6311: a new simulated one, or the bench's with --ads6311-rig. It is closed, laser off, afterwards."""
    with contextlib.ExitStack() as held:
        rig, twin = _path(pytestconfig, "ads6311_rig"), _path(pytestconfig, "ads6311_twin")
        if rig and hasattr(pytestconfig, "workerinput"):
            from filelock import FileLock

            # There is one module, so pytest-xdist's workers take turns. Their temporary folders share a parent.
            held.enter_context(FileLock(tmp_path_factory.getbasetemp().parent / "ads6311-rig.lock"))
        with _explained():
            opened = _ads6311_stage.open_rig(rig) if rig else _ads6311_stage.simulate(twin)
        yield held.enter_context(opened)


@pytest.fixture
def truth(_ads6311_stage: Stage, sensor: Sensor) -> Callable[..., Truth]:
    """`truth(depth)` is what the ADS6311's pixels really saw. On a bench, the scene must describe what stands there."""
    return _ads6311_stage.truth_for(sensor)


@pytest.fixture
def inject_fault(request: pytest.FixtureRequest) -> Callable[..., None]:
    """`inject_fault(name, after_s=0)` gives the simulated ADS6311 an optical defect, or a link or MCU fault."""
    if _path(request.config, "ads6311_rig"):
        pytest.skip(NEEDS_SIMULATOR)
    sensor: ads6311.SimulatedSensor = request.getfixturevalue("sensor")
    return sensor.module.inject


def _apply(marker: pytest.Mark, call: Callable[..., Stage], *first: object) -> Stage:
    try:
        return call(*first, *marker.args, **marker.kwargs)
    except TypeError as error:
        usage = next(each for each in MARKERS if each.startswith(marker.name))
        raise ads6311.InputError(f"The marker has the wrong arguments. Write it as {usage}.") from error


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    """Our errors name their cause, which a traceback would bury."""
    try:
        yield
    except ads6311.Error as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


def _path(config: pytest.Config, option: str) -> Path | None:
    """From where pytest was started, as a test may have changed the working folder."""
    given = config.getoption(option)
    return None if given is None else config.invocation_params.dir / Path(given).expanduser()
