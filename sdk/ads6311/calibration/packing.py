"""A calibration as the bytes of its file, for the store and for recordings."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ads6311.calibration.model import Calibration
from ads6311_core.errors import CalibrationError, DeviceError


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


@contextlib.contextmanager
def _scratch_file() -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory(prefix="ads6311-") as folder:
            yield Path(folder) / "unit.cal"
    except OSError as error:
        raise DeviceError(f"Cannot write a temporary file ({error}). Set TMPDIR to a folder.") from error
