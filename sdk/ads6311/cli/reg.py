"""`ads6311 reg`"""

import dataclasses
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from ads6311.cli.console import JsonFlag, report
from ads6311.cli.doctor import ModuleArgument, TranscriptOption

if TYPE_CHECKING:
    from ads6311.bringup.registers import Reading

command = typer.Typer(no_args_is_help=True, help="Read, write and dump registers by name. The laser stays off.")

_NAME_HELP = "Such as SCAN_MODE, mcu.ERRORS, zone3.SUB_EXPOTIME or chip.0x0021."


class _Part(StrEnum):
    CHIP = "chip"
    MCU = "mcu"


def _number(text: str) -> int:
    return int(text, 0)


@command.command()
def read(
    source: ModuleArgument,
    names: Annotated[list[str], typer.Argument(metavar="NAME...", help=_NAME_HELP)],
    transcript: TranscriptOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Read registers. For the chip's, the module is powered and given the rig's settings."""
    from ads6311.bringup.connection import connect
    from ads6311.bringup.registers import read_register

    with connect(source, transcript=transcript) as device:
        _print([read_register(device, name) for name in names], as_json)


@command.command(context_settings={"ignore_unknown_options": True})  # a negative value is no option
def write(
    source: ModuleArgument,
    name: Annotated[str, typer.Argument(metavar="NAME", help=_NAME_HELP)],
    value: Annotated[int, typer.Argument(metavar="VALUE", parser=_number, help="Such as 20, -2200, 0x14 or 0b11.")],
    transcript: TranscriptOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a register, within the rig's limits, and print what it then reads."""
    from ads6311.bringup.connection import connect
    from ads6311.bringup.registers import write_register

    with connect(source, transcript=transcript) as device:
        _print([reading := write_register(device, name, value)], as_json)
    if not reading.name.startswith("mcu."):
        typer.echo("The chip forgets this with its supplies. To keep it, use the rig's [settings].", err=True)
    elif reading.name.endswith(("mcu.PVDD_TARGET", "VOP_TARGET", "EXPOSURE_LIMIT")):
        typer.echo("Each power-up sets this from the rig's [limits]. To keep it, change those.", err=True)


@command.command()
def dump(
    source: ModuleArgument,
    part: Annotated[_Part | None, typer.Option(help="Only this part's.")] = None,
    transcript: TranscriptOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Read every named register. The chip's are left out if the rig has no limits, or the MCU holds a fault."""
    from ads6311.bringup.connection import connect
    from ads6311.bringup.registers import dump_registers

    with connect(source, transcript=transcript) as device:
        _print(dump_registers(device, part.value if part else None), as_json)


def _print(readings: "list[Reading]", as_json: bool) -> None:
    width = max(len(each.name) for each in readings)
    lines = (
        f"{each.name:{width}}  at {each.address:#06x}  = {each.value:#06x} {each.value:6}  {each.meaning}".rstrip()
        for each in readings
    )
    report(as_json, {"registers": [dataclasses.asdict(each) for each in readings]}, "\n".join(lines))
