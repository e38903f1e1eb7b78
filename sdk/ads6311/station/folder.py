"""Where a run's raw captures are kept, and finding the run that an interruption left unfinished."""

import hashlib
import os
import re
import time
from datetime import UTC, datetime
from pathlib import Path

import platformdirs

from ads6311.calibration.captures import Dark
from ads6311_core.atomic import atomic_write, make_folder
from ads6311_core.errors import CalibrationError

UNFINISHED = "unfinished"  # a file that holds a digest of all that the captures depend on
RESUME_WITHIN_S = 8 * 3600  # one shift. After that the unit has probably been off the bench
SHARED_HOT = 0.5  # of the hot pixels. Two units share none


def captures_root(folder: str | os.PathLike[str] | None) -> Path:
    """That folder, or $ADS6311_CAPTURES, or one in the user's data folder. It is made if need be."""
    root = Path(folder or os.environ.get("ADS6311_CAPTURES") or platformdirs.user_data_path("ads6311") / "captures")
    make_folder(root)
    return root.absolute()


def run_folder(root: Path, serial: str, conditions: str, dark: Dark, resume: bool) -> Path:
    """The serial's last run if it can be carried on, or else a new folder that holds the dark frames."""
    # A serial may hold any character, and two may differ only in case.
    unit = root / f"{re.sub('[^A-Za-z0-9-]', '_', serial)[:40]}-{_digest(serial)[:8]}"
    last = max(unit.glob("[0-9]*Z"), default=None)
    if resume and last and _can_resume(last, conditions, dark):
        return last
    folder = unit / f"{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}"
    make_folder(folder)
    dark.save(folder / "dark.npz")
    with atomic_write(folder / UNFINISHED) as file:
        file.write(_digest(conditions).encode())
    return folder


def end_run(folder: Path) -> None:
    """No later run will use these captures."""
    (folder / UNFINISHED).unlink(missing_ok=True)


def _can_resume(folder: Path, conditions: str, dark: Dark) -> bool:
    try:
        marker, kept = folder / UNFINISHED, Dark.load(folder / "dark.npz")
        if (
            marker.read_bytes() != _digest(conditions).encode()
            or time.time() - marker.stat().st_mtime > RESUME_WITHIN_S
        ):
            return False
    except (OSError, CalibrationError):
        return False
    # The module has no readable serial, so only its hot pixels can tell that it is still the same one.
    return bool((kept.hot & dark.hot).sum() >= SHARED_HOT * (kept.hot | dark.hot).sum())


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
