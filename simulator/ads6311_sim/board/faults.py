"""What can be made to go wrong with a simulated module's links and MCU."""

import inspect
import math
import random
from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter, ValidationError

from ads6311_core.errors import InputError
from ads6311_drivers.spec.mcu_registers import DriverFlags
from ads6311_sim.board.mcu import Strain, VirtualMcu

_MAX_S = 1e6
Count = Annotated[int, Field(ge=1, le=10**9)]
Seconds = Annotated[float, Field(gt=0, le=_MAX_S)]
Volts = Annotated[float, Field(ge=-60, le=60)]
Link = Literal["control", "data", "uart"]

FAULTS: dict[str, Callable[..., None]] = {}
"""By name. Each one's docstring says what it does, and its arguments are the options of `inject`."""


class Faults:
    """The state of a module's faults, which its links consult."""

    def __init__(self, mcu: VirtualMcu, seed: int) -> None:
        self.mcu, self.timers = mcu, mcu.timers
        self.random = random.Random(seed)
        self.owed = dict.fromkeys(("mcu", "chip", "lost-roll", "short-transfer"), 0)
        """How many more transfers each of these is to spoil."""
        self.until_ns = dict.fromkeys(("control", "data", "uart", "stall"), 0.0)
        self.unplugs = dict.fromkeys(("control", "data", "uart"), 0)

    def inject(self, name: str, after_s: float, **options: object) -> None:
        if not 0 <= after_s <= _MAX_S:
            raise InputError(f"after_s={after_s} is out of range. Use 0 (now) to {_MAX_S:g}.")
        action = _bind(name, options)
        with self.timers:
            self.timers.set(object(), after_s, lambda: FAULTS[name](self, **action))

    def take(self, name: str) -> bool:
        """Whether this transfer is one to spoil."""
        with self.timers:
            due = self.owed[name] > 0
            self.owed[name] -= due
            return due

    def lasting(self, name: str) -> bool:
        """Whether a link is unplugged, or the stream stalled."""
        with self.timers:
            return self.timers.now_ns < self.until_ns[name]

    def garble(self, bus: str, data: bytes) -> bytes:
        """The bytes, with one bit flipped if that is due."""
        if not data or not self.take(bus):
            return data
        return (int.from_bytes(data) ^ 1 << self.random.randrange(8 * len(data))).to_bytes(len(data))

    def hold(self, name: str, duration_s: float | None) -> None:
        until_ns = math.inf if duration_s is None else self.timers.after(duration_s)
        self.until_ns[name] = max(self.until_ns[name], until_ns)

    def strain(self, field: str, value: float, duration_s: float | None) -> None:
        self.mcu.strain(**{field: value})
        self.timers.cancel(field)
        if duration_s is not None:
            self.timers.set(field, duration_s, lambda: self.mcu.strain(**{field: getattr(Strain(), field)}))


def _bind(name: str, options: dict[str, object]) -> dict[str, object]:
    """The options as the fault takes them, checked now and not when it strikes."""
    parameters = dict(list(inspect.signature(FAULTS[name]).parameters.items())[1:])
    checked = {}
    for option, value in options.items():
        if option not in parameters:
            raise InputError(f"The fault {name} has no option {option!r}. It takes: {', '.join(parameters) or 'none'}.")
        try:
            checked[option] = TypeAdapter(parameters[option].annotation).validate_python(value)
        except ValidationError as error:
            raise InputError(f"{option}={value!r} cannot be used for {name}. {error.errors()[0]['msg']}.") from error
    return checked


def _fault(action: Callable[..., None]) -> Callable[..., None]:
    FAULTS[action.__name__.strip("_").replace("_", "-")] = action
    return action


@_fault
def _bit_errors(faults: Faults, count: Count = 1, bus: Literal["mcu", "chip"] = "mcu") -> None:
    """Flip one bit in each of the next exchanges on a control bus. On the chip's, it hits the data."""
    faults.owed[bus] += count


@_fault
def _lost_roll(faults: Faults, count: Count = 1) -> None:
    """The next zones never arrive."""
    faults.owed["lost-roll"] += count


@_fault
def _short_transfer(faults: Faults, count: Count = 1) -> None:
    """The next zones are cut off at a random byte."""
    faults.owed["short-transfer"] += count


@_fault
def _stall(faults: Faults, duration_s: Seconds | None = 0.5) -> None:
    """No data comes for a while, or with None ever again."""
    faults.hold("stall", duration_s)


@_fault
def _unplug(faults: Faults, duration_s: Seconds | None = 0.5, link: Link | Literal["all"] = "all") -> None:
    """A link's cable is pulled for a while, or with None for good. The module keeps its power."""
    for name in faults.unplugs if link == "all" else (link,):
        faults.hold(name, duration_s)
        faults.unplugs[name] += 1


@_fault
def _mcu_reset(faults: Faults) -> None:
    """The supplies drop, the chip forgets its registers, errors are masked and the laser gate opens."""
    faults.mcu.reset()


@_fault
def _power_cut(faults: Faults, duration_s: Seconds = 0.5) -> None:
    """A reset, after a while with no answer. What was being written to either flash is lost."""
    faults.mcu.reset(off_s=duration_s)


@_fault
def _laser_fault(
    faults: Faults,
    flags: Annotated[int, Field(ge=2, le=0xFFFF)] = DriverFlags.OVERVOLTAGE,
    duration_s: Seconds | None = 1.0,
) -> None:
    """A laser driver raises these DriverFlags. The error stays set after they have gone."""
    faults.strain("driver_flags", int(flags), duration_s)


@_fault
def _pvdd_fault(faults: Faults, error_v: Volts = 3.0, duration_s: Seconds | None = 1.0) -> None:
    """The laser supply is off target: a warning beyond 0.3 V, and an error beyond 2 V."""
    faults.strain("pvdd_error_v", error_v, duration_s)


@_fault
def _vop_drift(faults: Faults, error_v: Volts = 0.5, duration_s: Seconds | None = 1.0) -> None:
    """The SPAD bias is off target, which is only ever a warning."""
    faults.strain("vop_error_v", error_v, duration_s)


@_fault
def _overheat(
    faults: Faults, temperature_c: Annotated[float, Field(ge=-100, le=300)] = 95.0, duration_s: Seconds | None = None
) -> None:
    """The laser board has this temperature. The MCU does nothing about it."""
    faults.strain("temperature_c", temperature_c, duration_s)


@_fault
def _stuck_supplies(faults: Faults, duration_s: Seconds | None = None) -> None:
    """Supplies that are switched on never finish rising."""
    faults.strain("supplies_stuck", True, duration_s)
