"""`ads6311 doctor`"""

from pathlib import Path
from typing import Annotated

import typer

from ads6311.cli.console import JsonFlag, report, show_progress

ModuleArgument = Annotated[str, typer.Argument(metavar="SOURCE", help="A rig file (.toml), or sim://SCENE.")]
TranscriptOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Log the bus traffic to this new file.")]


def command(
    source: ModuleArgument,
    output: Annotated[
        Path | None, typer.Option("--report", metavar="FILE", help="Save the report as JSON, to attach to a bug.")
    ] = None,
    transcript: TranscriptOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Check permissions, buses, supplies, the stream and our guesses about the wire.

    The laser fires for a few frames, if the rig states its limits. Exits with 1 if a check fails.
    """
    from ads6311.bringup.doctor import diagnose
    from ads6311_core.atomic import check_target

    if output:
        check_target(output, source, transcript)
    with show_progress() as progress:
        found = diagnose(source, transcript=transcript, progress=progress)
    report(as_json, found.to_dict(), str(found))
    if output:
        found.save(output)
    raise typer.Exit(0 if found.passed else 1)
