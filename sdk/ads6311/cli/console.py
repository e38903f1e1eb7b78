"""What every command shares: progress and log messages on stderr, and the report on stdout."""

import contextlib
import json
import logging
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Annotated

import typer

JsonFlag = Annotated[bool, typer.Option("--json", help="Report as one JSON object.")]
SourceArgument = Annotated[
    str, typer.Argument(metavar="SOURCE", help="sim://SCENE, a rig file, a recording or a dump.")
]
CalibrationOption = Annotated[Path | None, typer.Option(metavar="FILE", help="In place of the source's own.")]
MethodOption = Annotated[
    str, typer.Option(metavar="NAME", help="default, paper, photographic, none, or the slow reference.")
]
FramesOption = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="How many. By default all of a file, or one from a sensor.")
]
PulsesOption = Annotated[int | None, typer.Option(metavar="N", help="Laser pulses a band, in place of a file's.")]
BinOption = Annotated[float | None, typer.Option(metavar="T", help="The bin width, in place of a file's.")]
ThreadsOption = Annotated[int | None, typer.Option(min=1, metavar="N", help="Cores to use. By default all.")]
BlindedFlag = Annotated[bool, typer.Option("--blinded", help="Add blinded pixels to a point cloud or a .png.")]
LensOption = Annotated[Path | None, typer.Option(metavar="FILE", help="The lens coefficients, which points need.")]

_SECONDS_BETWEEN_LINES = 2.0  # often enough to show life, seldom enough for a build log
_LOGGERS = ("ads6311", "ads6311_drivers", "ads6311_firmware", "ads6311_sim")


def report(as_json: bool, facts: Mapping[str, object], text: str) -> None:
    typer.echo(json.dumps(facts) if as_json else text)


@contextlib.contextmanager
def show_progress() -> Iterator[Callable[[str, float], None]]:
    """A callback that takes a step's name and the share done: a bar on a terminal, and lines elsewhere."""
    with _bar() if sys.stderr.isatty() else contextlib.nullcontext(_Lines()) as progress, _show_log():
        yield progress


class _Lines:
    def __init__(self) -> None:
        self._step, self._printed_at = "", 0.0

    def __call__(self, step: str, share: float) -> None:
        now = time.monotonic()
        if step != self._step or now - self._printed_at >= _SECONDS_BETWEEN_LINES:
            typer.echo(f"[{share:4.0%}] {step}", err=True)
            self._step, self._printed_at = step, now


@contextlib.contextmanager
def _bar() -> Iterator[Callable[[str, float], None]]:
    from rich import progress
    from rich.console import Console

    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Starting", total=1)
        # A task that reaches its total counts as finished, and its spinner and clock would stop for later steps.
        yield lambda step, share: bar.update(task, description=step, completed=min(share, 0.999))


@contextlib.contextmanager
def _show_log() -> Iterator[None]:
    handler = logging.StreamHandler(sys.stderr)
    levels = {logger: logger.level for logger in map(logging.getLogger, _LOGGERS)}
    for logger in levels:
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
            logger.removeHandler(handler)
