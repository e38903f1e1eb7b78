"""Transactions that mean the same on SQLite and PostgreSQL, and their errors in our terms."""

import contextlib
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from ads6311.store import schema
from ads6311.store.address import Address
from ads6311_core.errors import DeviceError, Error, InputError
from ads6311_core.extras import require

LOCK_WAIT_S = 60  # a write takes well under a second, so whoever holds the lock this long is stuck
STALLED_WRITER_S = 20  # the server then drops a station that lost its network, before the others give up
CONNECT_WAIT_S = 10
_WRITER_LOCK = 6311  # the key of PostgreSQL's advisory lock
_WRONG_FILE = ("SQLITE_NOTADB", "SQLITE_CORRUPT", "SQLITE_CANTOPEN", "SQLITE_READONLY")


# Neither engine keeps a connection between calls, so a store survives a fork, a night's idling and a server's restart.
def _sqlite_engine(url: sa.URL) -> sa.Engine:
    options = {"timeout": LOCK_WAIT_S, "isolation_level": None}  # so that the driver leaves BEGIN to us
    return sa.create_engine(url, connect_args=options, poolclass=sa.NullPool)


def _postgresql_engine(url: sa.URL) -> sa.Engine:
    psycopg = require("psycopg", "postgres")
    waits = {"connect_timeout": CONNECT_WAIT_S, "tcp_user_timeout": LOCK_WAIT_S * 1000}
    options = {name: value for name, value in waits.items() if name not in url.query} | {"client_encoding": "utf8"}
    engine = sa.create_engine(url, connect_args=options, poolclass=sa.NullPool, use_native_hstore=False)

    @sa.event.listens_for(engine, "before_cursor_execute")
    def ask_for_binary(_connection: sa.Connection, cursor: Any, *_: object) -> None:
        cursor.format = psycopg.pq.Format.BINARY  # as hexadecimal text, a calibration takes ten times as long

    return engine


class Database:
    """Writers take turns. Readers never create anything."""

    def __init__(self, address: Address) -> None:
        self.address = address
        with self._explained():
            self._engine = _sqlite_engine(address.url) if address.path else _postgresql_engine(address.url)

    @contextlib.contextmanager
    def reading(self) -> Iterator[sa.Connection | None]:
        """One consistent view of the store, or None if nothing was ever added to it."""
        path = self.address.path
        with self._explained():
            if path and not path.exists():
                yield None
                return
            with self._engine.connect() as connection:
                connection.exec_driver_sql(
                    "BEGIN" if path else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
                )
                yield connection if self._has_schema(connection) else None

    @contextlib.contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """The only writer's transaction. All of it is on the disk when the block ends, or none of it ever is."""
        path = self.address.path
        with self._explained():
            if path:
                path.parent.mkdir(parents=True, exist_ok=True)
                opening = ["PRAGMA synchronous = EXTRA", "PRAGMA foreign_keys = ON", "BEGIN IMMEDIATE"]
            else:
                opening = [
                    "SET TRANSACTION ISOLATION LEVEL READ COMMITTED",  # to see what the last holder of the lock wrote
                    f"SET LOCAL lock_timeout = '{LOCK_WAIT_S}s'",
                    f"SET LOCAL idle_in_transaction_session_timeout = '{STALLED_WRITER_S}s'",
                    f"SELECT pg_advisory_xact_lock({_WRITER_LOCK})",
                ]
            with self._engine.begin() as connection:
                for statement in opening:
                    connection.exec_driver_sql(statement)
                if not self._has_schema(connection):
                    schema.metadata.create_all(connection, checkfirst=False)
                    connection.execute(schema.versions.insert().values(version=schema.SCHEMA_VERSION))
                yield connection

    def _has_schema(self, connection: sa.Connection) -> bool:
        if not sa.inspect(connection).has_table(schema.versions.name):
            return False
        version = connection.scalar(sa.select(sa.func.max(schema.versions.c.version)))
        if version != schema.SCHEMA_VERSION:
            raise InputError(
                f"The store {self.address.name} has schema version {version}, and this release knows up to "
                f"{schema.SCHEMA_VERSION}. Upgrade ads6311."
            )
        return True

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.SQLAlchemyError, OSError, UnicodeError) as error:
            # Not chained: a traceback would print the driver's own words, which nobody has scrubbed.
            raise self._explain(getattr(error, "orig", None) or error) from None

    def _explain(self, cause: BaseException) -> Error:
        why = self.address.scrub(str(cause)).strip().partition("\n")[0].rstrip(".")
        problem = f"Cannot use the store {self.address.name}: {why}."
        if not self.address.path:
            return DeviceError(f"{problem} Check the server, the network, the login and its rights.")
        if isinstance(cause, OSError) or getattr(cause, "sqlite_errorname", "").startswith(_WRONG_FILE):
            return InputError(f"{problem} Check the path and its permissions, or restore the file from a backup.")
        return DeviceError(f"{problem} Check that its disk has room, and that no other program holds it.")
