"""The module maker's laser limits, and what is held to them."""

from typing import Self

from pydantic import Field, StrictFloat, model_validator

from ads6311_core.errors import LimitError
from ads6311_core.model import SettingsModel
from ads6311_drivers.settings.model import Settings
from ads6311_drivers.spec import registers as reg
from ads6311_drivers.spec import timing
from ads6311_drivers.spec.mcu_registers import EXPOSURE_LIMITS_US, EXPOSURE_OVERRUN_US, MIN_PVDD, STEPS_PER_VOLT

LEAST_PVDD_V = MIN_PVDD / STEPS_PER_VOLT
MOST_VOLTS = 65.0  # about the most that the regulators make, so a larger number is in another unit


class Limits(SettingsModel):
    """From the module's maker. None has a default, as no safe value is public."""

    pvdd_v: StrictFloat = Field(ge=LEAST_PVDD_V, le=MOST_VOLTS)
    """The laser supply to use."""
    vop_v: StrictFloat = Field(ge=-MOST_VOLTS, le=MOST_VOLTS)
    """The SPAD bias to use. It is negative, whichever sign it is given with."""
    max_pvdd_v: StrictFloat = Field(ge=LEAST_PVDD_V, le=MOST_VOLTS)
    max_vop_v: StrictFloat = Field(ge=-MOST_VOLTS, le=MOST_VOLTS)
    """A magnitude."""
    max_exposure_us: StrictFloat = Field(gt=0)
    """How long a laser channel may fire in one roll."""
    max_duty_cycle: StrictFloat = Field(gt=0, lt=1)
    """Pulse width over laser period. A 1 would be no limit at all, and is likely to have meant 1 %."""
    max_temperature_c: StrictFloat = Field(gt=-273.15, le=200)

    @property
    def timer_us(self) -> int:
        """The setting of the MCU's exposure timer that ends an exposure within the limit."""
        return min(int(self.max_exposure_us) - EXPOSURE_OVERRUN_US, EXPOSURE_LIMITS_US[-1])

    @property
    def longest_exposure_us(self) -> float:
        """The limit, or less where the MCU's timer cannot be set that long."""
        return min(self.max_exposure_us, self.timer_us + EXPOSURE_OVERRUN_US)

    def check(self, settings: Settings) -> None:
        """Raise LimitError if these settings would break a limit."""
        sampling = settings.sampling
        if settings.laser_outputs and sampling.pulse_width_ns and sampling.laser_period_ns:
            duty = sampling.pulse_width_ns / sampling.laser_period_ns
            self._check_firing(settings.exposure, settings.guesses.exposure_unit_us, duty, "The settings ask")

    def check_memory(self, memory: reg.Memory, exposure_unit_us: float) -> None:
        """Raise LimitError if a chip with these registers and this ROI memory would break a limit in any zone."""
        for zone in range(reg.V_ROLL_NUM.read(memory) + 1):
            start = reg.ROI_ADDRESS + 2 * zone * reg.zone_words(memory)
            cells = range(start, start + 2 * (reg.TX_EN.address + 1), 2)
            words = [int(memory[cell]) | int(memory[cell + 1]) << 8 for cell in cells]
            if reg.TX_EN.read(words):
                code = reg.EXPO_PLSWC.read(words), min(reg.EXPO_PLSWF.read(words), reg.MAX_PLSWF)
                width_clocks = timing.pulse_width_ns(*code, 1000, reg.PLL1_OD.read(memory))
                duty = width_clocks / (reg.EXPO_LASPRD.read(words) + 1)
                self._check_firing(reg.SUB_EXPOTIME.read(words), exposure_unit_us, duty, f"Zone {zone} would ask")

    def _check_firing(self, exposure: int, unit_us: float, duty: float, who_asks: str) -> None:
        if exposure * unit_us > self.longest_exposure_us:
            name = "max_exposure_us" if self.longest_exposure_us == self.max_exposure_us else "the MCU's timer"
            raise LimitError(
                f"{who_asks} for an exposure of {exposure * unit_us:g} us, but {name} allows "
                f"{self.longest_exposure_us:g}. Use an exposure of at most {int(self.longest_exposure_us / unit_us)}."
            )
        if round(duty, 12) > self.max_duty_cycle:
            raise LimitError(
                f"{who_asks} for a duty cycle (pulse width over laser period) of {duty:.4g}, but max_duty_cycle "
                f"allows {self.max_duty_cycle:g}. Shorten the pulse, or lengthen the laser period."
            )

    @model_validator(mode="after")
    def _agree(self) -> Self:
        for name, used, most in (("pvdd_v", self.pvdd_v, self.max_pvdd_v), ("vop_v", self.vop_v, self.max_vop_v)):
            if abs(used) > abs(most):
                raise LimitError(f"{name}={used:g} is beyond max_{name}={most:g}. Check both with the module's maker.")
        if self.timer_us not in EXPOSURE_LIMITS_US:
            raise LimitError(
                f"max_exposure_us={self.max_exposure_us:g} cannot be enforced: the MCU's timer ends an exposure after "
                f"{EXPOSURE_LIMITS_US[0] + EXPOSURE_OVERRUN_US} us at the soonest. Check the limit's unit."
            )
        return self
