"""For the tests and the examples alike."""

import pytest

CALIBRATES = "tests/test_examples.py"
BELOW_THE_SDK = ("tests/core/", "tests/drivers/", "tests/simulator/", "tests/firmware_tools/")
SLOW = ("test_station.py", "test_cli.py", "test_batch.py", "test_plugin.py", "test_baselines.py", "test_browser.py")


def pytest_collection_modifyitems(items):
    """Order the files so that neither worker idles.

    The first calibrates, and has the DSP compiled meanwhile. The other worker is kept busy with files that need
    neither. The slow files come next, so that the run ends on short ones.
    """

    def file_of(item):
        return item.nodeid.partition("::")[0]

    calibrated = {file_of(item) for item in items if "calibration" in item.fixturenames}

    def turn(item):
        file = file_of(item)
        return file != CALIBRATES, file in calibrated or not file.startswith(BELOW_THE_SDK), not file.endswith(SLOW)

    items.sort(key=turn)


@pytest.fixture(scope="session", autouse=True)
def cache_folder(pytestconfig, tmp_path_factory):
    """Keeps every test, and every process that a test starts, out of the user's own cache, captures and store.

    pytest-xdist's workers share the cache, so that only one of them calibrates.
    """
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if hasattr(pytestconfig, "workerinput") else own) / "cache"
    folder.mkdir(exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ADS6311_CACHE", str(folder))
        patch.setenv("ADS6311_CAPTURES", str(own / "captures"))
        if not pytestconfig.getoption("ads6311_rig"):  # a real module's calibration may be in the user's store
            patch.setenv("ADS6311_STORE", str(own / "store.sqlite"))
        yield folder
