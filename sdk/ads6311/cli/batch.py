"""`ads6311 batch`"""

import dataclasses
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
    report,
    show_progress,
)


def command(
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT...", help="Sources, or folders of recordings.")],
    output: Annotated[Path, typer.Option(metavar="DIR", help="Where the depth goes. A second run resumes.")],
    format: Annotated[str, typer.Option(metavar="NAME", help="npz, mcap, ply, pcd, las or png.")] = "npz",
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Of a running dask cluster.")] = None,
    workers: Annotated[int | None, typer.Option(min=1, metavar="N", help="Local ones. By default one a core.")] = None,
    calibration: CalibrationOption = None,
    method: MethodOption = "default",
    frames: FramesOption = None,
    lens: LensOption = None,
    pulses: PulsesOption = None,
    bin_ns: BinOption = None,
    blinded: BlindedFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """De-glare many recordings. Exits 1 if any of them failed."""
    from ads6311.batch import run_batch
    from ads6311.convert import Conversion

    conversion = Conversion(
        calibration=calibration, method=method, frames=frames, lens=lens, pulses=pulses, bin_ns=bin_ns, blinded=blinded
    )
    with show_progress() as progress:
        progress("Starting", 0)
        outcomes = run_batch(
            inputs,
            output,
            format=format,
            conversion=conversion,
            scheduler=scheduler,
            workers=workers,
            progress=progress,
        )
    failures = [f"FAILED {outcome.source}: {outcome.error}" for outcome in outcomes if outcome.error]
    resumed = sum(outcome.resumed for outcome in outcomes)
    counts = {"done": len(outcomes) - resumed - len(failures), "resumed": resumed, "failed": len(failures)}
    summary = f"{counts['done']} done, {resumed} already done, {len(failures)} failed, in {output}."
    report(as_json, counts | {"inputs": list(map(dataclasses.asdict, outcomes))}, "\n".join([*failures, summary]))
    raise typer.Exit(bool(failures))
