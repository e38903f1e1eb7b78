"""A simulated module in real time, behind ports that other processes open as they would a real module's."""

import contextlib
import dataclasses
import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from ads6311.sources.base import Progress
from ads6311_core.atomic import atomic_write, check_target
from ads6311_core.errors import InputError
from ads6311_core.files import MAX_TOML_BYTES, FilePath, open_text
from ads6311_drivers.control.ownership import claim
from ads6311_drivers.settings.model import Roi, Settings

if TYPE_CHECKING:
    from ads6311_sim import VirtualModule

_HEADING = "# Written by `ads6311 sim serve`. The ports last while it runs, and the limits hold for no real laser."


@dataclasses.dataclass(frozen=True)
class Served:
    module: "VirtualModule"
    """For a test to look inside, change the scene or inject faults."""
    rig: Path
    calibration: Path
    control_port: str
    """A USB-ISS, with the MCU on its SPI."""
    chip_port: str | None
    """A second USB-ISS, with the chip on its I2C."""
    uart_port: str
    data_socket: str


@contextlib.contextmanager
def serve(scene: str, rig: FilePath, progress: Progress | None = None) -> Iterator[Served]:
    """Serve `scene`, a name, a file or a `sim://` address, inside the block. Writes `rig` and NAME.sim.cal."""
    if os.name != "posix":
        raise InputError("Serving a module needs pseudo-terminals, which this system lacks. Open a sim:// address.")
    from ads6311.sources.simulated import SimulatedSensor
    from ads6311_sim.address import parse
    from ads6311_sim.bridges.bench import Bench
    from ads6311_sim.clock import RealTimeClock

    asked, rig = parse(scene), Path(rig).absolute()
    settings = asked.settings()
    _check_rig_target(rig)
    with contextlib.ExitStack() as held:
        held.enter_context(claim([str(rig.resolve())]))  # a second server would point the file away from this one
        with SimulatedSensor(dataclasses.replace(asked, troubles=())) as twin:
            calibration, identity = twin.find_calibration(progress), twin.identity
            for mode in ("echo", "histogram", "grey"):  # a kernel that compiled later would look like a stalled chip
                twin.configure(Settings(mode=mode, roi=Roi(bands=1, segments=1)))
                next(iter(twin))
        calibration.save(calibration_path := rig.with_name(f"{rig.stem}.sim.cal"))
        module = asked.build(clock=RealTimeClock())
        bench = held.enter_context(Bench(module))
        tables: dict[str, Mapping[str, object]] = {
            "": {
                "serial": module.serial,
                "hardware_version": identity and identity.hardware_version,
                "calibration": calibration_path.name,
            },
            "control": bench.control.model_dump(include={"kind", "port", "mcu_bus", "chip_port"}),
            "uart": bench.uart.model_dump(),
            "data": bench.data.model_dump(include={"kind", "path"}),
            "limits": module.limits,
            "settings": {"mode": settings.mode},
            "lens": module.lens,
        }
        with atomic_write(rig) as file:
            file.write(_format_toml(tables).encode())
        control = bench.control
        yield Served(module, rig, calibration_path, control.port, control.chip_port, bench.uart.port, bench.data.path)


def _check_rig_target(rig: Path) -> None:
    """A real module's rig file holds limits that were hard to come by."""
    check_target(rig)
    if rig.suffix.lower() != ".toml":
        raise InputError(f"A rig file's name ends in .toml, and {rig.name} does not. Choose another.")
    with contextlib.suppress(InputError), open_text(rig, MAX_TOML_BYTES) as file:
        if re.search(r"""^\s*serial\s*=\s*["']SIM-""", file.read(), re.MULTILINE):
            return
    if rig.exists() and rig.stat().st_size:
        raise InputError(f"{rig} is not a simulated module's rig file, and would be lost. Choose another name.")


def _format_toml(tables: Mapping[str, Mapping[str, object]]) -> str:
    """JSON's strings and numbers are TOML's too."""
    lines = [_HEADING]
    for name, table in tables.items():
        lines += ["", f"[{name}]"] if name else []
        lines += [
            f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in table.items() if value is not None
        ]
    return "\n".join(lines) + "\n"
