"""Opening a file from outside, within a limit of size. Each failure is an InputError that calls the file `what`."""

import contextlib
import io
import os
import stat
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ads6311_core.errors import InputError

FilePath = str | os.PathLike[str]

MAX_TOML_BYTES = 1_000_000  # a rig, a lens or a recipe has some tens of lines


@contextlib.contextmanager
def open_bytes(path: FilePath, max_bytes: int | None = None, what: str = "file") -> Iterator[io.BufferedReader]:
    """A failure to read it in the block raises InputError too."""
    if "\0" in os.fspath(path):
        raise InputError(f"{path!r} is no file name. Check the path.")
    try:
        status = Path(path).stat()
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"{path} is not a file. Give the path of the {what} itself.")
        if max_bytes and status.st_size > max_bytes:
            raise InputError(
                f"{path} is over {max_bytes / 1e6:,.0f} MB, the limit for its kind. Check that it is the right {what}."
            )
        with Path(path).open("rb") as file:
            yield file
    except OSError as error:
        raise InputError(f"Cannot read the {what} {path}: {error.strerror or error}. Check the path.") from error


@contextlib.contextmanager
def open_text(path: FilePath, max_bytes: int, what: str = "file", errors: str = "strict") -> Iterator[io.TextIOWrapper]:
    """UTF-8, with any line ends. `errors` is that of `open`."""
    try:
        with open_bytes(path, max_bytes, what) as file, io.TextIOWrapper(file, "utf-8-sig", errors) as text:
            yield text
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save the {what} as UTF-8.") from error


def read_toml(path: FilePath, what: str, advice: str) -> dict[str, Any]:
    with open_text(path, MAX_TOML_BYTES, what) as file:
        return parse_toml(file.read(), path, advice)


def parse_toml(text: str, path: FilePath, advice: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}. {advice}") from error
