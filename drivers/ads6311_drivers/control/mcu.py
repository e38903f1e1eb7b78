"""The module's MCU: what it is, its laser gate, its supplies, and whether all is well."""

import itertools
import logging
from collections.abc import Callable
from functools import partial

from ads6311_core.errors import DeviceError
from ads6311_drivers.clock import Clock
from ads6311_drivers.control.bus import Bus
from ads6311_drivers.control.gauges import Gauges
from ads6311_drivers.control.policy import SAFEGUARDS, check_raw_write, steps, supply_settings
from ads6311_drivers.control.status import Identity
from ads6311_drivers.settings.limits import Limits
from ads6311_drivers.spec import mcu_registers as mcu
from ads6311_drivers.spec.mcu_registers import BootOptions, Register, SupplyState, signed, word

SUPPLIES_S = 4.0  # the MCU gives the high voltages 2 s to settle, and measures them every 200 ms
WAIT_STEP_S = 0.01
PVDD_TOLERANCE_V, VOP_TOLERANCE_V = 0.3, 0.2  # the MCU's own, beyond which it warns
BLIND_WRITES = 3  # after a reset the gate's register reads 0 even if a write to it was lost
WAS_RESET = "its MCU was reset"

_UNSAFE_OPTIONS = BootOptions.NO_HEARTBEAT | BootOptions.NO_FAULT_HANDLING | BootOptions.NO_POWER_CONTROL
_TARGETS = Register.PVDD_TARGET, Register.VOP_TARGET

Check = Callable[[], str | None]
"""Gives the cause, if it finds a fault."""

_log = logging.getLogger(__name__)


class Alarm(Exception):
    """The cause of a fault. Whoever catches it turns the laser off."""


class Mcu:
    """Any method that writes or inspects may raise Alarm."""

    def __init__(self, bus: Bus, clock: Clock, limits: Limits | None) -> None:
        self._bus, self._clock, self._limits = bus, clock, limits
        self.gauges = Gauges(self.read)
        self.supplied = self.powered = self.firing = False
        """The supplies were asked for; they came on, and must stay so; the gate is meant to be open."""
        self._held: dict[int, int] = {}
        """What was written to the registers that safety rests on."""
        self._chosen = supply_settings(limits) if limits else {}
        self._turn = itertools.count()

    def read(self, address: int) -> int:
        return self._bus.use(lambda link: link.read_mcu(address))

    def write(self, address: int, value: int, *, hold: bool = False) -> None:
        with self._bus:
            if self.was_reset():  # then the gate must be the first to be written
                raise Alarm(WAS_RESET)
            self._write(address, value)
            if hold or address in self._held:
                self._held[address] = word(value)

    def was_reset(self) -> bool:
        return self.read(Register.ERROR_MASK) == mcu.MASK_AT_BOOT

    def laser_off(self) -> None:
        with self._bus:
            self.firing = False
            self._write(Register.LASER_ENABLE, 0)
            if self.was_reset():
                for _ in range(BLIND_WRITES - 1):
                    self._write(Register.LASER_ENABLE, 0)

    def laser_on(self) -> None:
        with self._bus:
            self.write(Register.LASER_ENABLE, 1)
            self.firing = True
            if self.was_reset():  # just before that write, so the exposure timer is no longer ours
                raise Alarm(WAS_RESET)

    def greet(self) -> Identity:
        """Close the gate, before it is even known that this is the MCU, and ask what it is."""
        self._bus.use(lambda link: link.write_mcu(Register.LASER_ENABLE, 0))
        if self.read(Register.RUNNING_IMAGE) == mcu.Image.BOOTLOADER:
            raise DeviceError("The module's MCU is in its bootloader. Run its firmware update again.")
        if (mcu_type := self.read(Register.MCU_TYPE)) not in mcu.MCU_TYPES:
            raise DeviceError(
                f"The MCU's type reads {mcu_type:#06x}, which is not one that this driver can keep safe. Check the "
                "wiring. If the module has another MCU or none, run it with its own software and listen_only = true."
            )
        self.laser_off()
        hardware = self.read(Register.HARDWARE_VERSION)
        return Identity(
            mcu_type=mcu_type,
            board=mcu.BOARDS.get(hardware, "unknown"),
            hardware_version=mcu.version(hardware),
            firmware_version=mcu.version(self.read(Register.FIRMWARE_VERSION)),
            bus="i2c" if self.read(Register.HOST_BUS) == mcu.HostBus.I2C else "spi",
        )

    def take_control(self) -> None:
        """Set the safeguards of an MCU that may just have booted. Its gate must have been closed."""
        with self._bus:
            self.powered, self._held = False, {}
            self._write(Register.ERROR_MASK, 0)
            for address, value in SAFEGUARDS.items():
                self.write(address, value, hold=True)

    def power_up(self, limits: Limits, raise_fault: Callable[[], None]) -> None:
        """The bus is free while it waits, so another thread may find a fault meanwhile, which `raise_fault` raises."""
        self._refuse_unsafe_firmware()
        self._confirm(partial(self._too_hot, Register.LASER_TEMPERATURE))
        self._clear_errors()
        self._wait(lambda: self.read(Register.SUPPLY_STATE) != SupplyState.FALLING)
        with self._bus:
            raise_fault()
            if self.read(Register.WEAK_PVDD_TARGET) > steps(limits.max_pvdd_v):
                self._chosen.setdefault(Register.WEAK_PVDD_TARGET, steps(limits.pvdd_v))
            for address, value in self._chosen.items():
                self.write(address, value, hold=True)
            self.supplied = True
            self.write(Register.SUPPLIES, 1)
        settled = self._wait(lambda: not self.supplied or self._settled() or bool(self._errors() or self.was_reset()))
        with self._bus:
            raise_fault()
            self.powered = True
            self.inspect(everything=True)
        if not settled:
            _log.warning(
                "PVDD or VOP is still off its target after %g s. Check that the board can make it.", SUPPLIES_S
            )

    def power_down(self) -> None:
        """The MCU takes the rails down in sequence, which goes on after the link is closed."""
        with self._bus:
            self.powered = False
            if self.read(Register.SUPPLY_STATE) != SupplyState.UNKNOWN:  # as after a reset, with nothing to take down
                self.write(Register.SUPPLIES, 0)
            self.supplied = False

    def inspect(self, *, everything: bool = False) -> None:
        """Look for a fault. What cannot change by itself, or only slowly, takes turns unless `everything` is set."""
        with self._bus:
            if self.was_reset():
                raise Alarm(WAS_RESET)
            if not self.powered:
                return
            urgent: list[Check] = [
                self._errors,
                partial(self._too_hot, Register.LASER_TEMPERATURE),
                self._supplies_lost,
                self._gate_changed,
            ]
            slow: list[Check] = [
                self._overvoltage,
                partial(self._too_hot, Register.RECEIVER_TEMPERATURE),
                *(partial(self._drifted, address) for address in self._held),
            ]
            for check in urgent + (slow if everything else [slow[next(self._turn) % len(slow)]]):
                self._confirm(check)

    def write_raw(self, address: int, value: int) -> None:
        number = check_raw_write(address, value, self._limits)
        if address == Register.LASER_ENABLE:
            return self.laser_off()
        self.write(address, number)
        if address in self._chosen or address == Register.WEAK_PVDD_TARGET:
            self._chosen[address] = number

    def _write(self, address: int, value: int) -> None:
        self._bus.write_checked(
            f"MCU register {address:#04x}",
            lambda link: link.write_mcu(address, word(value)),
            lambda link: link.read_mcu(address) == word(value),
        )

    def _confirm(self, check: Check) -> None:
        """Two flipped bits can pass the checksum, so a fault must show twice."""
        if check() and (cause := check()):
            raise Alarm(WAS_RESET if self.was_reset() else cause)

    def _wait(self, done: Callable[[], bool]) -> bool:
        deadline_ns = self._clock.monotonic_ns() + SUPPLIES_S * 1e9
        while not done():
            if self._clock.monotonic_ns() > deadline_ns:
                return False
            self._clock.sleep(WAIT_STEP_S)
        return True

    def _refuse_unsafe_firmware(self) -> None:
        unsafe = BootOptions(self.read(Register.BOOT_OPTIONS) & _UNSAFE_OPTIONS)
        if mcu.BOARDS.get(self.read(Register.HARDWARE_VERSION)) == "Mova":  # no firmware can switch its supplies
            unsafe &= ~BootOptions.NO_POWER_CONTROL
        if unsafe:
            raise DeviceError(f"The MCU's firmware was built with {unsafe.name}. Load one that keeps its safeguards.")
        for address in sorted(mcu.FIXED_CHANNELS):
            if self.read(address):
                raise DeviceError(
                    f"MCU register {address:#04x} is set to fire fixed laser channels, which concentrates the light. "
                    "Power-cycle the module."
                )

    def _clear_errors(self) -> None:
        """Only if there are any, as from then on the MCU answers a fault by erasing it and cutting the supplies."""

        def held() -> bool:
            return bool(self.read(Register.ERRORS)) or self.read(Register.RUN_STATE) == mcu.RunState.PROTECT

        def cleared() -> bool:
            self._bus.use(lambda link: link.write_mcu(Register.ERRORS, 0))
            return not held()

        if held():
            cause = self._errors() or "it is in its protect state"
            _log.warning("Clearing the module's earlier fault: %s.", cause)
            self.write(Register.ERROR_ACKNOWLEDGE, self.read(Register.ERRORS))
            self.write(Register.SUPPLIES, 0)
            if not self._wait(cleared):
                raise Alarm(cause)
            self.write(Register.ERROR_ACKNOWLEDGE, 0)

    def _settled(self) -> bool:
        pvdd_v, vop_v = (abs(self._chosen[target]) / mcu.STEPS_PER_VOLT for target in _TARGETS)
        return (
            self.read(Register.SUPPLY_STATE) == SupplyState.ON
            and abs(self.gauges.volts(Register.PVDD_MEASURED) - pvdd_v) <= PVDD_TOLERANCE_V
            and abs(self.gauges.volts(Register.VOP_MEASURED) - vop_v) <= VOP_TOLERANCE_V
        )

    def _errors(self) -> str | None:
        return "; ".join(self.gauges.faults())

    def _too_hot(self, register: Register) -> str | None:
        if self._limits and (celsius := self.gauges.celsius(register)) > (most := self._limits.max_temperature_c):
            board = "laser" if register == Register.LASER_TEMPERATURE else "receiver"
            return f"the {board} board's temperature is {celsius:.1f} C, over max_temperature_c={most:g}"
        return None

    def _supplies_lost(self) -> str | None:
        if (state := self.gauges.supplies()) != "on":
            return (
                f"its supplies are {state}, not on (an MCU whose errors were once cleared cuts them at the next fault)"
            )
        return None

    def _gate_changed(self) -> str | None:
        if bool(self.read(Register.LASER_ENABLE)) == self.firing:
            return None
        if self.firing:
            return f"the MCU turned the laser off, as it does when it hears nothing for {mcu.HEARTBEAT_S} s"
        return "something else turned the laser on"

    def _overvoltage(self) -> str | None:
        if limits := self._limits:
            for name, register, most_v, tolerance_v in (
                ("pvdd", Register.PVDD_MEASURED, limits.max_pvdd_v, PVDD_TOLERANCE_V),
                ("vop", Register.VOP_MEASURED, abs(limits.max_vop_v), VOP_TOLERANCE_V),
            ):
                if (volts := self.gauges.volts(register)) > most_v + tolerance_v:
                    return f"{name.upper()} measures {volts:.2f} V, over max_{name}_v={most_v:g}"
        return None

    def _drifted(self, address: int) -> str | None:
        if (value := self.read(address)) != self._held[address]:
            return (
                f"MCU register {Register(address).name} changed from {signed(self._held[address])} to {signed(value)}"
            )
        return None
