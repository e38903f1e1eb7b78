"""Writing a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ads6311_core.errors import InputError


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the place of `path` only once the block has ended without an error."""
    target = Path(os.path.realpath(path))  # write through a symbolic link, as open() would
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        _require_file(path)
        file = draft.open("xb")
        try:
            with file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. Check that its folder exists, is writable and has room."
        ) from error


def check_target(path: str | os.PathLike[str], *inputs: str | os.PathLike[str] | None) -> None:
    """Before long work, refuse an output that has no folder to go to, is itself one, or is one of the work's inputs."""
    if not os.path.isdir(folder := Path(path).parent):  # noqa: PTH112 (Path.is_dir raises on a name too long)
        raise InputError(f"Cannot write {path}: there is no folder {folder}. Create it, or choose another.")
    _require_file(path)
    if os.path.realpath(path) in {os.path.realpath(given) for given in inputs if given}:
        raise InputError(f"Writing {path} would replace an input. Give the output another name.")


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}. Choose another.") from error


def _require_file(path: str | os.PathLike[str]) -> None:
    if os.path.exists(path) and not os.path.isfile(path):  # noqa: PTH110, PTH113 (Path raises on a name too long)
        raise InputError(f"Cannot write {path}: it is a folder or a device. Give the name of a file.")
