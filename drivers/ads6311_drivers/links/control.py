"""A control link, put together from a way to the MCU and a way to the chip."""

from contextlib import ExitStack
from typing import Protocol

from ads6311_core.errors import DeviceError
from ads6311_drivers.links import NoAnswerError
from ads6311_drivers.links.buses import I2cBus

CHIP_I2C_ADDRESS = 0x4A
CHIP_ATTEMPTS = 3  # a bit error in the device address goes unacknowledged
CHIP_BLOCK_BYTES = 44  # with its address, a piece this long fits one command of a USB-ISS. Whole words only


class Mcu(Protocol):
    @property
    def feeds_heartbeat(self) -> bool: ...

    def read(self, address: int) -> int: ...

    def write(self, address: int, value: int) -> None: ...

    def close(self) -> None: ...


class Chip(Protocol):
    def read_block(self, address: int, size: int) -> bytes: ...

    def write(self, address: int, data: bytes) -> None: ...

    def close(self) -> None: ...


class Control:
    """A `ControlLink`. The MCU never waits for the chip, unless they share a bus."""

    def __init__(self, mcu: Mcu, chip: Chip | None) -> None:
        self.mcu, self._chip = mcu, chip

    @property
    def feeds_heartbeat(self) -> bool:
        return self.mcu.feeds_heartbeat

    def read_chip(self, address: int) -> int:
        return self.read_chip_block(address, 1)[0]

    def read_chip_block(self, address: int, size: int) -> bytes:
        _check_span(address, size)
        return self._reach_chip().read_block(address, size)

    def write_chip(self, address: int, value: int) -> None:
        self.write_chip_block(address, bytes([_fitting(value, 8, "a register")]))

    def write_chip_block(self, address: int, data: bytes) -> None:
        _check_span(address, len(data))
        self._reach_chip().write(address, data)

    def read_mcu(self, address: int) -> int:
        return self.mcu.read(_fitting(address, 15, "an address"))

    def write_mcu(self, address: int, value: int) -> None:
        self.mcu.write(_fitting(address, 15, "an address"), _fitting(value, 16, "a register"))

    def close(self) -> None:
        with ExitStack() as steps:
            steps.callback(self.mcu.close)
            if self._chip:
                steps.callback(self._chip.close)

    def _reach_chip(self) -> Chip:
        if self._chip is None:
            raise DeviceError(
                "This control link reaches only the MCU, which does not pass on the chip's registers. "
                "Name the chip's I2C bus in the rig file: chip_port for a USB-ISS, chip_device on a Linux host."
            )
        return self._chip


class I2cChip:
    """A 16-bit address, high byte first, and then data. Nothing on this bus has a checksum."""

    def __init__(self, bus: I2cBus, device: int = CHIP_I2C_ADDRESS) -> None:
        self._bus, self._device = bus, device

    def read_block(self, address: int, size: int) -> bytes:
        return b"".join(
            self._transfer((address + offset).to_bytes(2), min(size - offset, CHIP_BLOCK_BYTES))
            for offset in range(0, size, CHIP_BLOCK_BYTES)
        )

    def write(self, address: int, data: bytes) -> None:
        for offset in range(0, len(data), CHIP_BLOCK_BYTES):
            self._transfer((address + offset).to_bytes(2) + data[offset : offset + CHIP_BLOCK_BYTES])

    def close(self) -> None:
        self._bus.close()

    def _transfer(self, first: bytes, then: int | None = None) -> bytes:
        for _ in range(CHIP_ATTEMPTS):
            try:
                return self._bus.transfer(self._device, first, then)
            except NoAnswerError as error:
                failure = error
        raise NoAnswerError(
            f"The chip does not answer at I2C address {self._device:#04x}. "
            "Check that the module's supplies are on, then the wiring and pull-ups of the chip's bus."
        ) from failure


def _check_span(address: int, size: int) -> None:
    for end in (address, address + max(size - 1, 0)):
        _fitting(end, 16, "an address")


def _fitting(value: int, bits: int, place: str) -> int:
    if not 0 <= value < 1 << bits:
        raise DeviceError(f"{value} does not fit in {place} of {bits} bits. Use 0 to {(1 << bits) - 1}.")
    return value
