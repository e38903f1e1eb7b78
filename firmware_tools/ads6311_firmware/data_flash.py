"""The data flash over SPI or I2C. A one-byte checksum is all that guards a transfer, so everything is read twice."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from ads6311_core.errors import DeviceError
from ads6311_drivers.control.bus import WRITE_ATTEMPTS
from ads6311_drivers.links import NoAnswerError
from ads6311_drivers.links.mcu_bus import BulkMcu
from ads6311_drivers.spec import bootloader as boot
from ads6311_drivers.spec.bootloader import FLASH_BYTES, FlashState
from ads6311_drivers.spec.mcu_registers import Register
from ads6311_firmware.session import Progress, Session

READ_S = 0.5  # the flash itself needs microseconds
ROUNDS = 3  # of writing what differs and reading all back

_Result = TypeVar("_Result")


class DataFlash:
    def __init__(self, session: Session, mcu: BulkMcu, progress: Progress) -> None:
        self._session, self._mcu, self._progress = session, mcu, progress
        self._starts = range(0, FLASH_BYTES, mcu.bulk_bytes)
        self._offset: int | None = None
        """Where the MCU's next operation starts, if that is known."""

    def read(self) -> bytes:
        first, second = self._read_all("Reading the data flash"), self._read_all("Reading it again")
        pieces = zip(self._starts, first, second, strict=True)
        return b"".join(one if one == other else self._settle(start, one, other) for start, one, other in pieces)

    def write(self, wanted: bytes, present: bytes) -> None:
        """Only what differs is written. A reset can erase more than that, so all of it is read back."""
        size = self._starts.step
        for _ in range(ROUNDS):
            if present == wanted:
                return
            for start in self._starts:
                if (piece := wanted[start : start + size]) != present[start : start + size]:
                    self._progress("Writing the data flash", start / FLASH_BYTES)
                    self._persist(partial(self._write, start, piece))
            present = b"".join(self._read_all("Reading it back"))
        if present != wanted:
            raise DeviceError(f"The data flash does not read back as it was written, {ROUNDS} times. Check the wiring.")

    def _read_all(self, step: str) -> list[bytes]:
        pieces = []
        for start in self._starts:
            self._progress(step, start / FLASH_BYTES)
            pieces.append(self._persist(partial(self._read, start)))
        return pieces

    def _settle(self, start: int, *seen: bytes) -> bytes:
        for _ in range(WRITE_ATTEMPTS):
            self._offset = None
            if (piece := self._persist(partial(self._read, start))) in seen:
                return piece
            seen += (piece,)
        raise DeviceError(f"The data flash at {start:#x} reads differently each time. Check the wiring.")

    def _persist(self, operation: Callable[[], _Result]) -> _Result:
        for _ in range(WRITE_ATTEMPTS):
            try:
                return operation()
            except NoAnswerError as error:
                failure, self._offset = error, None
                self._session.clock.sleep(boot.BULK_S)  # until then the MCU would take our commands for data
                self._session.laser_off()  # it may have been reset, or have taken data for commands
        raise NoAnswerError(f"The data flash failed {WRITE_ATTEMPTS} times. {failure}") from failure

    def _read(self, start: int) -> bytes:
        session, count = self._session, min(self._starts.step, FLASH_BYTES - start)
        if self._offset != start or start % boot.FLASH_SECTOR_BYTES < count:  # an unseen reset would rewind it
            self._seek(start)
        session.send(Register.FLASH_COMMAND, boot.FLASH_READ | count)
        session.wait("read its data flash", lambda: session.read(Register.FLASH_STATE) == FlashState.READY, READ_S)
        with session.bus:
            data = self._mcu.read_bulk(Register.FLASH_DATA, count)
        self._offset = start + count
        return data

    def _write(self, start: int, data: bytes) -> None:
        session = self._session
        self._seek(start)
        self._offset = None
        session.write(Register.FLASH_COMMAND, len(data))
        with session.bus:
            self._mcu.write_bulk(Register.FLASH_DATA, data)
        session.wait("write its data flash", lambda: session.read(Register.FLASH_STATE) != FlashState.BUSY)
        if self._read(start) != data:  # the state cannot tell: a write that timed out also ends idle
            raise NoAnswerError(f"What was written at {start:#x} does not read back.")

    def _seek(self, start: int) -> None:
        """The low word latches the offset. It is written twice over, as only a change shows that a write arrived."""
        self._session.write(Register.FLASH_OFFSET_HIGH, start >> 16)
        for low in (~start & 0xFFFF, start & 0xFFFF):
            self._session.write(Register.FLASH_OFFSET_LOW, low)
