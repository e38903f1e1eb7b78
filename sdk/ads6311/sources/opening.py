"""Picking the source that an address or a path names."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from ads6311.sources.base import Source
from ads6311_core.errors import InputError

if TYPE_CHECKING:
    from ads6311_drivers.settings.model import Settings


def open(
    source: str | os.PathLike[str],
    *,
    settings: Settings | None = None,
    pulses: int | None = None,
    bin_ns: float | None = None,
) -> Source:
    """Open a source of frames.

    `source` is a rig file (.toml), `sim://SCENE?unit=N&mode=M`, a recording (.mcap), a frame (.npz), or a dump of the
    vendor's tools (.txt, .raw or a folder). `settings` are for a sensor or a dump. `pulses` and `bin_ns` are for a dump
    or a frame, and take the place of what it holds or lacks.
    """
    name = os.fspath(source)
    simulated, suffix = name.startswith("sim://"), "" if "://" in name else Path(name).suffix.lower()
    if (simulated or suffix == ".toml") and (pulses is not None or bin_ns is not None):
        raise InputError("A sensor's pulses and bin width follow from its settings. Give them only with a file.")
    if simulated:
        from ads6311.sources.simulated import SimulatedSensor

        return SimulatedSensor(name, settings=settings)
    if suffix == ".toml":
        from ads6311.sources.rig import RigSensor

        return RigSensor(name, settings)
    if suffix == ".mcap":
        from ads6311.recording import Recording

        if settings is not None or pulses is not None or bin_ns is not None:
            raise InputError(f"{name} holds its own settings, pulses and bin width. Leave them out.")
        return Recording(name)
    if suffix == ".npz":
        from ads6311.frame_file import load_frame
        from ads6311.sources.file import SavedFrame

        if settings is not None:
            raise InputError(f"{name} was measured with settings of its own. Give settings only with a sensor.")
        return SavedFrame(load_frame(name, pulses=pulses, bin_ns=bin_ns))
    if suffix in (".txt", ".raw") or os.path.isdir(name):  # noqa: PTH112 (Path.is_dir raises on a name too long)
        from ads6311.dumps import open_dump

        return open_dump(name, settings=settings, pulses=pulses, bin_ns=bin_ns)
    raise InputError(
        f"Cannot open {name!r}: it is not a kind of source that this version knows. Give a simulator address such as "
        "sim://stop-sign, a rig file (.toml), a recording (.mcap), a frame (.npz), or a dump (.txt, .raw or a folder)."
    )
