"""What a run found."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ads6311.calibration import Calibration
from ads6311.calibration.capture.bench import Pixel, Retake
from ads6311.station.measure import MEASUREMENTS
from ads6311.station.recipe import StationRecipe
from ads6311.station.sign import SignTest
from ads6311.store import Measurement


class StepTime(NamedTuple):
    name: str
    seconds: float
    resumed: bool = False
    """Its capture was kept from an interrupted run."""


@dataclass(frozen=True, kw_only=True)
class Result:
    """One unit's verdict, and all that it rests on."""

    serial: str
    measurements: tuple[Measurement, ...]
    time: datetime
    simulated: bool
    recipe: StationRecipe
    versions: dict[str, str]
    steps: tuple[StepTime, ...]
    retakes: tuple[Retake, ...]
    captures: Path
    """The folder with the raw captures."""
    calibration: Calibration = field(repr=False)
    sign: SignTest = field(repr=False)
    worst_spot: Pixel
    """The row and column of the lamp spot that gave `local_glare`."""
    revision: int | None = None
    """In the store. None, like the station and the operator, for a run that is not recorded."""
    station: str | None = None
    operator: str | None = None

    @property
    def failures(self) -> list[Measurement]:
        """The measurements beyond their limits, the likeliest cause first."""
        return [each for each in self.measurements if not each.passed]

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def verdict(self) -> Literal["PASS", "FAIL"]:
        return "PASS" if self.passed else "FAIL"

    @property
    def reasons(self) -> list[str]:
        """Each failure in words."""
        return [
            f"{each.name} is {figure(each.value)}, and must be {limits_in_words(each)}: {MEASUREMENTS[each.name][1]}"
            + ", in the view of row {}, column {}".format(*self.worst_spot) * (each.name == "local_glare")
            for each in self.failures
        ]

    def facts(self) -> dict[str, Any]:
        """All but the arrays, as JSON values."""
        return {
            "serial": self.serial,
            "verdict": self.verdict,
            "failures": [each.name for each in self.failures],
            "measurements": [each.model_dump() | {"passed": each.passed} for each in self.measurements],
            "wrong_share_before": self.sign.before.wrong_share,
            "worst_spot": self.worst_spot,
            "time": self.time.isoformat(),
            **{name: getattr(self, name) for name in ("revision", "station", "operator", "simulated", "versions")},
            "recipe": self.recipe.model_dump(mode="json"),
            "steps": [step._asdict() for step in self.steps],
            "retakes": [retake._asdict() for retake in self.retakes],
            "captures": str(self.captures),
        }


def figure(value: float | None) -> str:
    if value is None:
        return "unknown"
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def limits_in_words(measurement: Measurement) -> str:
    high = f"{measurement.high:g}"
    return f"at most {high}" if measurement.low is None else f"{measurement.low:g} to {high}"
