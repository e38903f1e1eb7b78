"""`ads6311 record`"""

import contextlib
import signal
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

import ads6311
from ads6311.cli.console import BinOption, JsonFlag, LensOption, PulsesOption, report, show_progress


def command(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="A rig file, sim://SCENE, a recording or a dump.")],
    output: Annotated[Path, typer.Option(metavar="F.mcap", help="The recording to write.")],
    frames: Annotated[int | None, typer.Option(min=1, metavar="N", help="Stop after this many.")] = None,
    seconds: Annotated[float | None, typer.Option(metavar="S", help="Stop after this long.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the output if it exists.")] = False,
    calibration: Annotated[
        Path | None, typer.Option(metavar="FILE", help="To put in the recording. By default the unit's own.")
    ] = None,
    no_calibration: Annotated[bool, typer.Option("--no-calibration", help="Do not look for one.")] = False,
    lens: LensOption = None,
    pulses: PulsesOption = None,
    bin_ns: BinOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Record raw frames, with all that de-glaring them needs.

    With no limit, it runs until the source ends or Ctrl-C.
    """
    from ads6311.recording.recorder import RECORDING_STEP, record
    from ads6311.recording.writer import check_path

    if calibration and no_calibration:
        raise typer.BadParameter("Give either --calibration or --no-calibration.")
    check_path(output, overwrite)
    begun, stop = threading.Event(), threading.Event()
    with (
        _stopping_on_signal(begun, stop),
        show_progress() as show,
        ads6311.open(source, pulses=pulses, bin_ns=bin_ns) as opened,
    ):

        def progress(step: str, share: float) -> None:
            if step == RECORDING_STEP:
                begun.set()
            show(step, share)

        done = record(
            opened,
            output,
            frames,
            seconds,
            overwrite,
            calibration=False if no_calibration else calibration,
            lens=lens,
            progress=progress,
            stop=stop,
        )
    text = (
        f"Wrote {done.frames} frame{'s' * (done.frames != 1)} to {output}: "
        f"{done.duration_s:.2f} s, {done.size_bytes / 1e6:,.1f} MB, {done.dropped} dropped."
    )
    report(as_json, {**vars(done), "path": str(output)}, text)


@contextlib.contextmanager
def _stopping_on_signal(begun: threading.Event, stop: threading.Event) -> Iterator[None]:
    """Once frames flow, the first signal is the ordinary way to end a recording. Any other aborts."""

    def handle(*_: object) -> None:
        if stop.is_set() or not begun.is_set():
            raise KeyboardInterrupt
        stop.set()

    with contextlib.ExitStack() as restore:
        for number in (signal.SIGINT, signal.SIGTERM):
            restore.callback(signal.signal, number, signal.signal(number, handle))
        yield
