"""What the doctor finds."""

import json
import os
from collections import Counter
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Any

from ads6311_core.atomic import atomic_write


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    WARN = "warn"
    """It works, but something deserves a look."""
    SKIP = "skip"
    """The check could not be made, or could not tell."""


@dataclass(frozen=True)
class Check:
    name: str
    verdict: Verdict
    detail: str
    """What was seen."""
    advice: str = ""
    """What to do about it."""
    correction: dict[str, float] | None = None
    """Values of `Guesses` that would put it right."""


@dataclass(frozen=True)
class Report:
    source: str
    checks: tuple[Check, ...]
    facts: dict[str, Any]
    """What a bug report needs: versions, the rig, and the module's identity, telemetry and registers."""

    @property
    def passed(self) -> bool:
        return all(check.verdict is not Verdict.FAIL for check in self.checks)

    def __getitem__(self, name: str) -> Check:
        return {check.name: check for check in self.checks}[name]

    def __str__(self) -> str:
        lines, width = [], max(len(check.name) for check in self.checks)
        for check in self.checks:
            lines.append(f"{check.verdict.upper()}  {check.name:{width}}  {check.detail}")
            lines += [f"      {'':{width}}  {line}" for line in check.advice.splitlines()]
        tally = Counter(check.verdict for check in self.checks)
        counts = ", ".join(f"{tally[verdict]} {verdict}" for verdict in Verdict if tally[verdict])
        return "\n".join([*lines, f"{self.source}: {counts}."])

    def to_dict(self) -> dict[str, Any]:
        return {"source": self.source, "passed": self.passed, "checks": list(map(asdict, self.checks)), **self.facts}

    def save(self, path: str | os.PathLike[str]) -> None:
        """As JSON, to attach to a bug. It holds the rig's serial and paths, and no image."""
        with atomic_write(path) as file:
            file.write(json.dumps(self.to_dict(), indent=2).encode() + b"\n")
