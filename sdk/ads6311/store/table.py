"""The measurements as a CSV file."""

import codecs
import csv
import os
from collections.abc import Iterable

from ads6311.store.records import Revision
from ads6311_core.atomic import atomic_write

RECORD_COLUMNS = ("serial", "revision", "verdict", "state", "time", "station", "operator", "note")
MEASUREMENT_COLUMNS = ("measurement", "value", "unit", "low", "high", "passed")

# A spreadsheet runs a cell that starts with one of these. The apostrophe is listed so that the guard can be undone.
_FORMULA_STARTS = ("=", "+", "-", "@", "'", "\uff1d", "\uff0b", "\uff0d", "\uff20")


def export_csv(revisions: Iterable[Revision], path: str | os.PathLike[str]) -> int:
    """Write one row for each measurement, or one for a record that has none. Returns the number of records.

    `revisions` may be a store. Text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    count = 0
    with atomic_write(path) as file:
        table = csv.writer(codecs.getwriter("utf-8")(file), quoting=csv.QUOTE_NONNUMERIC)
        table.writerow(RECORD_COLUMNS + MEASUREMENT_COLUMNS)
        for revision in revisions:
            fields = revision.model_dump(mode="json", include=set(RECORD_COLUMNS))
            record = [_inert(fields[name]) for name in RECORD_COLUMNS]
            figures = [
                [_inert(m.name), m.value, _inert(m.unit), m.low, m.high, m.passed] for m in revision.measurements
            ]
            table.writerows(record + figure for figure in figures or [[None] * len(MEASUREMENT_COLUMNS)])
            count += 1
    return count


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS) else cell
