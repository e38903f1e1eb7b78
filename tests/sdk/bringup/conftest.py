import pytest

from ads6311_drivers.rig import Rig
from ads6311_drivers.settings.model import Roi, Settings
from ads6311_sim import VirtualModule
from ads6311_sim.bridges.bench import Bench
from ads6311_sim.clock import RealTimeClock


@pytest.fixture
def bench():
    """A real-time module behind pseudo-terminals, and a rig for it with a small ROI."""
    module = VirtualModule("stop-sign", clock=RealTimeClock(), threads=1)
    with Bench(module) as wired:
        wired.rig = Rig(
            serial=module.serial,
            control=wired.control,
            uart=wired.uart,
            data=wired.data,
            limits=module.limits,
            settings=Settings(roi=Roi(first_band=15, bands=2, first_segment=6, segments=4), idle_us=5000),
        )
        yield wired


@pytest.fixture(autouse=True)
def own_locks(tmp_path_factory, monkeypatch):
    """Pseudo-terminals' numbers are reused, so another run of the tests may hold the lock on one of ours."""
    monkeypatch.setattr("ads6311_drivers.control.ownership.LOCK_FOLDER", tmp_path_factory.getbasetemp())
