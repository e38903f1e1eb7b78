"""Loading and saving the vendor's register scripts and ROI files."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from ads6311_core.atomic import atomic_write
from ads6311_core.errors import InputError
from ads6311_core.files import FilePath
from ads6311_drivers.settings.model import Settings
from ads6311_drivers.settings.program import compile_program
from ads6311_drivers.settings.roi_memory import format_roi_memory, load_roi_memory
from ads6311_drivers.vendor.coordinates import (
    RollPlace,
    coordinates_of,
    format_roi_coordinates,
    load_roi_coordinates,
    with_coordinates,
)
from ads6311_drivers.vendor.script import Script, load_settings

__all__ = [
    "RollPlace",
    "Script",
    "load_roi_coordinates",
    "load_roi_memory",
    "load_settings",
    "save_roi_coordinates",
    "save_roi_memory",
    "save_script",
    "with_coordinates",
]


def save_script(script: Script | Settings, path: FilePath, *, spi: bool = False) -> list[Path]:
    """Write NAME.txt and, beside it, the ROI memory that it names, NAME_roi.txt. Returns the files, script first."""
    path = Path(path)
    script = Script.from_settings(script) if isinstance(script, Settings) else script
    text, blocks = script.format(f"{path.stem}_roi", spi=spi)
    texts = {path: text} | {path.with_name(name): format_roi_memory(data) for name, data in blocks.items()}
    _write(texts)
    return list(texts)


def save_roi_memory(memory: bytes | Settings, path: FilePath, *, as_bytes: bool = False) -> None:
    """A word on each line, or a byte."""
    memory = compile_program(memory).roi if isinstance(memory, Settings) else memory
    _write({path: format_roi_memory(memory, as_bytes=as_bytes)})


def save_roi_coordinates(places: Sequence[RollPlace] | Settings, path: FilePath) -> None:
    """A `.csv` sheet, or `x, y` lines in a `.txt` file."""
    if (suffix := Path(path).suffix.lower()) not in (".csv", ".txt"):
        raise InputError(f"Cannot write ROI coordinates to {path}. Give a name that ends in .txt or .csv.")
    places = coordinates_of(places) if isinstance(places, Settings) else places
    _write({path: format_roi_coordinates(places, as_sheet=suffix == ".csv")})


def _write(texts: dict[Path, str] | dict[FilePath, str]) -> None:
    """No file is replaced until all are written."""
    with ExitStack() as files:
        for path, text in texts.items():
            files.enter_context(atomic_write(path)).write(text.encode())
