"""Telling which kind of dump a file or folder holds, and the order of its files."""

import logging
import os
import re
from pathlib import Path

from ads6311.dumps.images import GREY_BYTES, GreyDump, HistogramDump
from ads6311.dumps.packets import SCRIPT_NAME, GrabberDump, PayloadDump
from ads6311.dumps.source import MAX_TEXT_BYTES, Dump
from ads6311_core.errors import InputError
from ads6311_core.files import open_text
from ads6311_core.geometry import WINDOW_BINS
from ads6311_drivers.settings.model import Settings
from ads6311_drivers.vendor.script import load_settings

SUFFIXES = (".txt", ".raw")
KINDS = (HistogramDump, GrabberDump, PayloadDump, GreyDump)  # of a folder with several, the first is read
SNIFFED_CHARACTERS = 4096

_PACKET = re.compile(r"^[ \t]*(0x)?0*[26]C[\s,;]", re.IGNORECASE | re.MULTILINE)  # a RAW12 line of either channel
_NUMBERED = re.compile(r"\d+\.txt|.*-\d+-\w+\.txt", re.IGNORECASE)
_RESULT = re.compile("Depth|PointCloud")  # what SpadisApp computed
_STAMPED = re.compile(r"_frame_(\d+)_(\d+)")

_log = logging.getLogger(__name__)


def open_dump(
    path: str | os.PathLike[str],
    *,
    settings: Settings | None = None,
    pulses: int | None = None,
    bin_ns: float | None = None,
) -> Dump:
    """A dump file, or a folder of them. `settings` default to those of a register script beside it, `settings.txt`."""
    path = Path(path)
    try:
        folder = path if path.is_dir() else path.parent
        kind, files = _in_folder(path) if folder is path else (_kind(path), [path])
        if kind is None:
            raise InputError(
                f"{path} is no dump that this version knows: it starts with neither a line of histogram counts nor a "
                "grabber's packet. Give a file as the vendor's tool saved it: UTF-8, with no title."
            )
        if settings is None and (script := folder / SCRIPT_NAME).is_file():
            _log.info("Taking the settings from %s.", script)
            settings = load_settings(script)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror}. Check the path.") from error
    return kind(path, files, settings, pulses, bin_ns)


def _in_folder(folder: Path) -> tuple[type[Dump], list[Path]]:
    paths = (path for path in folder.iterdir() if path.suffix.lower() in SUFFIXES and not path.name.startswith("."))
    kinds = {path: _kind(path) for path in paths if path.is_file() and not _RESULT.match(path.name)}
    for kind in KINDS:
        if kind in kinds.values():
            # A numbered file that cannot be told is a damaged frame, which must not go missing in silence.
            text = kind in (HistogramDump, GrabberDump)
            files = [p for p, its in kinds.items() if its is kind or (text and not its and _NUMBERED.fullmatch(p.name))]
            return kind, _in_order(files)
    raise InputError(
        f"The folder {folder} holds no dump (.txt in UTF-8, or .raw). Give the folder that has the files themselves."
    )


def _kind(path: Path) -> type[Dump] | None:
    size = path.stat().st_size
    if path.suffix.lower() == ".raw":
        return GreyDump if size == GREY_BYTES or path.name.lower().startswith("grayimage") else PayloadDump
    if path.name.lower().startswith("rawdatahistogrammap"):
        return HistogramDump
    with open_text(path, MAX_TEXT_BYTES, errors="replace") as file:  # a folder may hold other text too
        start = file.read(SNIFFED_CHARACTERS)
    if _PACKET.search(start):
        return GrabberDump
    words = start.lstrip().partition("\n")[0].replace(",", " ").replace(";", " ").split()
    return HistogramDump if len(words) >= WINDOW_BINS and all(map(str.isdecimal, words)) else None


def _in_order(files: list[Path]) -> list[Path]:
    """By the numbers in their names. SpadisApp counts frames anew for each save, and then their times decide."""
    files = sorted(files, key=lambda path: re.sub(r"\d+", lambda number: number[0].zfill(32), path.name.lower()))
    stamps = {path: (int(found[1]), int(found[2])) for path in files if (found := _STAMPED.search(path.name))}
    if len(stamps) == len(files) > len({number for number, _ in stamps.values()}):
        files.sort(key=lambda path: stamps[path][1])
    return files
