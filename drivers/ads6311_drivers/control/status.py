"""What a module tells about itself."""

from dataclasses import dataclass

from ads6311_drivers.spec.mcu_registers import DriverFlags, Errors, Warnings

_ERRORS: dict[int, str] = {
    Errors.PVDD_PEAK_CURRENT: "PVDD draws too much peak current",
    Errors.LASER_DRIVER: "a laser driver reports a fault",
    Errors.PVDD: "PVDD is more than 2 V off its target",
    Errors.VOP: "VOP is out of range",
    Errors.DV11: "DV11 is outside 0.8 to 1.4 V",
    Errors.SV11: "SV11 is outside 0.8 to 1.4 V",
}
_WARNINGS: dict[int, str] = {
    Warnings.AVERAGE_CURRENT: "PVDD draws too much average current",
    Warnings.PVDD: "PVDD is more than 0.3 V off its target",
    Warnings.VOP: "VOP is more than 0.2 V off its target",
}


@dataclass(frozen=True, kw_only=True)
class Identity:
    mcu_type: int
    """0xA239 on the vendor's boards."""
    board: str
    """Such as "Demo4v3", or "unknown"."""
    hardware_version: str
    """Such as "4.0.4"."""
    firmware_version: str
    bus: str
    """"spi" or "i2c"."""


@dataclass(frozen=True, kw_only=True)
class Telemetry:
    """One reading of the MCU. A value that this board does not measure is None."""

    time_ns: int
    """On the clock of the frames' bands."""
    laser_temperature_c: float
    receiver_temperature_c: float | None
    pvdd_v: float
    weak_pvdd_v: float
    vop_v: float
    """Negative."""
    dv11_v: float | None
    sv11_v: float | None
    pvdd_current_ma: int | None
    supplies: str
    """"on", "off", "rising", "falling" or "unknown"."""
    laser_on: bool
    protected: bool
    """The MCU is in its protect state, and ignores requests for power."""
    faults: tuple[str, ...]
    """The errors that the MCU holds, in words."""
    warnings: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Statistics:
    """Counts over all of a device's streams."""

    frames: int = 0
    """Handed to the consumer."""
    dropped: int = 0
    """Images that never reached it: the sum of the frames' `dropped_before`."""
    incomplete: int = 0
    """Frames with a band missing."""
    reconnections: int = 0


def describe_errors(errors: int, *drivers: DriverFlags) -> tuple[str, ...]:
    """The MCU's error bits in words, with what each laser driver's flags add."""
    details = [
        f"driver {number}: {str(flag.name).lower().replace('_', ' ')}"
        for number, flags in enumerate(drivers, 1)
        for flag in flags & ~DriverFlags.SUPPLY_GOOD
    ]
    driver = _ERRORS[Errors.LASER_DRIVER] + (f" ({', '.join(details)})" if details else "")
    return _in_words(errors, _ERRORS | {Errors.LASER_DRIVER: driver})


def describe_warnings(warnings: int) -> tuple[str, ...]:
    return _in_words(warnings, _WARNINGS)


def _in_words(bits: int, meanings: dict[int, str]) -> tuple[str, ...]:
    return tuple(meanings.get(1 << bit, f"unknown bit {bit} is set") for bit in range(16) if bits >> bit & 1)
