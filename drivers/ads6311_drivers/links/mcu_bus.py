"""The MCU's protocols on SPI and on I2C. Addresses and values are big-endian, and nothing acknowledges a write."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import reduce
from operator import xor
from typing import TypeVar

from ads6311_drivers.clock import Clock
from ads6311_drivers.links import NoAnswerError
from ads6311_drivers.links.buses import I2cBus, SpiBus
from ads6311_drivers.spec.mcu_registers import Register

I2C_ADDRESS = 0x48
READ = 0x8000  # set in the address word
COMMAND_BYTES, REPLY_BYTES = 5, 4  # on SPI
LEAD_BEYOND = 0xAA  # the application's first reply byte for an address above 0xFF
FILLER = b"\xff"  # if the MCU takes it for the start of a command, that is a read

ATTEMPTS = 5  # of which the last comes after a third of a second, so that they outlast a reset
REPLY_PAUSE_S = 100e-6  # the reply is prepared in an interrupt
EXPIRY_PAUSE_S = 0.06  # the MCU gives up an unfinished exchange after 50 ms
RESTART_PAUSE_S = 0.02  # after three bad commands it restarts its receiver, which takes 10 ms
BAD_COMMANDS_TO_RESTART = 3
BULK_BYTES = 2048  # fits a spidev transfer, and at 100 kHz ends well within the half second that the MCU allows

_Result = TypeVar("_Result")


def checksum(data: bytes) -> int:
    return reduce(xor, data, 0x0F)


def sealed(data: bytes) -> bytes:
    """The bytes and then their checksum."""
    return data + bytes([checksum(data)])


def command(address: int, value: int = 0) -> bytes:
    return sealed(address.to_bytes(2) + value.to_bytes(2))


class McuBus(ABC):
    """The MCU's registers, for any number of threads. `retries` counts the exchanges that had to be repeated."""

    feeds_heartbeat = True

    def __init__(self, clock: Clock) -> None:
        self.retries = 0
        self._clock = clock
        self._lock = threading.Lock()
        self._in_step = True

    def read(self, address: int) -> int:
        return self._persist(lambda: self._read(address))

    def write(self, address: int, value: int) -> None:
        self._persist(lambda: self._write(address, value))

    def _persist(self, exchange: Callable[[], _Result]) -> _Result:
        for _ in range(ATTEMPTS):
            with self._lock:  # given up between attempts, so that a command to stop the laser need not wait for all
                try:
                    if not self._in_step:
                        self._resynchronise()
                    self._in_step = False  # and stays so if Ctrl-C cuts the exchange short
                    result = exchange()
                    self._in_step = True
                    return result
                except NoAnswerError as error:
                    self.retries += 1
                    failure = error
        raise NoAnswerError(
            f"The MCU gave no valid answer in {ATTEMPTS} attempts. {failure} "
            "Check the module's power and wiring, and that its firmware was built for this bus."
        ) from failure

    def _resynchronise(self) -> None:
        self._clock.sleep(EXPIRY_PAUSE_S)

    @abstractmethod
    def _read(self, address: int) -> int: ...

    @abstractmethod
    def _write(self, address: int, value: int) -> None: ...

    @abstractmethod
    def close(self) -> None: ...


class BulkMcu(McuBus):
    """One that also has the bulk phase of the data flash. That moves the MCU's offset, so it is never tried again."""

    def __init__(self, bus: SpiBus | I2cBus, clock: Clock) -> None:
        super().__init__(clock)
        self.bulk_bytes: int = getattr(bus, "bulk_bytes", BULK_BYTES)
        """The most data that one bulk phase can carry on this bus."""

    def read_bulk(self, address: int, count: int) -> bytes:
        with self._lock:
            self._in_step = False
            reply = self._read_bulk(address, count + 1)
            if reply != sealed(reply[:-1]):
                raise NoAnswerError(f"{count} bytes from register {address:#04x} came with a wrong checksum.")
            self._in_step = True
            return reply[:-1]

    def write_bulk(self, address: int, data: bytes) -> None:
        with self._lock:
            self._write_bulk(address, sealed(data))

    @abstractmethod
    def _read_bulk(self, address: int, count: int) -> bytes: ...

    @abstractmethod
    def _write_bulk(self, address: int, data: bytes) -> None: ...


class SpiMcu(BulkMcu):
    """Commands are told apart only by counting bytes, so one that is dropped puts all later ones out of step."""

    def __init__(self, bus: SpiBus, clock: Clock) -> None:
        super().__init__(bus, clock)
        self._bus = bus
        self._answered = False
        """Since it was opened or resynchronised. A program that was killed may have left half a command behind."""

    def _read(self, address: int) -> int:
        reply = self._follow(command(READ | address), FILLER * REPLY_BYTES)
        leads = (address,) if address <= 0xFF else (address & 0xFF, LEAD_BEYOND)
        if reply[0] not in leads or reply[1:] != sealed(reply[1:3]):
            raise NoAnswerError(f"Register {address:#04x} was answered with {reply.hex(' ')}.")
        self._answered = True
        return int.from_bytes(reply[1:3])

    def _write(self, address: int, value: int) -> None:
        self._bus.transfer(command(address, value))
        if not self._answered:  # afterwards, so that the laser can be stopped even if no reply ever gets through
            self._read(Register.MCU_TYPE)

    def _read_bulk(self, address: int, count: int) -> bytes:
        return self._follow(command(READ | address), FILLER * count)

    def _write_bulk(self, address: int, data: bytes) -> None:
        self._follow(command(address), data)

    def _follow(self, first: bytes, then: bytes) -> bytes:
        self._bus.transfer(first)
        self._clock.sleep(REPLY_PAUSE_S)
        return self._bus.transfer(then)

    def _resynchronise(self) -> None:
        self._answered = False
        super()._resynchronise()
        self._bus.transfer(FILLER * (BAD_COMMANDS_TO_RESTART * COMMAND_BYTES))
        self._clock.sleep(RESTART_PAUSE_S)

    def close(self) -> None:
        with self._lock:
            self._bus.close()


class I2cMcu(BulkMcu):
    def __init__(self, bus: I2cBus, clock: Clock) -> None:
        super().__init__(bus, clock)
        self._bus = bus

    def _read(self, address: int) -> int:
        """No checksum covers the address, so a flipped bit would give another register's value: two must agree."""
        value = self._read_once(address)
        for _ in range(2):
            earlier, value = value, self._read_once(address)
            if value == earlier:
                return value
        raise NoAnswerError(f"Register {address:#04x} gave another value each time.")

    def _read_once(self, address: int) -> int:
        reply = self._bus.transfer(I2C_ADDRESS, (READ | address).to_bytes(2), 3)
        if reply != sealed(reply[:2]):
            raise NoAnswerError(f"Register {address:#04x} was answered with {reply.hex(' ')}.")
        return int.from_bytes(reply[:2])

    def _write(self, address: int, value: int) -> None:
        message = command(address, value)
        self._bus.transfer(I2C_ADDRESS, message[:2], message[2:])  # as one message, it would lose a byte

    def _read_bulk(self, address: int, count: int) -> bytes:
        return self._bus.transfer(I2C_ADDRESS, (READ | address).to_bytes(2), count)

    def _write_bulk(self, address: int, data: bytes) -> None:
        self._bus.transfer(I2C_ADDRESS, address.to_bytes(2), data)

    def close(self) -> None:
        with self._lock:
            self._bus.close()
