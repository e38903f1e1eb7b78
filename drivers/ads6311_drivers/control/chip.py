"""Writing to the sensor chip, within the laser's limits."""

from collections.abc import Callable
from functools import partial
from typing import Literal

from ads6311_core.errors import InputError, LimitError
from ads6311_drivers.control.bus import WRITE_ATTEMPTS, Bus
from ads6311_drivers.links import ControlLink
from ads6311_drivers.settings.limits import Limits
from ads6311_drivers.settings.model import GOVERNED_ADDRESSES, Settings
from ads6311_drivers.settings.program import compile_program
from ads6311_drivers.spec import registers as reg

ReadBack = Literal["all", "none"]

# These seem to be commands rather than values, so only a 0 is expected to read back.
_COMMANDS = {
    field.address for field in (reg.START, reg.CONFIG_SWITCH, reg.SUPPLY_SETUP, reg.PLL0_ENABLE, reg.PLL1_ENABLE)
}
_READABLE = GOVERNED_ADDRESSES - _COMMANDS


class Chip:
    """Keeps what it was told, to judge a raw write by and to tell the chip again after a reconnection."""

    def __init__(self, bus: Bus, read_back: ReadBack) -> None:
        self._bus, self._read_back = bus, read_back
        self._writes: list[tuple[int, bytes]] = []
        self._raw: dict[int, int] = {}
        self._exposure_unit_us = 1.0
        self.loaded = False

    def plan(self, settings: Settings) -> None:
        program = compile_program(settings)
        zone_bytes = len(program.roi) // settings.wire.zones
        self._writes = [
            *((address, bytes([value])) for address, value in program.system),
            # A zone at a time, so that Ctrl-C and the supervisor never wait long for the bus.
            *(
                (reg.ROI_ADDRESS + at, program.roi[at : at + zone_bytes])
                for at in range(0, len(program.roi), zone_bytes)
            ),
            *((address, bytes([value])) for address, value in program.output),
        ]
        self._raw, self._exposure_unit_us, self.loaded = {}, settings.guesses.exposure_unit_us, False

    def load(self, cancelled: Callable[[], bool]) -> None:
        """All is written before any of it is read back, so that no burst of noise spoils both alike."""
        self.loaded = False
        *body, switch = self._writes  # the last makes the others take effect
        for _ in range(WRITE_ATTEMPTS):
            self.run(on=False)  # other software may have left it running
            for address, data in body:
                if cancelled():
                    return
                self._bus.use(partial(_send, address, data))
            spoilt = next(
                (at for at, data in body if cancelled() or not self._bus.use(partial(self._took, at, data))), None
            )
            if cancelled():
                return
            if spoilt is None:
                break
        else:
            self._bus.fail(_name(spoilt))
        for address, data in (switch, *((address, bytes([value])) for address, value in self._raw.items())):
            self._write(address, data)
        self.loaded = True

    def run(self, *, on: bool) -> None:
        self._write(reg.START.address, bytes([on]))

    def read(self, address: int) -> int:
        _check_span(address, 1)
        return self._bus.use(lambda link: link.read_chip(address))

    def check_raw(self, address: int, data: bytes, limits: Limits) -> None:
        _check_span(address, len(data))
        memory = bytearray(reg.MEMORY_BYTES)
        for start, cells in (*self._writes, *((at, [value]) for at, value in self._raw.items()), (address, data)):
            memory[start : start + len(cells)] = cells
        if reg.START.read(memory):
            raise LimitError("A raw write cannot start the chip, as nothing would stop it. Start a stream instead.")
        limits.check_memory(memory, self._exposure_unit_us)

    def write_raw(self, address: int, data: bytes) -> None:
        self._raw.update(enumerate(data, address))
        self.loaded = False
        self._write(address, data)
        self.loaded = True

    def _write(self, address: int, data: bytes) -> None:
        # Read twice, as a burst of noise may flip the same bit back in the first read.
        took = partial(self._took, address, data)
        self._bus.write_checked(_name(address), partial(_send, address, data), lambda link: took(link) and took(link))

    def _took(self, address: int, data: bytes, link: ControlLink) -> bool:
        if self._read_back == "none":
            return True
        if address >= reg.ROI_ADDRESS:
            return link.read_chip_block(address, len(data)) == data
        return all(
            link.read_chip(at) == value
            for at, value in enumerate(data, address)
            if at in (_READABLE if value else GOVERNED_ADDRESSES)
        )


def _send(address: int, data: bytes, link: ControlLink) -> None:
    if len(data) == 1:
        link.write_chip(address, data[0])
    else:
        link.write_chip_block(address, data)


def _name(address: int | None) -> str:
    return f"Chip register {address:#06x} (chip_read_back = 'none' skips this check)"


def _check_span(address: int, size: int) -> None:
    if not (size and 0 <= address <= reg.MEMORY_BYTES - size):
        raise InputError(f"The chip has no {size} bytes at {address:#06x}. Use 0x0000 to {reg.MEMORY_BYTES - 1:#06x}.")
