"""Revisions as rows of the tables, and back."""

import json
from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa
from pydantic import ValidationError

from ads6311.calibration.record import first_fault
from ads6311.store import schema
from ads6311.store.records import Revision, Revocation
from ads6311_core.errors import CalibrationError

Rows = tuple[sa.RowMapping, sa.RowMapping | None]
"""Those of a revision and of its revocation."""

_HOLDS_FOR = "ads6311.holds_for"  # kept with the recipe, so that a look-up need not unpack each calibration


def to_row(revision: Revision) -> dict[str, Any]:
    """A revision's columns, but for the checksum."""
    row = revision.model_dump(mode="json", exclude={"revocation", "state"})
    row["recipe"][_HOLDS_FOR] = row.pop("holds_for")
    return row | {name: json.dumps(row[name]) for name in schema.JSON_COLUMNS}


def from_rows(rows: Rows, store: str) -> Revision:
    """Raises CalibrationError if either is damaged."""
    row, revoked = rows
    try:
        fields = schema.unseal(row)
        fields |= {name: json.loads(fields[name]) for name in schema.JSON_COLUMNS}
        fields["holds_for"] = fields["recipe"].pop(_HOLDS_FOR, None)
        if revoked:
            revocation = schema.unseal(revoked)
            fields["revocation"] = {name: revocation[name] for name in Revocation.model_fields}
        return Revision.model_validate(fields)
    except ValueError as error:
        why = first_fault(error) if isinstance(error, ValidationError) else str(error)
        raise damaged(describe(row["serial"], row["revision"], store), why) from error


def fetch(connection: sa.Connection, first: str, last: str) -> list[Rows]:
    """Those of a range of serials, by serial and then by revision."""

    def rows(table: sa.Table) -> Iterable[sa.RowMapping]:
        serial = table.c.serial
        serials = serial == first if first == last else (serial >= first) & (serial <= last)
        return connection.execute(sa.select(table).where(serials).order_by(*table.primary_key)).mappings().all()

    revoked = {(row["serial"], row["revision"]): row for row in rows(schema.revocations)}
    return [(row, revoked.get((row["serial"], row["revision"]))) for row in rows(schema.revisions)]


def append(connection: sa.Connection, row: dict[str, Any]) -> int:
    """Insert the row as its unit's next revision, and give that number."""
    table = schema.revisions
    newest = connection.scalar(sa.select(sa.func.max(table.c.revision)).where(table.c.serial == row["serial"]))
    connection.execute(table.insert(), schema.seal(row | {"revision": (number := (newest or 0) + 1)}))
    return number


def describe(serial: str, number: int, store: str) -> str:
    return f"Revision {number} of unit {serial!r} in {store}"


def damaged(name: str, why: str) -> CalibrationError:
    return CalibrationError(f"{name} is damaged ({why}). Calibrate the unit again, or restore a backup.")
