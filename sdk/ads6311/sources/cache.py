"""The calibrations of simulated units, kept on disk and shared between processes."""

import contextlib
import logging
import os
import time
from collections.abc import Callable
from pathlib import Path

import filelock
import platformdirs

from ads6311.calibration import Calibration
from ads6311.sources.base import Progress
from ads6311.sources.precompile import compiling_meanwhile
from ads6311_core.errors import CalibrationError, InputError

logger = logging.getLogger(__name__)

LOCK_WAIT_S = 600.0  # ten times a slow first fit. Whoever holds the lock for longer is stuck, so fit without it
UNUSED_S = 14 * 86_400  # by then a file is taken to be an old version's. Installed versions may share the folder


def find_folder() -> Path:
    return Path(os.environ.get("ADS6311_CACHE") or platformdirs.user_cache_path("ads6311")).expanduser()


def cached_calibration(name: str, fit: Callable[[], Calibration], progress: Progress | None = None) -> Calibration:
    """The calibration of that name. Of the processes that miss it, one fits it while the others wait.

    A cache that is damaged or cannot be written costs only time.
    """
    path = find_folder() / f"{name}.cal"
    if found := _read(path):
        return found
    with contextlib.ExitStack() as held:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            lock = filelock.FileLock(path.with_suffix(".lock"))
            try:
                held.enter_context(lock.acquire(blocking=False))
            except filelock.Timeout:
                if progress:
                    progress("Waiting for another process to calibrate this unit", 0)
                held.enter_context(lock.acquire(timeout=LOCK_WAIT_S))
        except OSError as error:
            logger.debug("Going on without the lock on %s: %s", path, error)
        if found := _read(path):
            return found
        logger.info("Calibrating the simulated unit, once; the result is kept in %s", path.parent)
        held.enter_context(compiling_meanwhile())  # under the lock, so that those who wait find the kernels too
        calibration = fit()
        try:
            calibration.save(path)
        except InputError as error:
            logger.warning("The next run will have to calibrate again, unless ADS6311_CACHE is set. %s", error)
        _prune(path.parent)
        return calibration


def _prune(folder: Path) -> None:
    for path in folder.glob(f"SIM-*-{'[0-9a-f]' * 16}.cal"):
        with contextlib.suppress(OSError):
            if path.stat().st_mtime < time.time() - UNUSED_S:
                path.unlink()
                path.with_suffix(".lock").unlink()


def _read(path: Path) -> Calibration | None:
    with contextlib.suppress(OSError):
        os.utime(path)
    try:
        return Calibration.load(path)
    except CalibrationError as error:
        logger.debug("Not in the cache: %s", error)
        return None
