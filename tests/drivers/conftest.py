import contextlib
import json
from types import SimpleNamespace

import pytest

from ads6311_core.errors import DeviceError
from ads6311_drivers.control.ownership import claim, nodes_of
from ads6311_drivers.device import Device, Openers
from ads6311_drivers.settings.model import Roi, Settings
from ads6311_drivers.spec.mcu_registers import Register
from ads6311_sim import VirtualModule
from ads6311_sim.clock import RealTimeClock

SMALL = Settings(roi=Roi(first_band=15, bands=2, first_segment=7, segments=2))


class Tap:
    """Passes calls on to a link, and logs all but the reads of registers. A call in `faults` fails once."""

    def __init__(self, link, log, faults):
        self.link, self.log, self.faults = link, log, faults

    def __getattr__(self, name):
        if not callable(method := getattr(self.link, name)):
            return method

        def call(*args):
            if not name.startswith("read_"):
                self.log.append((name, *args))
            if fault := self.faults.pop((name, *args), None) or self.faults.pop(name, None):
                raise fault
            return method(*args)

        return call


class Bench:
    """A virtual module, with a log of what the driver does to it."""

    def __init__(self, **module_options):
        self.module, self.log, self.faults, self.devices = VirtualModule(**module_options), [], {}, []
        self.control = Tap(self.module.control, self.log, self.faults)
        self.data = Tap(self.module.data, self.log, self.faults)
        self.reopen = Openers(lambda: self.control, lambda: self.data)

    def open(self, settings=SMALL, **options):
        module = self.module
        options = {"limits": module.limits, **options}
        self.devices.append(device := Device(self.control, self.data, module.clock, module.serial, **options))
        if settings:
            device.configure(settings)
        return device

    def steps(self, since=0):
        """The log in words, as far as it bears on the laser."""
        switches = {
            ("write_mcu", Register.LASER_ENABLE): ("laser off", "laser on"),
            ("write_mcu", Register.SUPPLIES): ("supplies off", "supplies on"),
            ("write_chip", 0x07): ("chip off", "chip on"),
        }
        return [
            switches[call[:2]][call[2]] if call[:2] in switches else call[0]
            for call in self.log[since:]
            if call[:2] in switches or call[0] in ("start", "stop", "close")
        ]

    def after_streaming(self):
        return self.steps(1 + max(index for index, call in enumerate(self.log) if call[0] == "read"))


@pytest.fixture
def make_bench():
    benches = []

    def make(**module_options):
        benches.append(Bench(**module_options))
        return benches[-1]

    yield make
    for bench in benches:
        for device in bench.devices:
            device.close()


@pytest.fixture
def bench(make_bench):
    return make_bench()


def toml(values):
    lines = [f"{name} = {json.dumps(value)}" for name, value in values.items() if value is not None]
    return "\n".join(lines) + "\n"


@pytest.fixture
def wired(tmp_path):
    """A module in real time behind its bridges, a rig file for it, and the writes that reach its MCU."""
    from ads6311_sim.bridges.bench import Bench as Bridges

    module, writes = VirtualModule(clock=RealTimeClock()), []
    write = module.mcu.write
    module.mcu.write = lambda address, value, **how: (writes.append((address, value)), write(address, value, **how))
    with Bridges(module) as bridges:
        tables = {name: getattr(bridges, name).model_dump() for name in ("control", "data", "uart")} | {
            "limits": module.limits,
            "settings": {"frame_rate_hz": 25},
            "settings.roi": SMALL.roi.model_dump(exclude_defaults=True),
            "stream": {"timeout_s": 120},  # the simulator may have kernels to compile
        }
        text = toml({"serial": module.serial, "hardware_version": "4.0.4"})
        (path := tmp_path / "rig.toml").write_text(text + "".join(f"[{n}]\n{toml(t)}" for n, t in tables.items()))
        yield SimpleNamespace(module=module, path=path, writes=writes)
        links = bridges.control, bridges.data, bridges.uart
        names = {name for link in links for name in (*link.paths, *nodes_of(link))}
        with contextlib.suppress(DeviceError):  # a program that was killed has left its lock files
            claim(names).close()
