"""`ads6311 firmware`"""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ads6311.cli.console import JsonFlag, report, show_progress
from ads6311.cli.doctor import ModuleArgument
from ads6311_core.errors import InputError

if TYPE_CHECKING:
    from ads6311_firmware import Image, Status

command = typer.Typer(no_args_is_help=True, help="Update the module's MCU, and back up its data flash.")


def _hexadecimal(text: str) -> int:
    try:
        return int(text, 16)
    except ValueError:
        raise typer.BadParameter("give it in hexadecimal, as in 0x16FF4F41") from None


_ImageArgument = Annotated[Path, typer.Argument(metavar="IMAGE", help="A raw binary, or Intel HEX (.hex).")]
_Crc = Annotated[int | None, typer.Option(metavar="HEX", parser=_hexadecimal, help="The CRC-32 that it must have.")]
_Uart = Annotated[bool, typer.Option("--uart", help="Use the rig's UART instead of its control link.")]
_Yes = Annotated[bool, typer.Option("--yes", "-y", help="Write without asking.")]


@command.command()
def inspect(image: _ImageArgument, crc: _Crc = None, as_json: JsonFlag = False) -> None:
    """Check an image, and show what it is."""
    from ads6311_firmware import Image

    loaded = Image.load(image, crc)
    report(as_json, loaded.facts(), _describe_image(loaded))


@command.command()
def info(source: ModuleArgument, uart: _Uart = False, as_json: JsonFlag = False) -> None:
    """Show what a module runs, be it the application or the bootloader."""
    from ads6311.firmware import connect

    with connect(source, uart=uart) as module:
        status = module.info()
    report(as_json, {"serial": module.serial, **dataclasses.asdict(status)}, _describe(module.serial, status))


@command.command()
def update(
    source: ModuleArgument,
    image: _ImageArgument,
    yes: _Yes = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Run every check, and write nothing.")] = False,
    allow: Annotated[list[str] | None, typer.Option(metavar="RISK", help="Take a risk that a refusal named.")] = None,
    crc: _Crc = None,
    uart: _Uart = False,
    as_json: JsonFlag = False,
) -> None:
    """Load an image. After any interruption, the same command finishes the job."""
    from ads6311.firmware import Image, connect

    loaded = Image.load(image, crc)
    with connect(source, uart=uart) as module:
        plan = module.plan(loaded, allow or ())
        status, summary = plan.found, f"{_describe_image(loaded)}\n{_describe(module.serial, plan.found)}"
        if not dry_run:
            if not loaded.length_confirmed:
                summary += (
                    "\nNothing shows that this binary is whole. Give the maker's CRC-32 as --crc, or use its HEX file."
                )
            _confirm(yes, f"{summary}\nErase its application, and load {loaded.firmware_version}?")
            with show_progress() as progress:
                status = module.update(loaded, allow or (), progress=progress)
    facts = {"serial": module.serial, "written": not dry_run, **dataclasses.asdict(status)}
    facts |= {"before": dataclasses.asdict(plan.found), "image": loaded.facts(), "allowed": plan.allowed}
    text = f"{summary}\nEvery check passed. Nothing was written." if dry_run else _describe(module.serial, status)
    report(as_json, facts, text)


@command.command()
def backup(
    source: ModuleArgument,
    output: Annotated[Path, typer.Option(metavar="FILE", help="A new file for the copy.")],
    as_json: JsonFlag = False,
) -> None:
    """Copy the data flash, which holds the maker's calibration."""
    from ads6311.firmware import connect, save_backup

    with connect(source) as module, show_progress() as progress:
        copy = save_backup(module, output, progress)
    facts = {"serial": copy.serial, "output": str(output), "length": len(copy.data), "sha256": copy.sha256}
    report(as_json, facts, f"Saved the data flash of {copy.serial} in {output}. It read the same twice.")


@command.command()
def restore(
    source: ModuleArgument,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A backup of this unit.")],
    yes: _Yes = False,
    keep_in: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Where the present contents go. By default, beside FILE.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a backup to the data flash, after saving what is there now."""
    from ads6311.firmware import Backup, connect, restore_backup

    copy = Backup.load(file)
    with connect(source) as module:
        module.check_backup(copy)
        _confirm(yes, f"Replace the data flash of {module.serial} with {file}?")
        with show_progress() as progress:
            kept = restore_backup(module, file, keep_in, progress)
    facts = {"serial": copy.serial, "sha256": copy.sha256, "previous": str(kept)}
    report(as_json, facts, f"Restored the data flash of {copy.serial}, and read it back. What it held is in {kept}.")


def _confirm(yes: bool, question: str) -> None:
    try:
        agreed = yes or typer.confirm(question, err=True)
    except typer.Abort:
        agreed = False
    if not agreed:
        raise InputError("Nothing was written, as that was not confirmed. In a script, pass --yes.")


def _describe_image(image: "Image") -> str:
    rows = [
        ("Board", image.board),
        ("Hardware", image.hardware_version),
        ("Firmware", f"{image.firmware_version}-{image.facts()['firmware_suffix']}".removesuffix("-")),
        ("Built", image.build_time),
        ("Boot options", " ".join(image.boot_options) or "none"),
        ("Length", f"{image.length} bytes"),
        ("CRC-32", f"0x{image.crc:08X}"),
        *(("Risk", why) for why in image.risks.values()),
    ]
    return "\n".join(f"{name:14}{value}" for name, value in rows)


def _describe(serial: str, status: "Status") -> str:
    if status.running == "bootloader":
        version = f" {status.firmware_version}" if status.firmware_version else ""
        return f"{serial} is in its bootloader{version}, which cannot tell the board. `firmware update` gets it out."
    return (
        f"{serial} runs application {status.firmware_version} on board {status.board} {status.hardware_version}. "
        f"Boot options: {' '.join(status.boot_options) or 'none'}."
    )
