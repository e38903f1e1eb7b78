"""The virtual chip: it obeys its registers and ROI memory, and sends what a real one would."""

import itertools
from collections import deque
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ads6311_core.jit.kernels import core_count, run_tasks
from ads6311_drivers.spec import registers as reg
from ads6311_drivers.spec.registers import WorkMode
from ads6311_sim.board.mcu import Channels, VirtualMcu
from ads6311_sim.chip.grey import draw_grey
from ads6311_sim.chip.packets import write_image_packets, write_info_packets
from ads6311_sim.chip.peaks import find_echoes
from ads6311_sim.chip.photons import draw_histograms
from ads6311_sim.chip.program import Program, read_program
from ads6311_sim.clock import RealTimeClock, VirtualClock
from ads6311_sim.optics.blocks import by_pixel
from ads6311_sim.optics.roll import Roll
from ads6311_sim.optics.stage import Optics
from ads6311_sim.optics.unit import Unit

_BYTES_AHEAD = 12_000_000  # zones are drawn together, to use every core, up to this size or the image's end
_MOVING_ZONES_A_CORE = 4  # fewer of a moving scene, as a pause of the driver makes them stale
_NEEDED_TO_RUN = reg.PLL0_ENABLE, reg.PLL1_ENABLE, reg.CONFIG_SWITCH


class VirtualChip:
    """It takes its configuration when it is started. As a slave it gets a sync signal whenever it is ready."""

    def __init__(
        self, optics: Optics, mcu: VirtualMcu, clock: VirtualClock, xclk_mhz: float, threads: int | None
    ) -> None:
        self.optics = optics
        self._mcu, self._clock, self._xclk_mhz, self._threads = mcu, clock, xclk_mhz, threads
        self._memory = bytearray(reg.MEMORY_BYTES)
        for address, value in reg.POWER_ON.items():
            self._memory[address] = value
        self._running: bytes | None = None  # the memory as it was at the start
        self._zone = 0
        self._rolls_sent = 0  # numbers each roll's noise, so zones drawn ahead and thrown away change nothing
        self._ahead: deque[NDArray[np.uint8]] = deque()
        self._ahead_for: tuple[Program, Optics] | None = None
        self._ahead_from_ns = 0  # when the next of them was expected to begin
        self._alterations: list[tuple[int, Callable[[Unit], Unit]]] = []

    def alter_unit(self, change: Callable[[Unit], Unit], after_s: float) -> None:
        """From the first zone that starts that much later, the unit is `change(unit)`."""
        self._alterations.append((self._clock.monotonic_ns() + round(after_s * 1e9), change))
        self._alter_if_due()

    def _alter_if_due(self) -> None:
        for due in [each for each in self._alterations if each[0] <= self._clock.monotonic_ns()]:
            self._alterations.remove(due)
            self.optics = self.optics.with_unit(due[1](self.optics.unit))

    def write(self, address: int, data: bytes) -> None:
        self._memory[address : address + len(data)] = data
        if not reg.START.read(self._memory):
            self._running = None
            self._ahead.clear()
        elif self._running is None and all(field.read(self._memory) for field in _NEEDED_TO_RUN):
            self._running, self._zone = bytes(self._memory), 0

    def lit_program(self) -> Program | None:
        """What it does, or would do if started, with the laser gate open. None before it has been configured."""
        if self._running is None and not reg.PLL1_ENABLE.read(self._memory):
            return None
        return self._read_program(self._running or bytes(self._memory), self._mcu.channels)

    def send_zone(self) -> NDArray[np.uint8] | None:
        """The bytes of the next zone's rolls, after which the clock stands at the last. None while it is stopped."""
        if self._running is None:
            return None
        self._alter_if_due()
        program = self._read_program(self._running, self._mcu.channels if self._mcu.gate_open else None)
        optics, now_ns = self.optics, self._clock.monotonic_ns()
        stale = optics.moves and now_ns != self._ahead_from_ns and not isinstance(self._clock, RealTimeClock)
        if stale or not self._ahead or self._ahead_for != (program, optics):
            self._draw_ahead(program, optics, now_ns)
        rolls = program.zones[self._zone]
        self._clock.advance(_duration_ns(rolls))
        optics.latest_ns[self._zone] = self._ahead_from_ns = self._clock.monotonic_ns()
        self._rolls_sent += len(rolls)
        self._zone = (self._zone + 1) % len(program.zones)
        return self._ahead.popleft()

    def _read_program(self, memory: bytes, channels: Channels | None) -> Program:
        return read_program(memory, self._xclk_mhz, channels, self.optics.unit.exposure_unit_ns)

    def _draw_ahead(self, program: Program, optics: Optics, now_ns: int) -> None:
        wire, first, cores = program.wire, self._zone, self._threads or core_count()
        if optics.start_ns is None:
            optics.start_ns = now_ns
        if self._ahead_for != (program, optics):
            optics.keep_only({roll.aim for rolls in program.zones for roll in rolls})
        fitting = max(_BYTES_AHEAD // (wire.h_rolls * wire.roll_bytes), cores)
        fitting = min(fitting, _MOVING_ZONES_A_CORE * cores) if optics.moves else fitting
        out = np.empty((min(fitting, wire.zones - first), wire.h_rolls, wire.roll_bytes), np.uint8)
        ends_ns = list(itertools.accumulate(map(_duration_ns, program.zones[first : first + len(out)])))

        def draw(index: int) -> None:
            seen = optics.at(optics.scene_time_s(now_ns + ends_ns[index]), program.zones[first + index])
            _draw_zone(program, seen, first + index, self._rolls_sent + index * wire.h_rolls, out[index])

        run_tasks(draw, len(out), self._threads)
        self._ahead, self._ahead_for = deque(out.reshape(len(out), -1)), (program, optics)


def _duration_ns(rolls: tuple[Roll, ...]) -> int:
    return sum(roll.duration_ns for roll in rolls)


def _draw_zone(program: Program, optics: Optics, zone: int, number: int, out: NDArray[np.uint8]) -> None:
    wire, rolls = program.wire, program.zones[zone]
    if wire.mode is WorkMode.GREY:
        light = optics.light(rolls[0].aim) if rolls[0].aim.flash else None
        write_image_packets(draw_grey(optics.steady_rates, light, rolls[0], optics.unit, number), wire, out)
    else:
        for index, roll in enumerate(rolls):
            light = optics.light(roll.aim)
            words = draw_histograms(light, roll, optics.unit, number + index, program.first_bin, wire.bins)
            if wire.mode is WorkMode.ECHO:
                words = find_echoes(words, program.first_bin, roll.taps, program.echo_format)
            else:
                words = by_pixel(words)
            write_image_packets(words[None], wire, out[index : index + 1])
    write_info_packets(wire, number, zone, out)
