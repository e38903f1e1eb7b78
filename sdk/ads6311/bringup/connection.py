"""Opens a module for bring-up, unpowered, with its traffic logged if asked; or a transcript in its place."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import ads6311
from ads6311_drivers.clock import Clock, SystemClock
from ads6311_drivers.device import Device, Openers
from ads6311_drivers.errors import InputError
from ads6311_drivers.files import FilePath
from ads6311_drivers.links import DataLink
from ads6311_drivers.links.config import DataConfig
from ads6311_drivers.links.registry import AnyData
from ads6311_drivers.replay import Replay
from ads6311_drivers.rig import Rig
from ads6311_drivers.settings import Settings
from ads6311_drivers.transcript import LoggedControl, LoggedData, Transcript


def resolve(source: Rig | FilePath) -> Rig | str:
    """A rig, or a simulator's address."""
    if isinstance(source, Rig) or (isinstance(source, str) and source.startswith("sim://")):
        return source
    if Path(source).suffix.lower() != ".toml":
        raise InputError(
            f"{source} is no module. Give a rig file that ends in .toml, or an address such as sim://child."
        )
    return Rig.load(source)


@contextlib.contextmanager
def connect(source: Rig | FilePath, *, transcript: FilePath | None = None, data: bool = False) -> Iterator[Device]:
    """The device of a rig or a `sim://` address, with its laser gate closed and nothing powered yet.

    `transcript` names a new file for its bus traffic. With `data` that also gets the first 200 MB of the stream.
    """
    target = resolve(source)
    with contextlib.ExitStack() as held:

        def start_log(options: dict[str, Any]) -> Transcript | None:
            header = {"ads6311": ads6311.__version__, **options}
            return held.enter_context(Transcript(transcript, header, with_data=data)) if transcript else None

        yield held.enter_context(
            _open_rig(target, start_log) if isinstance(target, Rig) else _open_simulated(target, start_log)
        )


@contextlib.contextmanager
def replay(transcript: FilePath) -> Iterator[Device]:
    """A device that answers as the logged module did. Raises ReplayError unless the block writes what was logged."""
    link = Replay(transcript)
    options = link.header
    device = Device(
        None if options.get("listen_only") else link,
        link.data,
        link,
        options.get("serial"),
        limits=options.get("limits"),
        settings=Settings.model_validate(options.get("settings", {})),
        uart=link.uart if options.get("uart") else None,
        reopen=Openers(lambda: link, lambda: link.data),
        chip_read_back=options.get("chip_read_back", "all"),
    )
    with device:
        yield device
    link.finish()


class _LoggedDataConfig(DataConfig):
    kind: str = "logged"
    inner: AnyData
    log: Callable[[DataLink], DataLink]

    @property
    def identity(self) -> str:
        return self.inner.identity

    @property
    def paths(self) -> tuple[str, ...]:
        return self.inner.paths

    def open(self, clock: Clock) -> DataLink:
        return self.log(self.inner.open(clock))


def _open_rig(rig: Rig, start_log: Callable[[dict[str, Any]], Transcript | None]) -> Device:
    kept = {"serial", "limits", "settings", "listen_only", "chip_read_back"}
    if not (log := start_log(rig.model_dump(include=kept, exclude_defaults=True) | {"uart": bool(rig.uart)})):
        return rig.open_device()
    clock = SystemClock()
    rig = rig.replace(data=_LoggedDataConfig(inner=rig.data, log=lambda link: LoggedData(link, log, clock)))
    return rig.open_device(tap=lambda link: LoggedControl(link, log, clock), clock=clock)


def _open_simulated(address: str, start_log: Callable[[dict[str, Any]], Transcript | None]) -> Device:
    from ads6311_sim.address import parse

    asked = parse(address)
    mode = {"mode": asked.mode} if asked.mode else {}
    settings, module = Settings.model_validate(mode), asked.build()
    log = start_log({"serial": module.serial, "limits": module.limits, "settings": mode, "uart": True})
    control = LoggedControl(module.control, log, module.clock) if log else module.control
    data = LoggedData(module.data, log, module.clock) if log else module.data
    return Device(
        control,
        data,
        module.clock,
        module.serial,
        limits=module.limits,
        settings=settings,
        uart=module.uart,
        reopen=Openers(lambda: control, lambda: data, lambda: module.uart),
    )
