"""`ads6311 view`"""

import contextlib
import os
import sys
from typing import Annotated

import typer

import ads6311
from ads6311.cli.console import (
    BinOption,
    CalibrationOption,
    JsonFlag,
    LensOption,
    PulsesOption,
    SourceArgument,
    ThreadsOption,
    report,
    show_progress,
)


def command(
    source: SourceArgument,
    calibration: CalibrationOption = None,
    method: Annotated[str, typer.Option(metavar="NAME", help="default, paper, photographic or none.")] = "default",
    lens: LensOption = None,
    pulses: PulsesOption = None,
    bin_ns: BinOption = None,
    threads: ThreadsOption = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="0.0.0.0 lets anyone on the network watch, pause and play.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", help="If it is taken, the next free one. 0 for any.")] = 8080,
    browser: Annotated[bool, typer.Option(help="Open the page, if run from a terminal on a desktop.")] = True,
    as_json: JsonFlag = False,
) -> None:
    """Show a live point cloud in the browser, until Ctrl-C."""
    from ads6311.viewer import Viewer

    with contextlib.suppress(KeyboardInterrupt), ads6311.open(source, pulses=pulses, bin_ns=bin_ns) as opened:
        with show_progress() as progress:
            viewer = Viewer(
                opened, calibration, method=method, lens=lens, threads=threads, progress=progress, host=host, port=port
            )
        with viewer:
            report(as_json, {"url": viewer.url}, f"Showing {source} at {viewer.url}\nCtrl-C stops it.")
            if browser and _on_desktop():
                typer.launch(viewer.url)
            viewer.run()


def _on_desktop() -> bool:
    """Without one, Linux would start a text browser in this terminal."""
    return sys.stdout.isatty() and (sys.platform != "linux" or bool({"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)))
