"""`ads6311 calibrate`"""

from pathlib import Path
from typing import Annotated

import typer

from ads6311.cli.console import JsonFlag, LensOption, report, show_progress


def command(
    spots: Annotated[Path, typer.Option(metavar="FILE", help="The lamp spots (.npz).")],
    ladder: Annotated[Path, typer.Option(metavar="FILE", help="The reflector behind each filter (.npz).")],
    wall: Annotated[Path, typer.Option(metavar="FILE", help="The flat wall (.npz).")],
    serial: Annotated[str, typer.Option(help="The unit's serial number.")],
    output: Annotated[Path, typer.Option(metavar="FILE", help="The calibration file to write.")],
    lens: LensOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Fit a unit's calibration from its three captures."""
    from ads6311.calibration import Lens, fit
    from ads6311_core.atomic import check_target

    check_target(output, spots, ladder, wall, lens)
    with show_progress() as progress:
        calibration = fit.calibrate(
            spots, ladder, wall, serial=serial, lens=Lens.load(lens) if lens else None, progress=progress
        )
    calibration.save(output)
    facts = {
        "serial": calibration.serial,
        "output": str(output),
        "dead_ns": calibration.dead_time.dead_ns,
        "bad_pixels": int(calibration.bad_pixels.sum()),
    }
    text = "Wrote {output} for unit {serial}: dead time {dead_ns:.2f} ns, {bad_pixels} bad pixels."
    report(as_json, facts, text.format_map(facts))
