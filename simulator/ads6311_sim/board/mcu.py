"""The module's microcontroller: its application's registers, with the traps that the real firmware has."""

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from ads6311_drivers.links.lines import MAX_WAITING_LINES, report
from ads6311_drivers.spec import mcu_registers as mcu
from ads6311_drivers.spec.bootloader import NO_FLASH_HARDWARE, Stamp
from ads6311_drivers.spec.mcu_registers import DriverFlags, Errors, Register, RunState, SupplyState, Warnings
from ads6311_sim.board.boards import Board
from ads6311_sim.board.bootloader import TIMERS, Bootloader
from ads6311_sim.board.data_flash import DataFlash
from ads6311_sim.board.timers import Timers
from ads6311_sim.firmware import ProgramFlash

UPDATE_REQUEST_S = 0.1
BOOT_S = 0.05  # the real figure is not public
RISE_S, FALL_S = 0.05, 0.6
MEASURE_S, THERMOMETER_S = 0.2, 1.0
IDLE_C, FIRING_C, WARMING_S = 30.0, 38.0, 60.0
MIN_IMU_PERIOD_MS = 25  # a report takes this long at 19200 baud
_MAX_PVDD = 6460  # where the regulator's formula ends
_PVDD_WARNING, _PVDD_ERROR, _VOP_WARNING = 30, 200, 20  # off target, in 10 mV
_FIRING_MA = 120
_BOOT_EXPOSURE_US = 1000


class Channels(NamedTuple):
    """The laser channels that the MCU steps through, one a zone."""

    first: int
    number: int

    def of(self, zone: int) -> int | None:
        """The channel that lights a zone, if the laser has it."""
        channel = self.first + zone % self.number
        return channel if channel < mcu.LASER_CHANNELS else None


class Strain(NamedTuple):
    """What is physically wrong with the board. It outlasts a reset."""

    temperature_c: float | None = None
    driver_flags: int = 0
    pvdd_error_v: float = 0.0
    vop_error_v: float = 0.0
    supplies_stuck: bool = False


class VirtualMcu:
    """Registers that it does not act on are stored. Its SPI, I2C and UART ports all lead here.

    With `bench_supply`, the chip and the laser have power and nothing watches the heartbeat, until the host first
    touches the error mask, the supplies or the heartbeat. That lets a test of the chip alone skip the bring-up.
    With `held_c`, its thermometers stay at that temperature.
    """

    def __init__(
        self, timers: Timers, board: Board, *, bench_supply: bool = False, seed: int = 0, held_c: float | None = None
    ) -> None:
        self.board, self.timers, self._held_c = board, timers, held_c
        self.program, self.flash = ProgramFlash(board.hardware_version), DataFlash(timers, seed)
        self.bootloader: Bootloader | None = None
        """There while it runs instead of the application."""
        self.on_power_lost: Callable[[], None] = lambda: None
        self.printed: deque[tuple[int, str]] = deque(maxlen=MAX_WAITING_LINES)
        """Lines that wait for the UART, each with its time."""
        self.boots = 0
        self._strain = Strain()
        self._temperature_c = IDLE_C if held_c is None else held_c
        self._chip_powered = self._bench_supply = False
        with timers:
            self._boot(after_s=0)
        self._bench_supply = bench_supply

    @property
    def answering(self) -> bool:
        with self.timers:
            return self.timers.now_ns >= self._booted_ns

    @property
    def gate_open(self) -> bool:
        with self.timers:
            return self._gate_open

    @property
    def chip_powered(self) -> bool:
        with self.timers:
            return self._chip_powered or self._bench_supply

    @property
    def firing(self) -> bool:
        """Whether the chip's triggers give light."""
        with self.timers:
            return self._gate_open and (self._bench_supply or self._supplies is SupplyState.ON)

    @property
    def error_pin(self) -> bool:
        with self.timers:
            return self._errors not in (0, self._registers[Register.ERROR_ACKNOWLEDGE])

    @property
    def channels(self) -> Channels:
        first = self.read(Register.CHANNEL_OFFSET)
        return Channels(first, self.read(Register.CHANNEL_COUNT) or max(mcu.LASER_CHANNELS - 2 * first, 1))

    def read(self, address: int) -> int:
        """This alone does not feed the heartbeat, so a test can look without changing anything."""
        with self.timers:
            if self.bootloader:
                return self.bootloader.read(address)
            if address == Register.FLASH_STATE:
                return int(self.flash.state)
            return self._registers[address] if address < mcu.COUNT else 0

    def write(self, address: int, value: int, *, from_shell: bool = False) -> None:
        with self.timers:
            if self.bootloader:
                self.bootloader.write(address, value)
            elif address == Register.ERRORS:
                self._clearing |= value == 0
                self._check_faults()
            elif address < mcu.COUNT:
                self._registers[address] = value
                self._obey(address, value, from_shell)

    def feed_heartbeat(self) -> None:
        """An SPI or I2C command was accepted."""
        with self.timers:
            self.timers.set("heartbeat", mcu.HEARTBEAT_S, self._miss_heartbeat)

    def reset(self, off_s: float = 0) -> None:
        """It first stays without power for `off_s`."""
        with self.timers:
            self._boot(after_s=off_s + BOOT_S)

    def strain(self, **changes: float | None) -> None:
        """Change fields of its `Strain`. It measures them at once."""
        with self.timers:
            self._strain = Strain(**{**self._strain._asdict(), **changes})
            self._registers[Register.LASER_TEMPERATURE] = self._thermometer()
            self._measure()

    def print(self, text: str) -> None:
        self.printed.append((self.timers.now_ns, text))

    def _boot(self, after_s: float) -> None:
        board = self.board
        self.boots += 1
        self._booted_ns = self.timers.after(after_s)
        for name in (*TIMERS, "update"):
            self.timers.cancel(name)
        self.flash.reset()
        self.bootloader = None if self.program.boots else Bootloader(self)
        firmware = self.program.version(Stamp.FIRMWARE_VERSION)
        unswitched = mcu.BootOptions.POWER_AT_BOOT | mcu.BootOptions.NO_POWER_CONTROL
        self._options = options = self.program.options | unswitched * board.always_powered
        self._registers = [0] * mcu.COUNT
        for address, value in {
            Register.MCU_TYPE: 0xA239,
            Register.FLASH_MAX_LENGTH: 8192,
            Register.RUN_STATE: RunState.NORMAL,
            Register.BOOT_OPTIONS: options,
            Register.FIRMWARE_VERSION: firmware,
            Register.HARDWARE_VERSION: self.program.version(Stamp.HARDWARE_VERSION),
            Register.BOARD_VARIANT: board.variant,
            Register.HOST_BUS: board.bus,
            Register.RUNNING_IMAGE: mcu.Image.APPLICATION,
            Register.PVDD_TARGET: board.boot_pvdd,
            Register.VOP_TARGET: mcu.word(board.boot_vop),
            Register.ERROR_MASK: mcu.MASK_AT_BOOT,
            Register.EXPOSURE_LIMIT: _BOOT_EXPOSURE_US,
            Register.WEAK_EXPOSURE_LIMIT: _BOOT_EXPOSURE_US,
            Register.HEARTBEAT: not options & mcu.BootOptions.NO_HEARTBEAT,
        }.items():
            self._registers[address] = int(value)
        self.exposure_limit_us = _BOOT_EXPOSURE_US
        self._gate_open = True  # although the register reads 0
        self._errors, self._clearing, self._bench_supply = 0, False, False
        self._supplies, self._supplies_wanted = SupplyState.UNKNOWN, False
        self.timers.cancel("supplies")
        self.timers.cancel("imu")
        self.feed_heartbeat()
        self._cut_chip()
        if not self.bootloader:
            self.print(f"Hawk transmitter, firmware v{mcu.version(firmware)} (simulated)")
            if options & mcu.BootOptions.POWER_AT_BOOT:
                self._switch_supplies(on=True)
        self._take_temperature()
        self._measure()

    def _obey(self, address: int, value: int, from_shell: bool) -> None:
        if self._bench_supply and address in (Register.ERROR_MASK, Register.SUPPLIES, Register.HEARTBEAT):
            self._bench_supply = False
            if not self._chip_powered:
                self._cut_chip()
        match address:
            case Register.LASER_ENABLE:
                self._gate_open = value != 0
            case Register.PVDD_TARGET:
                self._registers[address] = max(mcu.signed(value), mcu.MIN_PVDD)
            case Register.WEAK_PVDD_TARGET:
                self._registers[address] = min(value, self.board.max_weak_pvdd)
            case Register.EXPOSURE_LIMIT if value in mcu.EXPOSURE_LIMITS_US:
                self.exposure_limit_us = value
            case Register.SUPPLIES if not (self._options & mcu.BootOptions.NO_POWER_CONTROL):
                if not value or from_shell or not self._errors:
                    self._switch_supplies(on=value != 0)
            case Register.ERROR_MASK | Register.SHORT_CIRCUIT_REPORTING:
                self._measure()
            case Register.IMU_ENABLE | Register.IMU_PERIOD:
                self._await_imu()
            case Register.UPDATE_REQUEST if value == mcu.Image.BOOTLOADER:
                self.timers.set("update", UPDATE_REQUEST_S, self._enter_bootloader)
            case Register.FLASH_OFFSET_LOW:
                self.flash.offset = self._registers[Register.FLASH_OFFSET_HIGH] << 16 | value
            case Register.FLASH_COMMAND if not from_shell and self.board.hardware_version != NO_FLASH_HARDWARE:
                self.flash.command(value)
            case Register.FLASH_DATA if not from_shell:
                self.flash.listen()

    def _enter_bootloader(self) -> None:
        self.program.flag = mcu.Image.BOOTLOADER
        self.reset()

    def _miss_heartbeat(self) -> None:
        """The gate that a reset left open stays so, as its register is 0 already."""
        self.feed_heartbeat()  # it goes on watching, and so also ends what the shell starts
        registers = self._registers
        if registers[Register.HEARTBEAT] and registers[Register.LASER_ENABLE] and not self._bench_supply:
            registers[Register.LASER_ENABLE], self._gate_open = 0, False
            self.print("heartbeat lost, laser off")

    def _switch_supplies(self, *, on: bool) -> None:
        self._supplies_wanted = on
        if on and self._supplies in (SupplyState.UNKNOWN, SupplyState.OFF):
            self._set_supplies(SupplyState.RISING)
            self.timers.set("supplies", RISE_S, self._finish_rising)
        elif not on and self._supplies not in (SupplyState.FALLING, SupplyState.OFF):
            self._set_supplies(SupplyState.FALLING)
            self.timers.set("supplies", FALL_S, self._finish_falling)

    def _finish_rising(self) -> None:
        if self._strain.supplies_stuck:
            self.timers.set("supplies", MEASURE_S, self._finish_rising)
            return
        self._chip_powered = True
        self._set_supplies(SupplyState.ON)

    def _finish_falling(self) -> None:
        self._cut_chip()
        self._set_supplies(SupplyState.OFF)
        self._switch_supplies(on=self._supplies_wanted)  # a request made meanwhile has waited

    def _set_supplies(self, state: SupplyState) -> None:
        self._supplies, self._registers[Register.SUPPLY_STATE] = state, int(state)
        self.print(f"supplies {state.name.lower()}")

    def _cut_chip(self) -> None:
        self._chip_powered = False
        self.on_power_lost()

    def _take_temperature(self) -> None:
        self.timers.set("thermometer", THERMOMETER_S, self._take_temperature)
        settled_c = (FIRING_C if self.firing else IDLE_C) if self._held_c is None else self._held_c
        self._temperature_c += (settled_c - self._temperature_c) * -math.expm1(-THERMOMETER_S / WARMING_S)
        self._registers[Register.LASER_TEMPERATURE] = self._thermometer()
        if self.board.monitors_receiver:
            self._registers[Register.RECEIVER_TEMPERATURE] = round(self._temperature_c * mcu.STEPS_PER_DEGREE)

    def _thermometer(self) -> int:
        forced_c = self._strain.temperature_c
        return mcu.word(round((self._temperature_c if forced_c is None else forced_c) * mcu.STEPS_PER_DEGREE))

    def _measure(self) -> None:
        self.timers.set("measure", MEASURE_S, self._measure)
        registers, board, strain, on = self._registers, self.board, self._strain, self._supplies is SupplyState.ON
        pvdd_target, vop_target = registers[Register.PVDD_TARGET], -mcu.signed(registers[Register.VOP_TARGET])
        pvdd = min(pvdd_target, _MAX_PVDD) + round(strain.pvdd_error_v * mcu.STEPS_PER_VOLT)
        vop = sorted((*board.vop_span, vop_target))[1] + round(strain.vop_error_v * mcu.STEPS_PER_VOLT)
        registers[Register.PVDD_MEASURED], registers[Register.VOP_MEASURED] = on * max(pvdd, 0), on * max(vop, 0)
        if board.variant == 1:
            registers[Register.PVDD_CURRENT] = self.firing * _FIRING_MA
        else:
            registers[Register.WEAK_PVDD_MEASURED] = on * registers[Register.WEAK_PVDD_TARGET]
        if board.monitors_receiver:
            registers[Register.DV11] = registers[Register.SV11] = self._chip_powered * 1100
        registers[Register.WARNINGS] = on * (
            Warnings.PVDD * (abs(pvdd - pvdd_target) > _PVDD_WARNING)
            | Warnings.VOP * (abs(vop - vop_target) > _VOP_WARNING)
        )
        flags = strain.driver_flags
        if not registers[Register.SHORT_CIRCUIT_REPORTING]:
            flags &= ~int(DriverFlags.SHORTED_CHANNEL)
        registers[Register.LASER_DRIVER_FLAGS] = on * DriverFlags.SUPPLY_GOOD * 0x0101 | flags
        self._check_faults(
            Errors.LASER_DRIVER * bool(flags) | Errors.PVDD * (on and abs(pvdd - pvdd_target) > _PVDD_ERROR)
        )

    def _check_faults(self, present: int = 0) -> None:
        """A fault cuts neither the laser nor the power, unless the host has ever cleared the errors."""
        if new := present & ~self._registers[Register.ERROR_MASK] & ~self._errors:
            self._errors |= new
            self._registers[Register.RUN_STATE] = int(RunState.PROTECT)
            self.print(report(f"$ERR,{self._errors:04X}"))
        if self._errors and self._clearing:
            self._errors, self._registers[Register.RUN_STATE] = 0, int(RunState.NORMAL)
            self._switch_supplies(on=False)
        self._registers[Register.ERRORS] = self._errors

    def _await_imu(self) -> None:
        self.timers.cancel("imu")
        if self.board.has_imu and self._registers[Register.IMU_ENABLE]:
            self.timers.set("imu", max(self._registers[Register.IMU_PERIOD], MIN_IMU_PERIOD_MS) / 1e3, self._report_imu)

    def _report_imu(self) -> None:
        """The module stands still and level."""
        self.print(report(f"$IMU,{(self.timers.now_ns - self._booted_ns) // 10**6},0.00,0.00,9.81,0.00,0.00,0.00"))
        self._await_imu()
