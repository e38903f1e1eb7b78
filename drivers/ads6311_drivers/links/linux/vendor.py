"""The chip and the MCU through the ioctls of the vendor kit's kernel driver, which speaks on both buses for us."""

import struct

from ads6311_drivers.clock import Clock
from ads6311_drivers.links.linux import kernel
from ads6311_drivers.links.mcu_bus import McuBus
from ads6311_drivers.links.os_errors import bus_fault, translated

# An address and a value, padded to the size that the request numbers claim.
_CHIP, _MCU = struct.Struct("=HxB4x"), struct.Struct("=HH4x")


class VendorMcu(McuBus):
    def __init__(self, node: kernel.Node, clock: Clock) -> None:
        super().__init__(clock)
        self._node = node

    def _read(self, address: int) -> int:
        return _exchange(self._node, kernel.GET_MCU_REGISTER, _MCU, address)

    def _write(self, address: int, value: int) -> None:
        _exchange(self._node, kernel.SET_MCU_REGISTER, _MCU, address, value)

    def close(self) -> None:
        self._node.close()


class VendorChip:
    def __init__(self, node: kernel.Node) -> None:
        self._node = node

    def read_block(self, address: int, size: int) -> bytes:
        return bytes(_exchange(self._node, kernel.GET_CHIP_REGISTER, _CHIP, address + at) for at in range(size))

    def write(self, address: int, data: bytes) -> None:
        for offset, value in enumerate(data):
            _exchange(self._node, kernel.SET_CHIP_REGISTER, _CHIP, address + offset, value)

    def close(self) -> None:
        self._node.close()


def _exchange(node: kernel.Node, request: int, layout: struct.Struct, address: int, value: int = 0) -> int:
    argument = bytearray(layout.pack(address, value))
    with translated(node.name, "use the vendor's ioctls on"), bus_fault(f"register {address:#04x} on {node.name}"):
        node.ioctl(request, argument)
    return int(layout.unpack(argument)[1])
