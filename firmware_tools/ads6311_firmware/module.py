"""A module's MCU as the firmware tools see it. Each job checks, acts and then verifies."""

import contextlib
import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Self

from ads6311_core.errors import DeviceError, InputError
from ads6311_drivers.clock import Clock
from ads6311_drivers.links import ControlLink, UnpluggedError
from ads6311_drivers.links.control import Control
from ads6311_drivers.links.mcu_bus import BulkMcu
from ads6311_drivers.links.uart import ShellMcu, Terminal
from ads6311_drivers.spec import bootloader as boot
from ads6311_drivers.spec import mcu_registers as mcu
from ads6311_firmware.backup import Backup
from ads6311_firmware.bus_loader import BusLoader
from ads6311_firmware.data_flash import DataFlash
from ads6311_firmware.image import Image
from ads6311_firmware.session import Progress, Session, Setback, Status
from ads6311_firmware.uart_loader import UartLoader

ATTEMPTS = 3  # of a whole update
ENTER_S = 0.2  # the application takes about 100 ms to store the flag and reset
CHUNK_STEP_BYTES = 16  # so that no chunk ends inside a word of the MCU's flash
_UNFINISHED = "The update is not finished: run the same command again."

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    """An update that has passed every check."""

    image: Image
    found: Status
    allowed: dict[str, str]
    """The risks that it takes, by name."""


class Module:
    """The caller owns the link. `serial` and `hardware_version` are what the rig file says of the unit."""

    def __init__(self, link: ControlLink, clock: Clock, serial: str, hardware_version: str | None = None) -> None:
        self.serial, self._hardware_version = serial, hardware_version
        self._session = session = Session(link, clock)
        self._mcu = link.mcu if isinstance(link, Control) else None
        self._loader = UartLoader(session, self._mcu.uart) if isinstance(self._mcu, ShellMcu) else BusLoader(session)

    @classmethod
    def on_uart(cls, uart: Terminal, clock: Clock, serial: str, hardware_version: str | None = None) -> Self:
        return cls(Control(ShellMcu(uart, clock), None), clock, serial, hardware_version)

    def info(self) -> Status:
        """What it runs. Nothing is written."""
        return self._session.wait("answer", self._loader.look)

    def plan(self, image: Image, allow: Iterable[str] = ()) -> Plan:
        """Raises InputError, naming each risk that `allow` does not. Nothing is written."""
        return self._plan(image, self.info(), frozenset(allow))

    def update(
        self,
        image: Image,
        allow: Iterable[str] = (),
        *,
        chunk_bytes: int | None = None,
        progress: Progress | None = None,
    ) -> Status:
        """Load the image and see it run, with the laser off. If it is cut short, another call finishes the job."""
        largest = self._loader.largest_chunk_bytes
        if chunk_bytes is not None and chunk_bytes not in range(CHUNK_STEP_BYTES, largest + 1, CHUNK_STEP_BYTES):
            raise InputError(f"A chunk cannot have {chunk_bytes} bytes. Use a multiple of 16, up to {largest}.")
        allow, report = frozenset(allow), progress or _quietly
        self.plan(image, allow)
        try:
            status = self._persist(lambda: self._install(image, allow, chunk_bytes or largest, report))
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt):
                _log.warning("Interrupted. %s", _UNFINISHED)
            with contextlib.suppress(DeviceError):  # any reset on the way has opened the gate
                if (left := self._loader.look()) and left.running == "application":
                    self._session.laser_off()
            raise
        if status.firmware_version != image.firmware_version:
            raise DeviceError(
                f"The image was loaded, but reports version {status.firmware_version} and not the "
                f"{image.firmware_version} that is stamped in it. Ask its maker which it is."
            )
        return status

    def backup(self, progress: Progress | None = None) -> Backup:
        """The data flash, read twice."""
        hardware_version = self._require_flash()
        with self._flash(progress) as flash:
            backup = Backup(self.serial, hardware_version, flash.read())
        if len(set(backup.data)) == 1:
            _log.warning("The data flash reads as blank, so this backup holds no calibration.")
        return backup

    def check_backup(self, backup: Backup) -> None:
        """Raises InputError unless it is this unit's. Nothing is written."""
        if (backup.serial, backup.hardware_version) != (self.serial, hardware_version := self._require_flash()):
            raise InputError(
                f"The backup is of unit {backup.serial!r} (hardware {backup.hardware_version}), but this is "
                f"{self.serial!r} (hardware {hardware_version}). Another unit's calibration is no use: take this one's."
            )

    def restore(self, backup: Backup, keep: Callable[[Backup], object], progress: Progress | None = None) -> None:
        """`keep` is handed the present contents, and must have saved them when it returns."""
        self.check_backup(backup)
        keep(present := self.backup(progress))
        with self._flash(progress) as flash:
            flash.write(backup.data, present.data)

    def _plan(self, image: Image, found: Status, allow: frozenset[str]) -> Plan:
        risks = image.risks
        claims = {"the module reports": found.hardware_version, "the rig file says": self._hardware_version}
        if not any(claims.values()):
            risks["unknown-board"] = (
                "The module is in its bootloader, which misreports the board. State hardware_version in the rig file."
            )
        if others := [f"{who} {what}" for who, what in claims.items() if what not in (None, image.hardware_version)]:
            risks["other-board"] = f"It is for hardware {image.hardware_version}, but {' and '.join(others)}."
        if refused := [
            f"\n  {why} To take that risk: --allow {name}" for name, why in risks.items() if name not in allow
        ]:
            raise InputError(f"{image.name} is refused, and nothing was written.{''.join(refused)}")
        return Plan(image, found, risks)

    def _persist(self, attempt: Callable[[], Status]) -> Status:
        for left in reversed(range(ATTEMPTS)):
            try:
                return attempt()
            except DeviceError as error:
                failure = error
                if isinstance(error, UnpluggedError) or not left:
                    break
                _log.warning("%s Starting again.", error)
        raise type(failure)(f"{failure} {_UNFINISHED}") from failure

    def _install(self, image: Image, allow: frozenset[str], chunk_bytes: int, report: Progress) -> Status:
        session, loader = self._session, self._loader
        report("Entering the bootloader", 0)
        if (found := self.info()).running == "bootloader":
            loader.start_afresh()
            found = self.info()
        if found.running == "application":
            self._plan(image, found, allow)  # it may only now have shown which board it is
            session.make_safe(found)
            session.wait("enter its bootloader", self._enter)
        loader.load(image, chunk_bytes, lambda sent: report("Writing", sent / image.length))
        report("Starting the application", 1)
        if (status := self.info()).running != "application":
            raise Setback("The bootloader accepted the image, but does not start it.")
        session.make_safe(status)
        return status

    def _enter(self) -> bool:
        if (status := self._loader.look()) and status.running == "application":
            self._session.send(mcu.Register.UPDATE_REQUEST, mcu.Image.BOOTLOADER)
            self._session.clock.sleep(ENTER_S)
        return status is not None and status.running == "bootloader"

    def _require_flash(self) -> str:
        """The hardware version of a module whose data flash can be reached."""
        if not isinstance(self._mcu, BulkMcu):
            raise InputError("This link cannot reach the data flash. Use a usb-iss, spidev or i2c-dev control link.")
        if (version := self.info().hardware_version) is None:
            raise DeviceError("The bootloader cannot reach the data flash. Finish the firmware update first.")
        if self._hardware_version not in (None, version):
            raise InputError(
                f"The rig file is for hardware {self._hardware_version}, but the module reports {version}, so it is "
                f"not {self.serial!r}. Use this unit's own rig file."
            )
        if version == mcu.version(boot.NO_FLASH_HARDWARE):
            raise InputError("A Demo3 board has no data flash, so there is nothing to copy.")
        return version

    @contextlib.contextmanager
    def _flash(self, progress: Progress | None) -> Iterator[DataFlash]:
        """Our commands feed the heartbeat, which would keep a laser on."""
        assert isinstance(self._mcu, BulkMcu)
        self._session.laser_off()
        yield DataFlash(self._session, self._mcu, progress or _quietly)
        self._session.laser_off()


def _quietly(step: str, share: float) -> None:
    pass
