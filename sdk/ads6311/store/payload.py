"""A calibration as the bytes of its file, which are kept under their SHA-256."""

import contextlib
import hashlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

import sqlalchemy as sa

from ads6311.calibration import Calibration
from ads6311.store.schema import payloads
from ads6311_drivers.errors import CalibrationError, DeviceError


def pack(calibration: Calibration) -> bytes:
    with _scratch_file() as path:
        calibration.save(path)
        data = path.read_bytes()
    unpack(data, "The calibration")  # a copy made without validation could be saved and never read again
    return data


def unpack(data: bytes, name: str) -> Calibration:
    """Validate the bytes as a calibration file, which an error calls `name`."""
    with _scratch_file() as path:
        path.write_bytes(data)
        try:
            return Calibration.load(path)
        except CalibrationError as error:
            raise CalibrationError(str(error).replace(str(path), name)) from error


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


@contextlib.contextmanager
def _scratch_file() -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory(prefix="ads6311-") as folder:
            yield Path(folder) / "unit.cal"
    except OSError as error:
        raise DeviceError(f"The store cannot write a temporary file ({error}). Set TMPDIR to a folder.") from error
