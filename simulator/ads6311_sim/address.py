"""A simulated module in one line: `sim://SCENE?unit=N&model=kit&mode=M&defect=NAME`."""

import dataclasses
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote

from ads6311_core.errors import InputError
from ads6311_core.files import FilePath
from ads6311_core.model import choices
from ads6311_drivers.settings.lines import LaserLines
from ads6311_drivers.settings.model import Settings
from ads6311_sim.module import TROUBLES, VirtualModule
from ads6311_sim.optics.unit import Unit
from ads6311_sim.scene.world import Subject

SCHEME = "sim://"
_SINGLE, _REPEATED = ("unit", "model", "mode", "lines", "temperature_c"), ("defect", "fault")


class Trouble(NamedTuple):
    """An optical defect or a fault of the links or the MCU, and when it sets in."""

    name: str
    after_s: float = 0.0


@dataclass(frozen=True)
class Address:
    """What an address asks for."""

    scene: FilePath | Subject = "stop-sign"
    unit: int | Unit = 0
    mode: str | None = None
    troubles: tuple[Trouble, ...] = ()
    serial: str | None = None
    """In place of the unit's own."""
    model: str | None = None
    lines: LaserLines | None = None
    temperature_c: float | None = None

    @classmethod
    def of(cls, scene: "FilePath | Subject | Address", unit: int | Unit | None = None) -> "Address":
        """Text is parsed, and anything else is the scene itself. `unit` takes the place of an address's."""
        address = parse(scene) if isinstance(scene, str) else scene if isinstance(scene, Address) else cls(scene)
        return address if unit is None else dataclasses.replace(address, unit=unit)

    def settings(self, base: Settings | None = None) -> Settings:
        """For the driver: `base`, in the address's mode."""
        base = Settings.model_validate(base or {})
        return base if self.mode is None else base.replace(mode=self.mode)

    def build(self, **module_options: Any) -> VirtualModule:
        """A new module with the defects and faults. The options are those of `VirtualModule`."""
        options = {name: getattr(self, name) for name in ("serial", "model", "lines", "temperature_c")}
        module = VirtualModule(self.scene, self.unit, **options | module_options)
        for trouble in self.troubles:
            module.inject(*trouble)
        return module


def parse(address: str) -> Address:
    """`sim://` may be left out. `defect` and `fault` may be repeated, and each takes `NAME` or `NAME@SECONDS`."""
    scene, _, query = address.removeprefix(SCHEME).partition("?")
    options: dict[str, str] = {}
    troubles: list[Trouble] = []
    for name, value in parse_qsl(query, keep_blank_values=True):
        if name in _REPEATED:
            troubles += [_trouble(address, each) for each in value.split(",")]
        elif name not in _SINGLE:
            raise InputError(f"{address} has an unknown option {name!r}. {choices(name, _SINGLE + _REPEATED)}")
        elif name in options:
            raise InputError(f"{address} gives {name} twice. Keep one.")
        else:
            options[name] = value
    unit = options.get("unit", "0")
    if not re.fullmatch("[0-9]{1,19}", unit):
        raise InputError(f"{address} names the unit {unit!r}. Give a whole number from 0 on, as in unit=3.")
    temperature = options.get("temperature_c")
    if temperature is not None and not re.fullmatch(r"[-+]?[0-9]{1,9}(\.[0-9]+)?", temperature.strip()):
        raise InputError(f"{address} has the temperature {temperature!r}. Give a number, as in temperature_c=-10.")
    return Address(
        unquote(scene).removesuffix("/"),
        int(unit),
        options.get("mode"),
        tuple(troubles),
        model=options.get("model"),
        lines=_lines(address, options["lines"]) if "lines" in options else None,
        temperature_c=None if temperature is None else float(temperature),
    )


def _lines(address: str, name: str) -> LaserLines:
    if not name:
        raise InputError(f"{address} names no laser lines. Give a ROI memory file, or lines=level.")
    return LaserLines.level() if name == "level" else LaserLines.load(Path(name).expanduser())


def _trouble(address: str, text: str) -> Trouble:
    name, timed, after_s = text.strip().partition("@")
    if name not in TROUBLES:
        raise InputError(f"{address} names an unknown defect or fault {name!r}. {choices(name, TROUBLES)}")
    if timed and not re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", after_s):
        raise InputError(f"{address} has {name} set in at {after_s!r}. Give seconds, as in {name}@1.5.")
    return Trouble(name, float(after_s or 0))
