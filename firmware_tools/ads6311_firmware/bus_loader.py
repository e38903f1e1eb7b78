"""The bootloader over SPI or I2C."""

from collections.abc import Callable

from ads6311_drivers.control.bus import WRITE_ATTEMPTS
from ads6311_drivers.links import ControlLink
from ads6311_drivers.spec import bootloader as boot
from ads6311_drivers.spec.bootloader import STEP_OF, BootRegister, Step
from ads6311_drivers.spec.mcu_registers import Image as Running
from ads6311_drivers.spec.mcu_registers import Register
from ads6311_firmware.image import Image
from ads6311_firmware.session import Session, Setback, Status

FLAG_PAUSE_S = 0.2  # for the bootloader to store its flag. Nothing shows when it has
BATCH_WORDS = 64  # between reports of progress, and chances for Ctrl-C
_MARK = 0xA55A


class BusLoader:
    largest_chunk_bytes = boot.MAX_CHUNK_BYTES

    def __init__(self, session: Session) -> None:
        self._session = session

    def look(self) -> Status | None:
        return self._session.look()

    def start_afresh(self) -> None:
        """Only a reset makes the bootloader forget a half-sent image. It may start an application that is intact."""
        session = self._session
        if session.read(BootRegister.RESULT) == boot.SUCCESS:
            self._finish()
            return
        session.write(BootRegister.CRC, _MARK)  # not committed, so it only shows whether the reset came
        session.write(Register.UPDATE_REQUEST, Running.BOOTLOADER)
        session.clock.sleep(FLAG_PAUSE_S)
        self._reset(Register.UPDATE_REQUEST, Running.APPLICATION, lambda: session.read(BootRegister.CRC) == _MARK)

    def load(self, image: Image, chunk_bytes: int, sent: Callable[[int], None]) -> None:
        session = self._session
        session.wait("get ready", lambda: session.read(STEP_OF[BootRegister.CHUNK_SIZE]) == Step.DONE)
        for register, number in {
            BootRegister.CHUNK_SIZE: chunk_bytes,
            BootRegister.CRC: image.crc,
            BootRegister.LENGTH: image.length,
        }.items():
            session.write(register, number >> 16)
            session.write(register + 1, number & 0xFFFF)
            self._step(STEP_OF[register], f"the {register.name.lower().replace('_', ' ')}")
        for start in range(0, image.length, chunk_bytes):
            chunk = image.data[start : start + chunk_bytes]
            for first in range(0, len(chunk), 2 * BATCH_WORDS):
                self._fill(boot.WINDOW + first // 2, chunk[first : first + 2 * BATCH_WORDS])
                sent(start + first)
            self._step(BootRegister.COMMIT, f"the chunk at {start:#x}")
        session.wait("accept the image's CRC", lambda: session.read(BootRegister.RESULT) == boot.SUCCESS)
        self._finish()

    def _fill(self, first: int, data: bytes) -> None:
        words = {first + at // 2: int.from_bytes(data[at : at + 2], "little") for at in range(0, len(data), 2)}

        def exchange(link: ControlLink) -> list[int]:
            for address, word in words.items():
                link.write_mcu(address, word)
            return [address for address, word in words.items() if link.read_mcu(address) != word]

        for address in self._session.bus.use(exchange):
            self._session.write(address, words[address])

    def _step(self, register: int, what: str) -> None:
        """Cleared first, or a request that was lost would pass for done. One that took is never repeated."""
        session = self._session
        session.write(register, Step.IDLE)
        for _ in range(WRITE_ATTEMPTS):
            session.send(register, Step.START)
            session.wait(f"store {what}", lambda: session.read(register) != Step.START)
            if session.read(register) == Step.DONE:
                return
        raise Setback(f"The bootloader refused {what}.")

    def _finish(self) -> None:
        self._reset(BootRegister.RESET, 1, lambda: self._session.read(BootRegister.RESULT) == boot.SUCCESS)

    def _reset(self, register: int, value: int, still_there: Callable[[], bool]) -> None:
        def gone() -> bool:
            if there := still_there():
                self._session.send(register, value)
            return not there

        self._session.wait("reset", gone)
