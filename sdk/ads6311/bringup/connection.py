"""Opens a module for bring-up, unpowered, with its traffic logged if asked; or a transcript in its place."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ads6311
from ads6311_core.errors import InputError
from ads6311_core.files import FilePath
from ads6311_drivers.clock import Clock, SystemClock
from ads6311_drivers.device import Device, Openers
from ads6311_drivers.links import Tap
from ads6311_drivers.rig import Rig
from ads6311_drivers.settings.model import Settings
from ads6311_drivers.transcripts.replay import Replay
from ads6311_drivers.transcripts.transcript import LoggingTap, Transcript


def resolve(source: Rig | FilePath) -> Rig | str:
    """A rig, or a simulator's address."""
    if isinstance(source, Rig) or (isinstance(source, str) and source.startswith("sim://")):
        return source
    if Path(source).suffix.lower() != ".toml":
        raise InputError(
            f"{source} is no module. Give a rig file that ends in .toml, or an address such as sim://child."
        )
    return Rig.load(source)


@contextlib.contextmanager
def connect(source: Rig | FilePath, *, transcript: FilePath | None = None, data: bool = False) -> Iterator[Device]:
    """The device of a rig or a `sim://` address, with its laser gate closed and nothing powered yet.

    `transcript` names a new file for its bus traffic. With `data` that also gets the first 200 MB of the stream.
    """
    target = resolve(source)
    with contextlib.ExitStack() as held:

        def tap(clock: Clock, **options: Any) -> Tap | None:
            if not transcript:
                return None
            header = {"ads6311": ads6311.__version__, **options}
            return LoggingTap(held.enter_context(Transcript(transcript, header, with_data=data)), clock)

        if isinstance(target, Rig):
            kept = {"serial", "limits", "settings", "listen_only", "chip_read_back"}
            options = target.model_dump(include=kept, exclude_defaults=True)
            device = target.open_device(tap=tap(SystemClock(), **options, uart=bool(target.uart)))
        else:
            from ads6311_sim.address import parse

            asked = parse(target)
            settings, module = asked.settings(), asked.build()
            options = {"serial": module.serial, "limits": module.limits, "settings": {"mode": settings.mode}}
            device = module.open_device(settings, tap=tap(module.clock, **options, uart=True))
        yield held.enter_context(device)


@contextlib.contextmanager
def replay(transcript: FilePath) -> Iterator[Device]:
    """A device that answers as the logged module did. Raises ReplayError unless the block writes what was logged."""
    link = Replay(transcript)
    options = link.header
    device = Device(
        None if options.get("listen_only") else link,
        link.data,
        link,
        options.get("serial"),
        limits=options.get("limits"),
        settings=Settings.model_validate(options.get("settings", {})),
        uart=link.uart if options.get("uart") else None,
        reopen=Openers(lambda: link, lambda: link.data),
        chip_read_back=options.get("chip_read_back", "all"),
    )
    with device:
        yield device
    link.finish()
