"""The rig file: which module is on the bench, how it is wired, and its maker's laser limits."""

import os
import re
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, StrictFloat, TypeAdapter, ValidationError, field_validator, model_validator

from ads6311_core.errors import InputError, LimitError, SettingsError
from ads6311_core.files import read_toml
from ads6311_core.model import SettingsModel, choices, explain
from ads6311_drivers.clock import Clock, SystemClock
from ads6311_drivers.control.chip import ReadBack
from ads6311_drivers.control.ownership import Claims, Link, nodes_of
from ads6311_drivers.device import Device, Openers
from ads6311_drivers.links import Tap
from ads6311_drivers.links.config import LinkConfig
from ads6311_drivers.links.registry import AnyControl, AnyData, AnyUart, open_control, open_data, open_uart
from ads6311_drivers.settings.limits import Limits
from ads6311_drivers.settings.model import Settings
from ads6311_drivers.spec import mcu_registers
from ads6311_drivers.streaming import Streaming
from ads6311_drivers.vendor.script import load_settings

__all__ = ["Limits", "Mount", "Rig"]

Config = TypeVar("Config", bound=LinkConfig)
Metres = Annotated[StrictFloat, Field(ge=-1e4, le=1e4)]
Degrees = Annotated[StrictFloat, Field(ge=-360, le=360)]


class Mount(SettingsModel):
    """Where the sensor sits in the product's axes: x forward, y left, z up.

    It is turned about those fixed axes, first by roll, then pitch, then yaw, as in URDF. Positive pitch looks down.
    """

    x_m: Metres = 0.0
    y_m: Metres = 0.0
    z_m: Metres = 0.0
    roll_deg: Degrees = 0.0
    pitch_deg: Degrees = 0.0
    yaw_deg: Degrees = 0.0

    @property
    def pose(self) -> NDArray[np.float64]:
        """[4, 4]: from the sensor's axes to the product's."""
        from scipy.spatial.transform import Rotation

        pose = np.eye(4)
        pose[:3, :3] = Rotation.from_euler(
            "xyz", [self.roll_deg, self.pitch_deg, self.yaw_deg], degrees=True
        ).as_matrix()
        pose[:3, 3] = self.x_m, self.y_m, self.z_m
        return pose


class Rig(SettingsModel):
    """docs/rig.md describes each entry."""

    serial: str = Field(min_length=1, max_length=200)
    hardware_version: str | None = None
    listen_only: bool = False
    control: AnyControl | None = None
    uart: AnyUart | None = None
    data: AnyData
    limits: Limits | None = None
    settings: Settings = Settings()
    """From a file with a `script`, that script's, changed by the file's `[settings]`."""
    script: Path | None = None
    calibration: Path | None = None
    lens: Path | dict[str, Any] | None = None
    mount: Mount | None = None
    stream: Streaming = Streaming()
    chip_read_back: ReadBack = "all"

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Raises InputError, naming every mistake in the file. Its relative paths start from its own folder."""
        tables, folder = read_toml(path, "rig file", _SYNTAX), Path(path).absolute().parent
        values: dict[str, Any] = {}
        mistakes = [_misplaced(name) for name in tables if name not in cls.model_fields]
        for name, field in cls.model_fields.items():
            try:
                if name in tables and not (name == "settings" and "script" in tables):
                    values[name] = _anchored(cls._entry(name, tables[name]), folder)
                elif field.is_required():
                    mistakes.append(f"It has no {name}. Add {_EXAMPLES[name]}.")
            except InputError as error:
                mistakes.append(f"[{name}] {error}" if isinstance(tables[name], dict) else str(error))
        try:
            if "script" in values:
                values["settings"] = _scripted(values["script"], tables.get("settings", {}))
            if not mistakes:
                return cls(**values)
        except LimitError as error:
            raise LimitError(f"{path}: {' '.join([*mistakes, str(error)])}") from error
        except InputError as error:
            mistakes.append(str(error))
        raise InputError(f"{path}:" + "".join(("\n  " if len(mistakes) > 1 else " ") + each for each in mistakes))

    def open_device(self, *, tap: Tap | None = None, clock: Clock | None = None) -> Device:
        """Claim the module, open its control link and close the laser gate. Nothing is powered or configured yet.

        The data link is opened when it is first needed. `tap` wraps each link, each time that it is opened.
        """
        clock, tap = clock or SystemClock(), tap or Tap()
        # Even a read would disturb the other software's exchanges, and keep its heartbeat alive.
        config = None if self.listen_only else self.control
        replayed = self.data.paths and Path(self.data.paths[0]).is_file()
        claims = Claims(link for link in (config, self.uart, None if replayed else self.data) if link)

        def opener(link: Config, open_link: Callable[[Config, Clock], Link]) -> Callable[[], Link]:
            plain = partial(open_link, link, clock)
            return plain if replayed and link is self.data else partial(claims.open, link, plain)

        openers = Openers(
            control=opener(config, lambda *how: tap.control(open_control(*how))) if config else None,
            data=opener(self.data, lambda *how: tap.data(open_data(*how))),
            uart=opener(self.uart, open_uart) if self.uart else None,
        )
        with ExitStack() as held:
            held.callback(claims.close)
            with ExitStack() as on_failure:
                if control := openers.control() if openers.control else None:
                    on_failure.callback(control.close)
                uart = openers.uart() if openers.uart else None
                on_failure.pop_all()
            return Device(
                control,
                None,
                clock,
                self.serial,
                limits=self.limits,
                settings=self.settings,
                uart=uart,
                reopen=openers,
                streaming=self.stream.replace(queue_frames=0) if replayed else self.stream,
                hardware_version=self.hardware_version,
                chip_read_back=self.chip_read_back,
                held=held.pop_all(),
            )

    @classmethod
    def _entry(cls, name: str, value: Any) -> Any:
        """One entry by itself, so that a mistake in it does not hide those in the others."""
        field = cls.model_fields[name]
        if name == "hardware_version":
            return cls._plain_version(value)
        if name in ("script", "calibration", "lens") and not (name == "lens" and isinstance(value, dict)):
            if not isinstance(value, str) or not value.strip() or "\0" in value:
                raise SettingsError(f"{name}={value!r} is no file name. Give one in quotes.")
            return Path(value)
        try:
            kind: Any = Annotated[field.annotation, field]
            return TypeAdapter(kind).validate_python(value)
        except ValidationError as error:
            raise SettingsError(explain(error, cls, name)) from error

    @field_validator("hardware_version", mode="before")
    @classmethod
    def _plain_version(cls, version: Any) -> str | None:
        if type(version) is int and 0x1000 <= version <= 0xFFFF:
            return mcu_registers.version(version)
        if isinstance(version, str) and re.fullmatch(r"[vV]?[0-9]{1,2}\.[0-9]{1,2}\.[0-9]{1,3}", version.strip()):
            return version.strip().lstrip("vV")
        if version is not None:
            raise SettingsError(f'hardware_version={version!r} cannot be used. Write it as "4.0.4", or as 0x4004.')
        return None

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if not self.listen_only and self.control is None:
            raise SettingsError(
                "It has no [control] link. Add one, or set listen_only = true if other software runs the module."
            )
        if self.listen_only and "settings" not in self.model_fields_set:
            raise SettingsError(
                "A listen-only rig must say how the other software set the chip up. "
                'Name its register script, as in script = "base.txt", or give [settings].'
            )
        if self.control and self.uart and not self.listen_only and nodes_of(self.control) & nodes_of(self.uart):
            raise SettingsError("[control] and [uart] name the same port. Give each its own, or leave [uart] out.")
        if self.limits:
            self.limits.check(self.settings)
        return self


_SYNTAX = "A rig file is TOML in UTF-8, with text in quotes (single ones around backslashes)."
_EXAMPLES = {
    "serial": 'one above the first table, as in serial = "A1234"',
    "data": "a [data] table with the link's kind",
}


def _misplaced(name: str) -> str:
    for table, model in (("limits", Limits), ("settings", Settings), ("mount", Mount), ("stream", Streaming)):
        if name in model.model_fields:
            return f"{name} belongs under [{table}]. Move it there."
    return f"A rig has no {name!r}. {choices(name, Rig.model_fields)}"


def _anchored(value: Any, folder: Path) -> Any:
    if isinstance(value, LinkConfig):
        return value.relative_to(folder)
    return folder / os.path.expanduser(value) if isinstance(value, Path) else value  # noqa: PTH111


def _scripted(script: Path, changes: Any) -> Settings:
    if not isinstance(changes, dict):
        raise SettingsError(f"settings={changes!r} cannot be used. Give a [settings] table.")
    return load_settings(script, Settings(guesses=changes.get("guesses", {})).guesses).replace(**changes)
