"""SPI and I2C on a Linux host, through spidev and i2c-dev."""

import threading

import periphery

from ads6311_drivers.links.os_errors import bus_fault, closed, translated


class LinuxSpi:
    """An `SpiBus`."""

    def __init__(self, device: str, khz: int) -> None:
        self._name = device
        with translated(device, "open"):
            self._spi = periphery.SPI(device, mode=0, max_speed=1000 * khz)

    def transfer(self, data: bytes) -> bytes:
        if self._spi.fd is None:
            raise closed(self._name)
        with translated(self._name, "use"), bus_fault(self._name):
            return bytes(self._spi.transfer(data))

    def close(self) -> None:
        self._spi.close()


class LinuxI2c:
    """An `I2cBus`. The kernel keeps the messages of one transfer together, also against other programs."""

    def __init__(self, device: str) -> None:
        self._name, self._lock = device, threading.Lock()
        with translated(device, "open"):
            self._i2c = periphery.I2C(device)

    def transfer(self, device: int, first: bytes, then: bytes | int | None = None) -> bytes:
        messages = [periphery.I2C.Message(first)]
        if then is not None:
            messages.append(periphery.I2C.Message(bytes(then), read=isinstance(then, int)))
        with self._lock, translated(self._name, "use"), bus_fault(f"I2C address {device:#04x} on {self._name}"):
            if self._i2c.fd is None:
                raise closed(self._name)
            self._i2c.transfer(device, messages)
        return bytes(messages[-1].data) if isinstance(then, int) else b""

    def close(self) -> None:
        with self._lock:
            self._i2c.close()
