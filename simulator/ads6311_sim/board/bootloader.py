"""The MCU's bootloader, from one reset to the next, with the traps that the real one has."""

import random
from collections.abc import Callable
from typing import TYPE_CHECKING

from ads6311_drivers.spec import bootloader as boot
from ads6311_drivers.spec.bootloader import STEP_OF, BootRegister, Command, Step
from ads6311_drivers.spec.mcu_registers import Image, Register
from ads6311_sim.firmware import ERASED

if TYPE_CHECKING:
    from ads6311_sim.board.mcu import VirtualMcu

TIMERS = _WORK, _FRAME = "bootloader work", "bootloader frame"
SECTOR_BYTES = 512
LOOP_S = SILENCE_S = 0.003
ERASE_SECTOR_S, PROGRAM_BYTE_S = 0.004, 10e-6  # the real figures are not public
_OWN = range(Register.RUNNING_IMAGE, 0x31)
_UNKNOWN = 0x00FF
_NUMBER_OF: dict[int, BootRegister] = {
    Command.CRC: BootRegister.CRC,
    Command.LENGTH: BootRegister.LENGTH,
    Command.CHUNK_SIZE: BootRegister.CHUNK_SIZE,
}


class Bootloader:
    """Writes only store. Its main loop acts on them one at a time, and a reset leaves that one half done."""

    def __init__(self, mcu: "VirtualMcu") -> None:
        self._mcu, self._timers, self._flash = mcu, mcu.timers, mcu.program
        self._registers: dict[int, int] = {
            **dict.fromkeys(_OWN, 0),
            Register.MCU_TYPE: 0xA239,
            Register.FIRMWARE_VERSION: boot.FIRMWARE_VERSION,
            Register.HARDWARE_VERSION: boot.HARDWARE_VERSION,
            Register.HOST_BUS: mcu.board.bus,
            Register.RUNNING_IMAGE: Image.BOOTLOADER,
            Register.UPDATE_REQUEST: self._flash.flag & 0xFFFF,
            BootRegister.CHUNK_SIZE + 1: boot.MAX_CHUNK_BYTES,
            STEP_OF[BootRegister.CHUNK_SIZE]: Step.DONE,
            BootRegister.RESULT: boot.NO_SUCCESS,
        }
        self._window = bytearray(boot.MAX_CHUNK_BYTES)  # 0xFF only after the first commit
        self._offset, self._chunk_bytes, self._busy = 0, boot.MAX_CHUNK_BYTES, False
        self._frame, self._last_frame_bytes, self._random = b"", 0, random.Random(mcu.boots)
        mcu.print("Hawk bootloader v1.0.0 (simulated)")

    def read(self, address: int) -> int:
        if 0 <= (start := 2 * (address - boot.WINDOW)) < boot.MAX_CHUNK_BYTES:
            return self._window[start] | self._window[start + 1] << 8
        return int(self._registers.get(address, _UNKNOWN))

    def write(self, address: int, value: int) -> None:
        if 0 <= (start := 2 * (address - boot.WINDOW)) < boot.MAX_CHUNK_BYTES:
            self._window[start : start + 2] = value.to_bytes(2, "little")
        elif address in _OWN:
            self._registers[address] = value
            self._wake()

    def receive(self, data: bytes) -> None:
        """Bytes from the UART, which it does not hear once an update has succeeded."""
        if data and self._registers[BootRegister.RESULT] != boot.SUCCESS:
            self._frame = (self._frame + data)[: 2 + boot.MAX_CHUNK_BYTES]
            self._timers.set(_FRAME, SILENCE_S, self._end_frame)

    def _end_frame(self) -> None:
        frame, self._frame, short = self._frame, b"", boot.NUMBER_FRAME_BYTES
        if self._last_frame_bytes == short < len(frame) and self._random.random() < 0.5:
            self.receive(frame[short:])  # it saw the same count as last time, and took that for silence
            frame = frame[:short]
        self._last_frame_bytes = len(frame)
        self._mcu.print(f"{boot.RECEIVED_LINE}{len(frame)} Bytes")
        command, payload = frame[1] if len(frame) > 1 else None, frame[2:]
        if command == Command.CHUNK:
            self._window[: len(payload)] = payload
            self.write(BootRegister.COMMIT, Step.START)
        elif command in _NUMBER_OF and len(frame) == short:
            high, low = divmod(int.from_bytes(payload), 0x10000)
            for address, value in enumerate((high, low, Step.START), _NUMBER_OF[command]):
                self.write(address, value)
        elif command == Command.FLAG and len(frame) == short:  # unlike the register, this never resets
            self._flash.flag = int.from_bytes(payload)
            self._registers[Register.UPDATE_REQUEST] = self._flash.flag & 0xFFFF

    def _wake(self) -> None:
        if not self._busy:
            self._after(LOOP_S, self._loop)

    def _after(self, duration_s: float, action: Callable[[], None]) -> None:
        self._busy = True
        self._timers.set(_WORK, duration_s, action)

    def _loop(self) -> None:
        registers, flash, self._busy = self._registers, self._flash, False
        asked = {number for number, step in STEP_OF.items() if registers[step] == Step.START}
        flag = registers[Register.UPDATE_REQUEST]
        if BootRegister.CRC in asked:
            self._store(lambda: self._done(STEP_OF[BootRegister.CRC]), crc=self._number(BootRegister.CRC))
        elif BootRegister.LENGTH in asked:
            self._store(lambda: self._done(STEP_OF[BootRegister.LENGTH]), length=self._number(BootRegister.LENGTH))
        elif flag != flash.flag and flag in (Image.APPLICATION, Image.BOOTLOADER):
            self._store(self._mcu.reset if flag == Image.APPLICATION else self._loop, flag=flag)
        elif BootRegister.CHUNK_SIZE in asked:
            self._chunk_bytes = self._number(BootRegister.CHUNK_SIZE)  # never checked
            self._done(STEP_OF[BootRegister.CHUNK_SIZE])
        elif registers[BootRegister.COMMIT] == Step.START:
            self._commit()
        elif 0 < self._offset == flash.length:
            self._verify()

    def _number(self, register: BootRegister) -> int:
        return self._registers[register] << 16 | self._registers[register + 1]

    def _done(self, step: int) -> None:
        self._registers[step] = Step.DONE
        self._loop()

    def _store(self, then: Callable[[], None], **changes: int) -> None:
        """The flag, the CRC and the length share a sector, so all three are gone while one is written."""
        flash = self._flash
        values = {"flag": flash.flag, "crc": flash.crc, "length": flash.length} | changes
        flash.flag = flash.crc = flash.length = ERASED

        def program() -> None:
            flash.flag, flash.crc, flash.length = values.values()
            then()

        self._after(ERASE_SECTOR_S, program)

    def _commit(self) -> None:
        area, start = self._flash.area, self._offset
        if self._flash.length <= start:
            self._registers[BootRegister.COMMIT] = Step.IDLE
            self._loop()
            return
        count = min(self._chunk_bytes, self._flash.length - start)  # whatever the host has sent
        erased = 0 if start else min((self._flash.length // SECTOR_BYTES + 1) * SECTOR_BYTES, len(area))
        area[:erased] = b"\xff" * erased

        def program() -> None:
            old = area[start : start + count]
            new = self._window[: len(old)].ljust(len(old), b"\0")
            area[start : start + count] = (int.from_bytes(old) & int.from_bytes(new)).to_bytes(len(old))
            self._offset += count
            self._window[:] = b"\xff" * boot.MAX_CHUNK_BYTES
            self._mcu.print(f"{boot.OFFSET_LINE}{self._offset:#X}")
            self._done(BootRegister.COMMIT)

        self._after(erased / SECTOR_BYTES * ERASE_SECTOR_S + min(count, len(area)) * PROGRAM_BYTE_S, program)

    def _verify(self) -> None:
        complaint = self._flash.complaint
        self._mcu.print(complaint or boot.SUCCESS_LINE)
        if complaint:
            self._offset = 0
        else:
            self._store(lambda: self._count_down(round(boot.RESET_AFTER_S)), flag=Image.APPLICATION)

    def _count_down(self, left_s: int) -> None:
        self._registers[BootRegister.RESULT] = boot.SUCCESS
        if not left_s or self._registers[BootRegister.RESET] == 1:
            self._mcu.reset()
        else:
            self._after(1, lambda: self._count_down(left_s - 1))
