import subprocess

import numba
import pytest

from ads6311.dsp.tables import optics_of, timing_of
from ads6311.sources import precompile
from ads6311_drivers.settings.model import Settings


@pytest.fixture
def started(mocker):
    mocker.patch.object(precompile, "core_count", return_value=2)
    return mocker.spy(subprocess, "Popen")


def test_the_second_process_has_finished_when_the_block_has(calibration, started):
    with precompile.compiling_meanwhile():
        pass
    assert started.spy_return.returncode == 0


def test_it_compiles_for_the_types_of_a_real_calibration(calibration):
    stand_in = precompile._stand_in(Settings().sampling)
    for tables in (timing_of, optics_of):
        assert numba.typeof(tables(stand_in)) == numba.typeof(tables(calibration))


def test_an_interrupt_ends_the_second_process(started):
    with pytest.raises(KeyboardInterrupt), precompile.compiling_meanwhile():
        raise KeyboardInterrupt
    assert started.spy_return.returncode not in (None, 0)


def test_the_block_runs_where_no_process_can_be_started(mocker):
    mocker.patch.object(precompile, "core_count", return_value=2)
    refused, work = mocker.patch("subprocess.Popen", side_effect=PermissionError), mocker.Mock()
    with precompile.compiling_meanwhile():
        work()
    assert refused.call_count == work.call_count == 1


def test_a_frozen_application_is_not_started_again(started, mocker):
    mocker.patch("sys.frozen", True, create=True)
    with precompile.compiling_meanwhile():
        started.assert_not_called()
