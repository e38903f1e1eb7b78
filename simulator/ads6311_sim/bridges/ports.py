"""The module's SPI and I2C pins, byte for byte. Every control link and bridge ends here."""

import threading
from collections import deque

import numpy as np
from numpy.typing import NDArray

from ads6311_drivers.links import NoAnswerError
from ads6311_drivers.links import mcu_bus as wire
from ads6311_drivers.links.control import CHIP_I2C_ADDRESS
from ads6311_drivers.spec import registers as reg
from ads6311_drivers.spec.mcu_registers import COUNT, HostBus, Register
from ads6311_sim.board.faults import Faults
from ads6311_sim.chip.virtual import VirtualChip

EXPIRY_S = 0.05
RESTART_S = 0.01
REPLY_S = 20e-6
_TOO_EARLY = bytes.fromhex("BB 00 00 0F")  # instead of the data flash's bytes
_POWER_ON = bytes(reg.POWER_ON.get(address, 0) for address in range(reg.MEMORY_BYTES))


class ChipPort:
    """The chip as its supplies leave it. Its registers answer at once, even while another thread draws a zone."""

    def __init__(self, chip: VirtualChip, faults: Faults) -> None:
        self.stops = 0
        """How often it has been stopped, so that a bridge can drop what it holds of an earlier stream."""
        self._chip, self._faults, self._mcu = chip, faults, faults.mcu
        self._memory = bytearray(_POWER_ON)
        self._unapplied: deque[tuple[int, bytes]] = deque()
        self._drawing = threading.Lock()
        self._mcu.on_power_lost = lambda: self._store(0, _POWER_ON)

    def read(self, address: int) -> int:
        return self.read_block(address, 1)[0]

    def read_block(self, address: int, size: int) -> bytes:
        with self._faults.timers:
            self._require(address, size)
            return self._faults.garble("chip", bytes(self._memory[address : address + size]))

    def write(self, address: int, data: bytes) -> None:
        with self._faults.timers:
            self._require(address, len(data))
            self._store(address, self._faults.garble("chip", data))

    def send_zone(self) -> NDArray[np.uint8] | None:
        with self._drawing:
            powered, stops = self._mcu.chip_powered, self.stops
            self._apply()
            data = self._chip.send_zone() if powered else None
            self._apply()
            return data if stops == self.stops else None

    def close(self) -> None:
        pass

    def _store(self, address: int, data: bytes) -> None:
        running = reg.START.read(self._memory)
        self._memory[address : address + len(data)] = data
        self._unapplied.append((address, data))
        self.stops += running and not reg.START.read(self._memory)
        if self._drawing.acquire(blocking=False):
            try:
                self._apply()
            finally:
                self._drawing.release()

    def _apply(self) -> None:
        while self._unapplied:
            self._chip.write(*self._unapplied.popleft())

    def _require(self, address: int, size: int) -> None:
        if not self._mcu.chip_powered:
            raise NoAnswerError("The chip does not answer, as it has no power. Switch the module's supplies on.")
        if address + size > len(self._memory):
            raise NoAnswerError(
                f"The chip has no {size} bytes at address {address:#06x}. Stay below {len(self._memory):#06x}."
            )


class SpiPort:
    """The MCU as an SPI slave. It counts bytes, and knows nothing of where a transfer ends."""

    def __init__(self, faults: Faults) -> None:
        self._faults, self._mcu, self._timers = faults, faults.mcu, faults.timers
        self._boots = self._bad_commands = self._deaf_until_ns = self._reply_ns = 0
        self._command, self._reply = bytearray(), bytearray()

    def transfer(self, data: bytes) -> bytes:
        with self._timers:
            if self._mcu.board.bus is not HostBus.SPI or not self._mcu.answering:
                return bytes(len(data))
            if self._boots != self._mcu.boots:
                self._boots = self._mcu.boots
                self._restart()
            if self._timers.now_ns > self._reply_ns + EXPIRY_S * 1e9:
                self._reply.clear()
            if self._reply:
                return self._faults.garble("mcu", bytes(map(self._exchange, data)))
            if data[:1] >= b"\x80" and self._faults.owed["mcu"] and self._faults.random.random() < 0.5:
                return bytes(map(self._exchange, data))  # the error is left for the reply
            return bytes(map(self._exchange, self._faults.garble("mcu", data)))

    def close(self) -> None:
        pass

    def _exchange(self, byte: int) -> int:
        now_ns = self._timers.now_ns
        if now_ns < max(self._deaf_until_ns, self._reply_ns):
            return 0
        if self._reply:
            return self._reply.pop(0)
        if self._mcu.flash.listening:
            self._mcu.flash.receive(bytes([byte]))
            return 0
        self._command.append(byte)
        if len(self._command) == wire.COMMAND_BYTES:
            command, self._command = bytes(self._command), bytearray()
            self._obey(command)
        return 0

    def _obey(self, command: bytes) -> None:
        if command != wire.sealed(command[:-1]):
            self._bad_commands += 1
            if self._bad_commands == wire.BAD_COMMANDS_TO_RESTART:
                self._restart()
                self._deaf_until_ns = self._timers.after(RESTART_S)
            return
        self._bad_commands = 0
        self._mcu.feed_heartbeat()
        reading, address = divmod(int.from_bytes(command[:2]), wire.READ)
        if reading:
            lead = address & 0xFF if address < COUNT or self._mcu.bootloader else wire.LEAD_BEYOND
            if address == Register.FLASH_DATA and not self._mcu.bootloader:
                self._reply = bytearray(self._mcu.flash.send() or _TOO_EARLY)
            else:
                self._reply = bytearray([lead, *wire.sealed(self._mcu.read(address).to_bytes(2))])
            self._reply_ns = self._timers.after(REPLY_S)
        else:
            self._mcu.write(address, int.from_bytes(command[2:4]))

    def _restart(self) -> None:
        self._bad_commands, self._command, self._reply = 0, bytearray(), bytearray()


class I2cPort:
    """An I2C bus with the chip on it, and the MCU too on a board that is built for that."""

    def __init__(self, chip: ChipPort, faults: Faults) -> None:
        self._chip, self._faults, self._mcu, self._timers = chip, faults, faults.mcu, faults.timers
        self._chip_address = 0
        self._mcu_address, self._reply, self._expires_ns = b"", b"", 0

    def transfer(self, device: int, first: bytes, then: bytes | int | None = None) -> bytes:
        self.write(device, first)
        if isinstance(then, int):
            return self.read(device, then)
        if then is not None:
            self.write(device, then)
        return b""

    def write(self, device: int, data: bytes) -> None:
        """One message. Raises NoAnswerError if nothing acknowledges it."""
        if device == CHIP_I2C_ADDRESS:
            self._chip_address = int.from_bytes(data[:2])
            self._chip.write(self._chip_address, data[2:])
            return
        with self._timers:
            address, data = self._take_address(device), self._faults.garble("mcu", data)
            if self._mcu.flash.listening:
                self._mcu.flash.receive(data)
            elif not address and data[:2] == Register.FLASH_DATA.to_bytes(2) and not self._mcu.bootloader:
                self._mcu.write(Register.FLASH_DATA, 0)
            elif not address or address[0] & 0x80:
                self._mcu_address, self._expires_ns = data[:2], self._timers.after(EXPIRY_S)  # the rest is lost
            elif len(data) == 3 and address + data == wire.sealed(address + data[:2]):
                self._mcu.feed_heartbeat()
                self._mcu.write(int.from_bytes(address), int.from_bytes(data[:2]))

    def read(self, device: int, count: int, *, goes_on: bool = False) -> bytes:
        """One message, or with `goes_on` more of the one before."""
        if device == CHIP_I2C_ADDRESS:
            self._chip_address += count
            return self._chip.read_block(self._chip_address - count, count)
        with self._timers:
            if not goes_on:
                self._reply = self._answer(*divmod(int.from_bytes(self._take_address(device)), wire.READ))
            reply, self._reply = self._reply[:count], self._reply[count:]
            return reply.ljust(count, b"\xff")

    def close(self) -> None:
        pass

    def _answer(self, reading: int, address: int) -> bytes:
        if not reading:
            return b""
        self._mcu.feed_heartbeat()
        bulk = self._mcu.flash.send() if address == Register.FLASH_DATA else None
        return self._faults.garble("mcu", bulk or wire.sealed(self._mcu.read(address).to_bytes(2)))

    def _take_address(self, device: int) -> bytes:
        """What the message before this one named, if that is still good."""
        if device != wire.I2C_ADDRESS or self._mcu.board.bus is not HostBus.I2C or not self._mcu.answering:
            raise NoAnswerError(f"Nothing acknowledges I2C address {device:#04x}.")
        address, self._mcu_address = self._mcu_address, b""
        return address if self._timers.now_ns <= self._expires_ns else b""
