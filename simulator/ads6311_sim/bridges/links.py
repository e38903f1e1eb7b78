"""The links of a module that runs in this process. Closing one changes nothing, so it can be used again."""

from ads6311_drivers.clock import Clock
from ads6311_drivers.links import Chunk, UnpluggedError
from ads6311_drivers.links.control import Control
from ads6311_drivers.links.lines import BYTE_NS, Line, parse_line
from ads6311_drivers.links.mcu_bus import I2cMcu, SpiMcu
from ads6311_drivers.spec.mcu_registers import HostBus
from ads6311_drivers.spec.wire import WireFormat
from ads6311_sim.board.faults import Faults
from ads6311_sim.bridges.ports import ChipPort, I2cPort, SpiPort
from ads6311_sim.bridges.shell import Shell

POLL_S = 0.005  # how soon a waiting read sees that there is something


class VirtualControl(Control):
    """A `ControlLink` that speaks the MCU's real protocol, checksums and all."""

    def __init__(self, chip: ChipPort, spi: SpiPort, i2c: I2cPort, faults: Faults, clock: Clock) -> None:
        super().__init__(SpiMcu(spi, clock) if faults.mcu.board.bus is HostBus.SPI else I2cMcu(i2c, clock), chip)
        self._faults = faults

    def read_chip_block(self, address: int, size: int) -> bytes:
        _require_plugged(self._faults, "control")
        return super().read_chip_block(address, size)

    def write_chip_block(self, address: int, data: bytes) -> None:
        _require_plugged(self._faults, "control")
        super().write_chip_block(address, data)

    def read_mcu(self, address: int) -> int:
        _require_plugged(self._faults, "control")
        return super().read_mcu(address)

    def write_mcu(self, address: int, value: int) -> None:
        _require_plugged(self._faults, "control")
        super().write_mcu(address, value)


class VirtualData:
    """A `DataLink` that drops nothing unasked, as the chip runs only while it is read. A chunk is one zone."""

    def __init__(self, chip: ChipPort, faults: Faults, clock: Clock) -> None:
        self._chip, self._faults, self._clock = chip, faults, clock

    def start(self, wire: WireFormat) -> None:
        """The sizes are the host's belief. The chip goes by its registers."""
        _require_plugged(self._faults, "data")

    def read(self, timeout_s: float) -> Chunk | None:
        faults, deadline_ns = self._faults, self._clock.monotonic_ns() + round(timeout_s * 1e9)
        while True:
            _require_plugged(faults, "data")
            data = None if faults.lasting("stall") else self._chip.send_zone()
            if data is None:
                if not _wait(self._clock, deadline_ns):
                    return None
            elif not faults.take("lost-roll"):
                if faults.take("short-transfer"):
                    data = data[: faults.random.randrange(1, len(data))]
                return Chunk(data, self._clock.monotonic_ns(), aligned=True)
            elif self._clock.monotonic_ns() > deadline_ns:
                return None

    def stop(self) -> None:
        pass

    def close(self) -> None:
        pass


class VirtualUart:
    """A `Terminal`. On virtual time, a read with a timeout lets that time pass."""

    name = "the simulated UART"

    def __init__(self, faults: Faults, clock: Clock) -> None:
        self._faults, self._mcu, self._clock = faults, faults.mcu, clock
        self._shell = Shell(faults.mcu)

    def write(self, data: bytes) -> None:
        _require_plugged(self._faults, "uart")
        self._clock.sleep(len(data) * BYTE_NS / 1e9)
        for text in filter(None, self._shell.exchange(data).decode().splitlines()):
            self._mcu.print(text)

    def read(self, timeout_s: float) -> Line | None:
        deadline_ns = self._clock.monotonic_ns() + round(timeout_s * 1e9)
        while True:
            _require_plugged(self._faults, "uart")
            if self._mcu.printed:
                time_ns, text = self._mcu.printed.popleft()
                return parse_line(text, time_ns)
            if not _wait(self._clock, deadline_ns):
                return None

    def close(self) -> None:
        pass


def _wait(clock: Clock, deadline_ns: int) -> bool:
    """Let a little time pass, unless none is left."""
    left_ns = deadline_ns - clock.monotonic_ns()
    if left_ns > 0:
        clock.sleep(min(left_ns / 1e9, POLL_S))
    return left_ns > 0


def _require_plugged(faults: Faults, link: str) -> None:
    if faults.lasting(link):
        raise UnpluggedError(f"The simulated {link} link is unplugged. Wait until it is back, and open it again.")
