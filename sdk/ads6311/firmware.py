"""The firmware tools, on any module that a rig file or a `sim://` address names. docs/firmware.md describes them."""

import contextlib
import logging
import secrets
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from ads6311.bringup.connection import resolve
from ads6311_core.atomic import atomic_write, check_target
from ads6311_core.errors import DeviceError, InputError
from ads6311_core.files import FilePath
from ads6311_drivers.clock import SystemClock
from ads6311_drivers.control.ownership import Claims
from ads6311_drivers.links.config import ControlConfig, SerialUartConfig, ShellConfig
from ads6311_drivers.links.registry import open_control
from ads6311_drivers.rig import Rig
from ads6311_drivers.spec import mcu_registers
from ads6311_firmware import Backup, Image, Module, Plan, Status
from ads6311_firmware.session import Progress

if TYPE_CHECKING:
    from ads6311_sim import VirtualModule

__all__ = ["Backup", "Image", "Module", "Plan", "Status", "connect", "restore_backup", "save_backup"]

logger = logging.getLogger(__name__)


@contextlib.contextmanager
def connect(source: "Rig | FilePath | VirtualModule", *, uart: bool = False) -> Iterator[Module]:
    """Claim the module and open its control link, or with `uart` its UART. Nothing is sent to it yet."""
    target = resolve(source) if isinstance(source, Rig | str) or hasattr(source, "__fspath__") else source
    if not isinstance(target, Rig):
        yield _simulated(target, uart)
        return
    config, clock = _link(target, uart), SystemClock()
    with (
        contextlib.closing(Claims(filter(None, (target.control, target.uart)))) as claims,
        contextlib.closing(claims.open(config, lambda: open_control(config, clock))) as link,
    ):
        yield Module(link, clock, target.serial, target.hardware_version)


def save_backup(module: Module, path: FilePath, progress: Progress | None = None) -> Backup:
    """Copy the data flash to a file. One with other contents is never replaced, as it may be the last good copy."""
    check_target(path)
    earlier, taken = None, InputError(f"{path} holds something else, which would be lost. Give a new name.")
    with contextlib.suppress(OSError):
        if Path(path).is_file() and Path(path).stat().st_size:
            try:
                earlier = Backup.load(path)
            except InputError as error:
                raise taken from error
    backup = module.backup(progress)
    if earlier not in (None, backup):
        raise taken
    _save(backup, path)
    return backup


def restore_backup(
    module: Module, path: FilePath, keep_in: FilePath | None = None, progress: Progress | None = None
) -> Path:
    """Write a backup to the data flash. Gives the new file, beside it or in `keep_in`, with what was there before."""
    backup, path = Backup.load(path), Path(path)
    name = f"{path.stem:.100}.before-{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(4)}{path.suffix:.20}"
    check_target(kept := Path(keep_in or path.parent) / name)
    try:
        module.restore(backup, lambda present: _save(present, kept), progress)
    except (DeviceError, KeyboardInterrupt) as error:
        if not kept.exists():  # so nothing was written
            raise
        advice = f"The earlier contents are in {kept}. Run the same command again."
        if isinstance(error, DeviceError):
            raise type(error)(f"{error} {advice}") from error
        logger.warning("Interrupted, with the data flash half written. %s", advice)
        raise
    return kept


def _save(backup: Backup, path: FilePath) -> None:
    with atomic_write(path) as file:
        file.write(backup.to_bytes())


def _link(rig: Rig, uart: bool) -> ControlConfig:
    if rig.listen_only or rig.control is None:
        raise InputError("Other software runs a listen-only rig's module. Stop that, and use a rig with [control].")
    if not uart or isinstance(rig.control, ShellConfig):
        return rig.control
    if not isinstance(rig.uart, SerialUartConfig):
        raise InputError("The rig names no serial port for the MCU's UART. Add a [uart] table with its port.")
    return ShellConfig(port=rig.uart.port)


def _simulated(source: "str | VirtualModule", uart: bool) -> Module:
    from ads6311_sim.address import parse

    module = parse(source).build() if isinstance(source, str) else source
    unit = module.clock, module.serial, mcu_registers.version(module.mcu.board.hardware_version)
    return Module.on_uart(module.uart, *unit) if uart else Module(module.control, *unit)
