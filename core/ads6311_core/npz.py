"""Reading an .npz file from outside: no pickle, and no more memory than the caller allows."""

import lzma
import os
import tokenize
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ads6311_core.errors import InputError

MAX_ARRAYS = 256  # our formats have about twenty

# What zipfile, its decompressors and numpy's header parser raise on bytes that are not what they claim to be.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    tokenize.TokenError,
    EOFError,
    MemoryError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)


def read_npz(
    path: str | os.PathLike[str],
    *,
    max_bytes: int,
    max_file_bytes: int | None = None,
    what: str = ".npz file",
    error: type[InputError] = InputError,
) -> dict[str, NDArray[Any]]:
    """Every array of the file, by name.

    `max_bytes` limits the unpacked arrays, and `max_file_bytes` (by default the same) the file itself. Both are checked
    before anything is unpacked. Any fault raises `error`, with a message that calls the file `what`.
    """
    path = Path(path)

    def check_size(size: int, limit: int, verb: str) -> None:
        if size > limit:
            raise error(
                f"{path} {verb} {size / 1e6:,.1f} MB, and the limit for this {what} is {limit / 1e6:,.0f} MB. "
                "Check that it is the right file."
            )

    try:
        size = path.stat().st_size
        if not path.is_file():
            raise error(f"{path} is not a file. Give the path of the {what} itself.")
        check_size(size, max_file_bytes or max_bytes, "takes")
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            if len(members) > MAX_ARRAYS:
                raise ValueError(f"it has {len(members)} members")
            # zipfile never yields more than a member's stated size, so this sum holds even if the archive lies.
            check_size(sum(member.file_size for member in members), max_bytes, "unpacks to")
            return {member.filename.removesuffix(".npy"): _read_member(archive, member) for member in members}
    except OSError as cause:
        raise error(
            f"Cannot read the {what} {path}: {cause.strerror or cause}. Check the path and the file."
        ) from cause
    except _DAMAGE as cause:
        raise error(f"{path} is damaged, or is no {what} ({cause}). Copy or make it again.") from cause


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> NDArray[Any]:
    with archive.open(member) as file:
        array: NDArray[Any] = np.lib.format.read_array(file, allow_pickle=False)
        if file.read(1):  # zipfile checks the CRC only on reaching the end
            raise ValueError(f"{member.filename} is longer than its header says")
    return array
