"""The bytes of calibration files, kept under their SHA-256."""

import hashlib

import sqlalchemy as sa

from ads6311.store.schema import payloads


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def keep(connection: sa.Connection, data: bytes) -> None:
    if (kept := fetch(connection, sha256 := digest(data))) is None:
        connection.execute(payloads.insert().values(sha256=sha256, data=data))
    elif kept != data:  # damaged, and here are the very bytes that its name stands for
        connection.execute(payloads.update().where(payloads.c.sha256 == sha256).values(data=data))


def fetch(connection: sa.Connection | None, sha256: str | None) -> object:
    """Whatever is kept under that name. SQLite lets damage turn it into another type."""
    column = sa.type_coerce(payloads.c.data, sa.types.NullType())
    return connection.scalar(sa.select(column).where(payloads.c.sha256 == sha256)) if connection else None
