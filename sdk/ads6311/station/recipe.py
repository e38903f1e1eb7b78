"""What a line captures, and the limits that it holds units to."""

import os
from pathlib import Path
from typing import Self

from pydantic import Field, field_validator, model_validator

from ads6311.calibration.capture import Recipe
from ads6311.calibration.record import Record
from ads6311.calibration.toml_file import load_toml
from ads6311_drivers.spec.bootloader import version_word
from ads6311_drivers.spec.mcu_registers import version

SIMULATED_RECIPE = Path(__file__).with_name("simulated.toml")
LEAST_GAP_M = 2.0  # SPADs that the sign's glare fires are blind for 1.7 m of range


class Verify(Record):
    """The data that the fit does not see."""

    spares_per_side: int = Field(default=2, ge=2, le=16)
    sign_m: float = Field(default=3.0, ge=1.5, le=20)
    sign_width_m: float = Field(default=0.6, ge=0.1, le=2)
    backdrop_m: float = Field(default=5.5, le=30)
    """Where the wall stands behind the sign."""
    wall_albedo: float = Field(default=0.5, gt=0, le=1)
    """At 940 nm. It scales `laser_strength`."""

    @model_validator(mode="after")
    def _check_gap(self) -> Self:
        if self.backdrop_m < self.sign_m + LEAST_GAP_M:
            raise ValueError(f"backdrop_m must be at least {LEAST_GAP_M:g} m more than sign_m")
        return self


class Limits(Record):
    """One for each measurement. None has a default, so that no line inherits the simulator's by accident."""

    min_laser_strength: float = Field(ge=0)
    max_laser_strength: float = Field(gt=0)
    max_bad_pixels: int = Field(ge=0)
    max_bad_cluster: int = Field(ge=0)
    max_hot_pixels: int = Field(ge=0)
    max_core_glare: float = Field(gt=0)
    max_local_glare: float = Field(ge=1)
    max_total_glare: float = Field(gt=0)
    max_fit_error: float = Field(gt=0)
    max_spare_spot_error: float = Field(gt=0, le=1)
    max_range_error_m: float = Field(gt=0, le=0.25)
    max_wrong_share: float = Field(ge=0, le=1)

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.min_laser_strength >= self.max_laser_strength:
            raise ValueError("min_laser_strength must be under max_laser_strength")
        return self

    def of(self, name: str) -> tuple[float | None, float]:
        """The lowest and the highest value that a measurement may have."""
        return getattr(self, f"min_{name}", None), getattr(self, f"max_{name}")


class StationRecipe(Record):
    """docs/station.md describes each entry."""

    name: str = Field(min_length=1, max_length=128, pattern=r"^\P{Cc}*$")
    firmware: str | None = None
    """The version that a unit's MCU must run."""
    capture: Recipe = Recipe()
    verify: Verify = Verify()
    limits: Limits

    @field_validator("firmware")
    @classmethod
    def _as_reported(cls, text: str | None) -> str | None:
        if text is None:
            return None
        if (word := version_word(text)) is None or "-" in text:
            raise ValueError('give it as `ads6311 firmware info` shows it, such as "1.6.0"')
        return version(word)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read and check a TOML file."""
        return load_toml(cls, path, "recipe", "A recipe is TOML in UTF-8. `ads6311 station recipe` prints a whole one.")

    @classmethod
    def simulated(cls) -> Self:
        """The recipe for simulated units."""
        return cls.load(SIMULATED_RECIPE)
