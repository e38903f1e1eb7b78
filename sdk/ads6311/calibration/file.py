"""The calibration file: an .npz of the model's arrays, a JSON header with the rest, a version and a checksum."""

import hashlib
import io
import json
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ads6311_core.atomic import atomic_write
from ads6311_core.errors import CalibrationError
from ads6311_core.npz import read_npz

FORMAT_VERSION = 2
MAX_FILE_BYTES = 10_000_000  # a fitted calibration takes about 2 MB
MAX_UNPACKED_BYTES = 40_000_000


def write_fields(path: str | os.PathLike[str], fields: dict[str, Any]) -> None:
    """Save nested fields. An array is stored under its dotted name."""
    arrays: dict[str, Any] = {}

    def without_arrays(part: dict[str, Any], prefix: str) -> dict[str, Any]:
        rest = {}
        for name, value in part.items():
            if isinstance(value, np.ndarray):
                arrays[prefix + name] = value
            else:
                rest[name] = without_arrays(value, f"{prefix}{name}.") if isinstance(value, dict) else value
        return rest

    header = without_arrays(fields, "")
    arrays["format_version"] = np.array(header.pop("format_version"), "<i4")
    arrays["header"] = np.frombuffer(json.dumps(header, default=str).encode(), np.uint8)
    packed = io.BytesIO()
    np.savez_compressed(packed, **arrays, sha256=np.frombuffer(_checksum(arrays), np.uint8))
    size = len(packed.getbuffer())
    if size > MAX_FILE_BYTES or sum(array.nbytes for array in arrays.values()) > MAX_UNPACKED_BYTES:
        raise CalibrationError(
            f"This calibration is too big to open again: the limit is {MAX_FILE_BYTES / 1e6:.0f} MB, or "
            f"{MAX_UNPACKED_BYTES / 1e6:.0f} MB unpacked. Give its GSF fewer modes."
        )
    with atomic_write(path) as file:
        file.write(packed.getbuffer())


def read_fields(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The nested fields that were saved, once the version and the checksum hold."""
    arrays = read_npz(
        path,
        max_bytes=MAX_UNPACKED_BYTES,
        max_file_bytes=MAX_FILE_BYTES,
        what="calibration file",
        error=CalibrationError,
    )
    version = arrays.get("format_version")
    if version is None or version.shape or version.dtype.kind not in "iu":
        raise CalibrationError(f"{path} is not a calibration file. Make one with `ads6311 calibrate`.")
    if version > FORMAT_VERSION:  # before the checksum, which a newer format may compute another way
        raise CalibrationError(
            f"{path} has calibration format {version}, and this release reads up to {FORMAT_VERSION}. Upgrade ads6311."
        )
    if arrays.pop("sha256", np.empty(0)).tobytes() != _checksum(arrays):
        raise damaged(path, "its checksum does not match")
    try:
        fields: dict[str, Any] = json.loads(arrays.pop("header").tobytes())
        for dotted, array in arrays.items():
            *parents, name = dotted.split(".")
            part = fields
            for parent in parents:
                part = part[parent]
            part[name] = array if array.ndim else array.item()
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise damaged(path, "its header does not describe its arrays") from error
    return fields


def damaged(path: str | os.PathLike[str], why: str) -> CalibrationError:
    """The error for a calibration file that cannot be trusted."""
    return CalibrationError(f"{path} is damaged ({why}). Copy it again, or calibrate the unit again.")


def _checksum(arrays: dict[str, NDArray[Any]]) -> bytes:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {list(array.shape)}\n".encode())
        digest.update(array.tobytes())
    return digest.digest()
