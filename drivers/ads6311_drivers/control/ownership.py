"""One process owns a module at a time."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TypeVar

from ads6311_core.errors import DeviceError
from ads6311_drivers.links.config import LinkConfig

Link = TypeVar("Link")

# Not TMPDIR, which differs between users and services that must all see the same lock.
LOCK_FOLDER = Path("/tmp" if os.name == "posix" else tempfile.gettempdir())


class Claims:
    """The locks of one module's links.

    A path stays locked as it was given, so that nobody takes the module while a cable is out. The node behind it is
    locked only while it is open: it may come back under another number, and another device take the old one.
    """

    def __init__(self, links: Iterable[LinkConfig]) -> None:
        self._names = {name for link in links for name in [*map(_anchored, link.paths)] or [link.identity]}
        self._held = claim(self._names)
        self._nodes: dict[str, ExitStack] = {}

    def open(self, link: LinkConfig, opener: Callable[[], Link]) -> Link:
        """The link must not be open already."""
        key = repr(link)
        self._nodes.pop(key, ExitStack()).close()
        with claim(nodes_of(link) - self._names) as held:
            opened = opener()
            self._nodes[key] = held.pop_all()
        return opened

    def close(self) -> None:
        with self._held:
            while self._nodes:
                self._nodes.popitem()[1].close()


def _anchored(name: str) -> str:
    """COM3 is no path."""
    return str(Path(name).absolute()) if Path(name).parent.name else name


def nodes_of(link: LinkConfig) -> set[str]:
    return {link.identity, *map(os.path.realpath, link.paths[1:])}


def claim(names: Iterable[str]) -> ExitStack:
    """Lock these names until the result is closed. The system frees them if the process dies."""
    import filelock

    with ExitStack() as held:
        for name in sorted(set(names)):
            path = LOCK_FOLDER / f"ads6311-{hashlib.sha256(name.encode()).hexdigest()[:16]}.lock"
            try:
                held.enter_context(filelock.FileLock(path, timeout=0, mode=0o666, thread_local=False))
            except filelock.Timeout as error:
                raise DeviceError(
                    f"The module is in use: another process, or another sensor or server in this one, owns {name}. "
                    f"Close that first. `fuser {path}` names the process."
                ) from error
            except OSError as error:
                raise DeviceError(
                    f"Cannot lock {name} through {path}: {error.strerror}. "
                    "If no other user has the module open, delete that file."
                ) from error
            held.callback(_remove, path)
        return held.pop_all()


def _remove(path: Path) -> None:
    """While it is still held: filelock takes no file that has been removed. One left behind would bar other users."""
    with suppress(OSError):
        path.unlink()
