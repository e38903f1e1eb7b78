"""What the store knows about each time that a unit was calibrated."""

import enum
import math
import numbers
from collections.abc import Iterable, Iterator
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field, JsonValue, PositiveInt, field_validator

from ads6311.calibration.model import HoldsFor, Serial
from ads6311.calibration.record import Record
from ads6311_drivers.frames import Sampling

Name = Annotated[str, Field(max_length=256, pattern=r"^\P{Cc}*$")]
Remark = Annotated[str, Field(max_length=10_000, pattern=r"^[\P{Cc}\n]*$")]


class Measurement(Record):
    """One figure of a unit, with the limits that it was held to."""

    name: Name
    value: float | None
    """None where it could not be measured. NaN and infinity are kept as None."""
    unit: Name = ""
    low: float | None = None
    high: float | None = None

    @field_validator("value", mode="before")
    @classmethod
    def _drop_non_finite(cls, value: object) -> object:
        return None if isinstance(value, numbers.Real) and not math.isfinite(value) else value

    @property
    def passed(self) -> bool:
        """Whether the value is within its limits. A missing value is within none."""
        if self.value is None:
            return self.low is None and self.high is None
        return (self.low is None or self.value >= self.low) and (self.high is None or self.value <= self.high)


class Revocation(Record):
    """Who said that a revision must not be used, when, and why."""

    time: AwareDatetime
    operator: Name
    reason: Remark


class State(enum.StrEnum):
    """What has become of a revision. Only a serial's newest for each clock and pulse width can be served."""

    SERVED = "served"
    SUPERSEDED = "superseded"
    """It passed, and a later revision has taken its place. It is given only to those who ask for it by number."""
    WITHDRAWN = "withdrawn"
    """It passed, and the unit failed later."""
    FAILED = "failed"
    REVOKED = "revoked"


class Revision(Record):
    """One record of a unit. All but `revocation` and `state` is fixed when it is added."""

    serial: Serial
    revision: PositiveInt
    """Counts from 1 for each serial, in the order of adding, whatever the stations' clocks say."""
    verdict: Literal["PASS", "FAIL"]
    time: AwareDatetime
    station: Name
    operator: Name
    note: Remark
    recipe: dict[str, JsonValue]
    versions: dict[Name, Name]
    """Of the software, the firmware and whatever else took part."""
    measurements: tuple[Measurement, ...]
    payload: str | None
    """The SHA-256 of the calibration file. None for a unit that failed before it had one."""
    holds_for: HoldsFor | None = None
    """Of its calibration. A record that does not say counts for any settings."""
    revocation: Revocation | None = None
    state: State = State.SERVED

    def is_for(self, settings: Sampling | HoldsFor | None) -> bool:
        """Whether it is about that clock and pulse width. None stands for any."""
        return not (settings and self.holds_for and self.holds_for.mismatch(settings))

    @property
    def barred(self) -> str | None:
        """Why no product may have it, in words. None if it is served or superseded."""
        if revoked := self.revocation:
            return f"was revoked on {revoked.time:%Y-%m-%d}" + (f" ({revoked.reason})" if revoked.reason else "")
        if self.state is State.FAILED:
            outside = ", ".join(m.name for m in self.measurements if not m.passed) or self.note
            return "is a FAIL" + (f" ({outside})" if outside else "")
        return "was withdrawn by a later FAIL" if self.state is State.WITHDRAWN else None


def with_states(newest_first: Iterable[Revision]) -> Iterator[Revision]:
    """The revisions of one serial, each with the state that it and the later ones give it."""
    taken: set[HoldsFor | None] = set()
    withdrawn = False
    for revision in newest_first:
        failed = revision.verdict == "FAIL"
        if revision.revocation or failed or withdrawn:
            state = State.REVOKED if revision.revocation else State.FAILED if failed else State.WITHDRAWN
        else:
            state = State.SUPERSEDED if any(map(revision.is_for, taken)) else State.SERVED
        withdrawn |= state is State.FAILED
        taken.add(None if failed else revision.holds_for)  # a unit that fails does so under any settings
        yield revision.model_copy(update={"state": state})
