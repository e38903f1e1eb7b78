"""The values that the MCU's registers must have, and may be given, under the laser's limits."""

from ads6311_core.errors import InputError, LimitError
from ads6311_drivers.settings.limits import Limits
from ads6311_drivers.spec import mcu_registers as mcu
from ads6311_drivers.spec.mcu_registers import Register, signed, word

SAFEGUARDS = {
    Register.ERROR_MASK: 0,
    Register.HEARTBEAT: 1,
    Register.EXPOSURE_REARM: 0,
    Register.SHORT_CIRCUIT_REPORTING: 1,
}


def check_raw_write(address: int, value: int, limits: Limits | None) -> int:
    """The signed number to write. Raises LimitError unless the allow-list has it."""
    allowed = _allow_list(limits)
    if not -0x8000 <= value <= 0xFFFF:
        raise InputError(f"{value} does not fit in an MCU register. Use -32768 to 65535.")
    if address not in allowed:
        names = ", ".join(f"{register.name} ({register:#04x})" for register in sorted(allowed))
        more = "" if limits else " The voltages and exposure timers need the rig's [limits]."
        raise LimitError(f"MCU register {address:#04x} may not be written raw. Only these may: {names}.{more}")
    values, number = allowed[Register(address)], signed(word(value))
    if number not in values:
        choice = f"{values[0]} to {values[-1]}" if len(values) > 1 else f"only {values[0]}"
        raise LimitError(f"{Register(address).name} = {number} would leave the laser's limits. Write {choice}.")
    return number


def steps(volts: float) -> int:
    """Rounded towards zero, so that a limit is never passed."""
    return int(round(abs(volts) * mcu.STEPS_PER_VOLT, 6))


def supply_settings(limits: Limits) -> dict[int, int]:
    return {
        Register.PVDD_TARGET: steps(limits.pvdd_v),
        Register.VOP_TARGET: -steps(limits.vop_v),
        Register.EXPOSURE_LIMIT: limits.timer_us,
        Register.WEAK_EXPOSURE_LIMIT: limits.timer_us,
        Register.LASER_SUPPLY: 1,
    }


def _allow_list(limits: Limits | None) -> dict[Register, range]:
    """The signed values that a raw write may give each register."""
    allowed = {Register(address): range(value, value + 1) for address, value in SAFEGUARDS.items()}
    allowed |= {
        Register.LASER_ENABLE: range(1),
        Register.ERROR_ACKNOWLEDGE: range(-0x8000, 0x8000),
        Register.WORK_MODE: range(7),
        Register.IMU_ENABLE: range(2),
        Register.IMU_PERIOD: range(1, 0x8000),
    }
    if limits:
        timer_us = range(mcu.EXPOSURE_LIMITS_US.start, limits.timer_us + 1)
        allowed |= {
            Register.PVDD_TARGET: range(mcu.MIN_PVDD, steps(limits.max_pvdd_v) + 1),
            Register.WEAK_PVDD_TARGET: range(steps(limits.max_pvdd_v) + 1),
            Register.VOP_TARGET: range(-steps(limits.max_vop_v), 1),
            Register.EXPOSURE_LIMIT: timer_us,
            Register.WEAK_EXPOSURE_LIMIT: timer_us,
        }
    return allowed
