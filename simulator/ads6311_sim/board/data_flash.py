"""The data flash, as the MCU's application lets a host reach it."""

import random
from functools import cached_property

from ads6311_drivers.links.mcu_bus import sealed
from ads6311_drivers.spec import bootloader as boot
from ads6311_drivers.spec.bootloader import FLASH_BYTES, FLASH_SECTOR_BYTES, FlashState
from ads6311_sim.board.timers import Timers

READ_S, WRITE_SECTOR_S = 50e-6, 0.03  # the real figures are not public
_MAKERS_BYTES = 0x10000
_TIMER = "data flash"


class DataFlash:
    """It checks no bounds and protects nothing. A reset in the middle of a write leaves whole sectors erased."""

    def __init__(self, timers: Timers, seed: int) -> None:
        self._timers, self._seed = timers, seed
        self.state = FlashState.IDLE
        self.listening = self._expected = self._writing = False
        """For the bytes of a write; told to expect a write; busy with one."""
        self.reset()

    @cached_property
    def contents(self) -> bytearray:
        """Noise that differs from unit to unit stands for the maker's calibration."""
        return bytearray(random.Random(self._seed).randbytes(_MAKERS_BYTES).ljust(FLASH_BYTES, b"\xff"))

    def reset(self) -> None:
        self.offset = 0
        self._end(FlashState.IDLE)

    def command(self, word: int) -> None:
        if self._writing:
            return
        reading, count = divmod(word, boot.FLASH_READ)
        self._end(FlashState.BUSY if 0 < count <= boot.FLASH_MAX_BYTES else FlashState.BAD_REQUEST)
        if self.state is FlashState.BUSY:
            self._count, self._expected = count, not reading
            if reading:
                self._timers.set(_TIMER, READ_S, lambda: setattr(self, "state", FlashState.READY))

    def send(self) -> bytes | None:
        """The bulk phase of a read. None if it is asked for too early."""
        if self.state is not FlashState.READY:
            return None
        start = self._advance()
        data = self.contents[start : start + self._count]
        self._end(FlashState.IDLE)
        return sealed(bytes(data + self.contents[: self._count - len(data)]))

    def listen(self) -> None:
        """Open the bulk phase of a write."""
        if self._expected:
            self._expected, self.listening = False, True
            self._timers.set(_TIMER, min(0.05 + 0.01 * self._count, boot.BULK_S), lambda: self._end(FlashState.IDLE))
        elif not self._writing:
            self._end(FlashState.BAD_REQUEST)

    def receive(self, data: bytes) -> None:
        self._received += data
        if len(self._received) > self._count:
            data = bytes(self._received[: self._count])
            if self._received[: self._count + 1] == sealed(data):
                self._write(data)
            else:
                self._end(FlashState.BAD_CHECKSUM)

    def _write(self, data: bytes) -> None:
        start, merged = self._advance(), self.contents * 2  # twice, as addresses wrap
        merged[start : start + len(data)] = data
        sectors = range(start - start % FLASH_SECTOR_BYTES, start + len(data), FLASH_SECTOR_BYTES)

        def fill(source: bytes | bytearray) -> None:
            for first in sectors:
                place = first % FLASH_BYTES
                self.contents[place : place + FLASH_SECTOR_BYTES] = source[first : first + FLASH_SECTOR_BYTES]

        def finish() -> None:
            fill(merged)
            self._end(FlashState.IDLE)

        fill(b"\xff" * len(merged))
        self.listening, self._writing = False, True
        self._timers.set(_TIMER, len(sectors) * WRITE_SECTOR_S, finish)

    def _advance(self) -> int:
        start, self.offset = self.offset % FLASH_BYTES, self.offset + self._count
        return start

    def _end(self, state: FlashState) -> None:
        self._timers.cancel(_TIMER)
        self.state, self._received = state, bytearray()
        self.listening = self._expected = self._writing = False
