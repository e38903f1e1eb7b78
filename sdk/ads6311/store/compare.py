"""What differs between two revisions."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from pydantic import JsonValue

from ads6311.store.records import Revision
from ads6311.store.store import Store
from ads6311_core.geometry import COLS, ROWS
from ads6311_drivers.settings.lines import LaserLines

_GRID = np.meshgrid(np.linspace(0, ROWS - 1, 7), np.linspace(0, COLS - 1, 9))  # sources at which GSFs are compared


class Change(NamedTuple):
    """One field that differs. A side that lacks it has None, and an array is given by its sum or its mean."""

    name: str
    old: JsonValue
    new: JsonValue
    detail: str = ""


def diff(store: Store, old: Revision, new: Revision) -> list[Change]:
    """The fields of two records and of their calibrations that differ. They may be of two units, and in any state."""
    both = bool(old.payload and new.payload)
    before, after = (dict(_flatten(_fields(store, revision, both), "")) for revision in (old, new))
    changes = (_compare(name, before.get(name), after.get(name)) for name in before | after)
    return [change for change in changes if change]


def _fields(store: Store, revision: Revision, with_calibration: bool) -> dict[str, Any]:
    fields = revision.model_dump(mode="json", exclude={"revision", "state", "holds_for"})
    # A measurement's limits are in the recipe.
    fields["measurements"] = {each.name: each.value for each in revision.measurements}
    if with_calibration:
        calibration = store.read(revision)
        parts = calibration.model_dump(exclude={"serial"})
        parts["provenance"] = calibration.provenance.model_dump(mode="json")
        parts["lines"] = np.array((calibration.lines or LaserLines.level()).top_spad_rows)
        # Two fits may split one GSF into quite different modes, so compare what the modes add up to.
        kernels = calibration.gsf.kernels(*_GRID)
        parts["gsf"] = {"glare": kernels.sum((1, 2)), "kernels": kernels, "beam_profile": calibration.gsf.beam_profile}
        fields["calibration"] = parts
    return fields


def _flatten(fields: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _compare(name: str, old: Any, new: Any) -> Change | None:
    if not isinstance(old, np.ndarray) and not isinstance(new, np.ndarray):
        return None if old == new else Change(name, old, new)
    if np.shape(old) != np.shape(new):
        detail = f"mean; the shape went from {list(np.shape(old))} to {list(np.shape(new))}"
    elif np.array_equal(old, new):
        return None
    elif old.dtype == bool:
        return Change(name, int(old.sum()), int(new.sum()), f"{(new & ~old).sum()} new, {(old & ~new).sum()} gone")
    else:
        detail = f"mean; {(old != new).sum()} of {old.size} values differ, by at most {np.abs(new - old).max():.3g}"
    means = [None if side is None else float(side.mean(dtype=float)) for side in (old, new)]
    return Change(name, means[0], means[1], detail)
