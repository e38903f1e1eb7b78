"""Adding, finding and revoking calibrations."""

import getpass
import itertools
import json
import logging
import os
import platform
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any, TypeVar

import sqlalchemy as sa
from pydantic import ValidationError

import ads6311
from ads6311.calibration import Calibration
from ads6311.calibration.model import check_serial
from ads6311.calibration.packing import pack, unpack
from ads6311.calibration.record import Record, first_fault
from ads6311.store import payload, rows, schema
from ads6311.store.address import locate
from ads6311.store.database import Database
from ads6311.store.records import Measurement, Revision, Revocation, State, with_states
from ads6311_core.errors import CalibrationError, InputError
from ads6311_drivers.frames import Sampling

logger = logging.getLogger(__name__)

MAX_RECORD_BYTES = 1_000_000  # without its calibration, a station's record takes about 3 kB
PAGE_SERIALS = 200  # a listing reads this many in one transaction, so that it never holds up a station

_R = TypeVar("_R", bound=Record)


class Store:
    """Immutable revisions by serial. Threads and processes may share one, and it needs no closing.

    `url` is a SQLite file's path, `sqlite:///PATH` or `postgresql://USER@HOST/DATABASE`. It defaults to
    $ADS6311_STORE, or else to a file in the user's data folder. Only `prepare` and `add` create a store.
    """

    def __init__(self, url: str | os.PathLike[str] | None = None) -> None:
        self._database = Database(locate(url))
        self.name = self._database.address.name
        """Where it is, without any password."""
        self.path = self._database.address.path
        """The SQLite file; None for PostgreSQL."""

    def __repr__(self) -> str:
        return f"Store({self.name!r})"

    def prepare(self) -> None:
        """Create the store if need be, and raise now if it could not take a record later."""
        with self._database.writing() as connection:
            for table in (schema.payloads, schema.revisions):  # inserts no row, but needs the right to
                connection.execute(table.insert().from_select(list(table.c), sa.select(table).where(sa.false())))

    def add(
        self,
        calibration: Calibration | None,
        *,
        passed: bool = True,
        serial: str | None = None,
        station: str | None = None,
        operator: str | None = None,
        recipe: Mapping[str, Any] | None = None,
        versions: Mapping[str, str] | None = None,
        measurements: Iterable[Measurement] = (),
        note: str = "",
    ) -> Revision:
        """Record the unit's next revision. Once this returns, the record is on the disk.

        A PASS is served from then on, and a FAIL withdraws every earlier PASS. A unit that failed before it had a
        calibration gives None and its `serial`. `recipe` holds JSON values. `station` and `operator` default to the
        names of the host and the user, and `versions` gains that of ads6311.
        """
        if calibration is None and (passed or serial is None):
            raise InputError("Only a failed unit can be recorded without a calibration. Give passed=False and serial.")
        if calibration and serial not in (None, calibration.serial):
            raise InputError(f"The calibration is for unit {calibration.serial!r}, not {serial!r}. Give its own.")
        data = pack(calibration) if calibration else None
        draft = _validated(
            Revision,
            serial=calibration.serial if calibration else serial,
            revision=1,
            verdict="PASS" if passed else "FAIL",
            time=datetime.now(UTC),
            station=platform.node() if station is None else station,
            operator=_user() if operator is None else operator,
            note=note,
            recipe=dict(recipe or {}),
            versions={"ads6311": ads6311.__version__, **(versions or {})},
            measurements=tuple(measurements),
            payload=payload.digest(data) if data else None,
            holds_for=calibration.holds_for if calibration else None,
            state=State.SERVED if passed else State.FAILED,
        )
        if passed and (outside := [m.name for m in draft.measurements if not m.passed]):
            raise InputError(f"A unit cannot pass with {', '.join(outside)} outside the limits. Give passed=False.")
        row = rows.to_row(draft)
        if len(json.dumps(row)) > MAX_RECORD_BYTES:
            raise InputError(f"The record is over {MAX_RECORD_BYTES / 1e6:.0f} MB. Keep raw data in files of its own.")
        with self._database.writing() as connection:
            if data:
                payload.keep(connection, data)
            number = rows.append(connection, row)
        return draft.model_copy(update={"revision": number})

    def find(self, serial: str, sampling: Sampling | None = None) -> Calibration | None:
        """The calibration to use, or None for an unknown unit. Raises CalibrationError if it failed or was revoked.

        It is the newest for the clock and pulse width of `sampling`. If there is none, it is the newest of all, whose
        `check` will name the difference.
        """
        with self._database.reading() as connection:
            unit = self._rows(connection, serial)
            fitting = (r for r in self._parse(unit) if r.is_for(sampling) and r.state is not State.SUPERSEDED)
            if not (revision := next(itertools.chain(fitting, self._parse(unit)), None)):
                return None
            data = payload.fetch(connection, self._allowed(revision).payload)
        return self._decode(revision, data)

    def get(self, serial: str, revision: int | None = None) -> Calibration:
        """The newest calibration, or another by its number. Never a failed, withdrawn or revoked one."""
        return self.read(self._allowed(self.revision(serial, revision)))

    def read(self, revision: Revision) -> Calibration:
        """The calibration of a revision in any state, for analysis. Products use `get` or `find`."""
        with self._database.reading() as connection:
            data = payload.fetch(connection, revision.payload)
        return self._decode(revision, data)

    def revision(self, serial: str, number: int | None = None) -> Revision:
        """One record of a unit, by default its newest."""
        newest = 0
        for revision in self._newest_first(serial):
            if number in (None, revision.revision):
                return revision
            newest = newest or revision.revision
        if newest:
            raise InputError(f"Unit {serial!r} has no revision {number}. Choose from 1 to {newest}.")
        raise CalibrationError(
            f"The store {self.name} has no record of unit {serial!r}. "
            "Check the serial, whose case matters, and the store, or add its calibration with `ads6311 store add`."
        )

    def history(self, serial: str) -> list[Revision]:
        """Every record of a unit, oldest first."""
        return list(self._newest_first(serial))[::-1]

    def revisions(self, *, skip_damaged: bool = False) -> Iterator[Revision]:
        """Every record, by serial and then by revision.

        `skip_damaged` leaves out each unit that has a damaged record, with a warning, where otherwise it is an error.
        """
        column, last = schema.revisions.c.serial, ""
        while True:
            with self._database.reading() as connection:
                query = sa.select(column).distinct().where(column > last).order_by(column).limit(PAGE_SERIALS)
                if not connection or not (serials := connection.scalars(query).all()):
                    return
                page, last = rows.fetch(connection, serials[0], serials[-1]), serials[-1]
            for _, unit in itertools.groupby(page, lambda pair: pair[0]["serial"]):
                try:
                    yield from list(self._parse(list(unit)))[::-1]
                except CalibrationError as error:
                    if not skip_damaged:
                        raise
                    logger.warning("Leaving out a unit. %s", error)

    def __iter__(self) -> Iterator[Revision]:
        return self.revisions()

    def revoke(
        self, serial: str, revision: int | None = None, *, reason: str = "", operator: str | None = None
    ) -> Revision:
        """Bar a revision, by default the newest, for good. No older one takes its place. Doing it twice is harmless."""
        operator = _user() if operator is None else operator
        revocation = _validated(Revocation, time=datetime.now(UTC), operator=operator, reason=reason)
        number = self.revision(serial, revision).revision
        key = {"serial": serial, "revision": number}
        with self._database.writing() as connection:
            if not connection.execute(sa.select(schema.revocations).filter_by(**key)).first():
                connection.execute(schema.revocations.insert(), schema.seal(key | revocation.model_dump(mode="json")))
        return self.revision(serial, number)

    def _newest_first(self, serial: str) -> Iterator[Revision]:
        with self._database.reading() as connection:
            return self._parse(self._rows(connection, serial))

    def _rows(self, connection: sa.Connection | None, serial: str) -> list[rows.Rows]:
        check_serial(serial)
        return rows.fetch(connection, serial, serial) if connection else []

    def _parse(self, unit: list[rows.Rows]) -> Iterator[Revision]:
        """Newest first, and each only when it is asked for, so that a damaged record bars no later one."""
        return with_states(rows.from_rows(each, self.name) for each in reversed(unit))

    def _allowed(self, revision: Revision) -> Revision:
        if why := revision.barred:
            name = rows.describe(revision.serial, revision.revision, self.name)
            other_way = ", or get an older revision by its number and add that" if revision.revocation else ""
            raise CalibrationError(f"{name} {why}, so it is not served. Calibrate the unit again{other_way}.")
        return revision

    def _decode(self, revision: Revision, data: object) -> Calibration:
        name = rows.describe(revision.serial, revision.revision, self.name)
        if revision.payload is None:
            raise CalibrationError(f"{name} holds no calibration: the unit failed before one was fitted.")
        if not isinstance(data, bytes) or payload.digest(data) != revision.payload:
            raise rows.damaged(name, "its calibration does not match its checksum")
        calibration = unpack(data, name)
        if calibration.serial != revision.serial:
            raise rows.damaged(name, f"it holds the calibration of unit {calibration.serial!r}")
        return calibration


def find_calibration(
    serial: str, url: str | os.PathLike[str] | None = None, *, sampling: Sampling | None = None
) -> Calibration | None:
    """`Store(url).find(serial, sampling)`. It creates nothing."""
    return Store(url).find(serial, sampling)


def _validated(model: type[_R], **fields: Any) -> _R:
    try:
        return model(**fields)
    except ValidationError as error:
        raise InputError(
            f"This cannot be recorded ({first_fault(error)}). Give plain values, and text without control characters."
        ) from error


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return ""
