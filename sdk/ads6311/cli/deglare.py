"""`ads6311 deglare`"""

from pathlib import Path
from typing import Annotated

import typer

from ads6311.cli.console import (
    BinOption,
    BlindedFlag,
    CalibrationOption,
    FramesOption,
    JsonFlag,
    LensOption,
    MethodOption,
    PulsesOption,
    SourceArgument,
    ThreadsOption,
    report,
    show_progress,
)


def command(
    source: SourceArgument,
    output: Annotated[
        Path, typer.Option(metavar="PATH", help="Its suffix gives the format: .npz, .mcap, .ply, .pcd, .las or .png.")
    ],
    calibration: CalibrationOption = None,
    method: MethodOption = "default",
    frames: FramesOption = None,
    lens: LensOption = None,
    pulses: PulsesOption = None,
    bin_ns: BinOption = None,
    blinded: BlindedFlag = False,
    threads: ThreadsOption = None,
    as_json: JsonFlag = False,
) -> None:
    """De-glare frames and write their depth."""
    from ads6311.convert import Conversion

    conversion = Conversion(
        calibration=calibration,
        method=method,
        frames=frames,
        lens=lens,
        pulses=pulses,
        bin_ns=bin_ns,
        blinded=blinded,
        threads=threads,
    )
    with show_progress() as progress:
        done, files = conversion.run(source, output, progress)
    where = files[0] if len(files) == 1 else f"{files[0]} ... {files[-1]}"
    text = f"Wrote {done} frame{'s' * (done != 1)} to {where}."
    report(as_json, {"frames": done, "method": method, "files": list(map(str, files))}, text)
