"""`ads6311 demo`"""

from pathlib import Path
from typing import Annotated

import typer

from ads6311.cli.console import JsonFlag, report, show_progress


def command(
    output: Annotated[Path, typer.Option(metavar="DIR", help="Where the two files go.")] = Path("demo-output"),
    as_json: JsonFlag = False,
) -> None:
    """Calibrate a simulated kit and de-glare a stop sign.

    Writes before-after.png and cloud.ply.
    """
    with show_progress() as progress:
        progress("Starting a simulated sensor", 0)
        from ads6311.demo import run_demo
        from ads6311.demo.picture import SPEED_NOTE

        result = run_demo(output, progress)
    methods = {
        method: {"wrong": it.score.wrong, "ghosts": it.score.ghosts, "lost": it.score.lost, "ms": 1e3 * it.seconds}
        for method, it in result.outcomes.items()
    }
    row = "{method:<8} {wrong:>12,} {ghosts:>8,} {lost:>6,} {ms:>11.1f}"
    lines = [
        "A stop sign, on a simulated sensor:",
        "",
        "method   wrong pixels   ghosts   lost  ms a frame",
        *(row.format(method=method, **figures) for method, figures in methods.items()),
        "",
        SPEED_NOTE,
        f"Wrote {result.picture} and {result.cloud}.",
    ]
    files = {"picture": str(result.picture), "cloud": str(result.cloud)}
    report(as_json, {"simulated": True, "methods": methods, "speed_note": SPEED_NOTE, **files}, "\n".join(lines))
