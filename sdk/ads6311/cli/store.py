"""`ads6311 store`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ads6311.cli.console import JsonFlag, report

if TYPE_CHECKING:
    from collections.abc import Iterable

    from ads6311.store import Revision, Store

command = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Keep, find and revoke calibrations.")

StoreOption = Annotated[
    str | None,
    typer.Option(
        "--store",
        metavar="URL",
        help="A SQLite file, or postgresql://USER@HOST/DATABASE. By default $ADS6311_STORE, or a file of your own.",
    ),
]
Serial = Annotated[str, typer.Argument(metavar="SERIAL", help="The unit's serial number.")]
AnySerial = Annotated[str | None, typer.Argument(metavar="[SERIAL]", help="Only this unit.")]
Number = Annotated[int | None, typer.Option("--revision", metavar="N", help="By default the newest.")]
Operator = Annotated[str | None, typer.Option(metavar="NAME", help="By default your login name.")]
SkipDamaged = Annotated[bool, typer.Option("--skip-damaged", help="Leave out units that have a damaged record.")]


@command.command()
def add(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A calibration file.")],
    station: Annotated[str | None, typer.Option(metavar="NAME", help="By default this host's name.")] = None,
    operator: Operator = None,
    note: Annotated[str, typer.Option(metavar="TEXT", help="Kept with the record.")] = "",
    url: StoreOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Add a calibration as its unit's next revision, which is served from then on."""
    from ads6311.calibration import Calibration

    store = _open(url)
    added = store.add(Calibration.load(file), station=station, operator=operator, note=note)
    text = f"Added revision {added.revision} of unit {added.serial} to {store.name}."
    report(as_json, added.model_dump(mode="json"), text)


@command.command("list")
def list_(
    serial: AnySerial = None, skip_damaged: SkipDamaged = False, url: StoreOption = None, as_json: JsonFlag = False
) -> None:
    """List the revisions, and what has become of each."""
    store = _open(url)
    revisions = _select(store, serial, skip_damaged)
    if as_json:
        report(True, {"store": store.name, "revisions": [each.model_dump(mode="json") for each in revisions]}, "")
        return
    rows = [
        (
            r.serial,
            str(r.revision),
            r.verdict,
            r.state,
            _timing(r),
            f"{r.time:%Y-%m-%d %H:%M:%S}",
            r.station,
            r.operator,
        )
        for r in revisions
    ]
    heading = ("serial", "revision", "verdict", "state", "bin, pulse (ns)", "time (UTC)", "station", "operator")
    typer.echo(_align([heading, *rows]) if rows else f"There are no such records in {store.name}.")


@command.command()
def get(
    serial: Serial,
    output: Annotated[Path, typer.Option(metavar="FILE", help="The calibration file to write.")],
    number: Number = None,
    url: StoreOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a unit's calibration to a file, unless it failed, or was withdrawn or revoked."""
    from ads6311_core.atomic import check_target

    store = _open(url)
    check_target(output, store.path)
    revision = store.revision(serial, number)
    store.get(serial, revision.revision).save(output)
    text = f"Wrote revision {revision.revision} of unit {serial} to {output}."
    report(as_json, revision.model_dump(mode="json") | {"output": str(output)}, text)


@command.command()
def revoke(
    serial: Serial,
    number: Number = None,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Shown to whoever asks for the revision.")] = "",
    operator: Operator = None,
    url: StoreOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Bar a revision for good. No older one takes its place."""
    store = _open(url)
    revoked = store.revoke(serial, number, reason=reason, operator=operator)
    served = [each.revision for each in store.history(serial) if each.state == "served"]
    outcome = " ".join(f"Revision {each} is still served." for each in served) or "Nothing is served for it now."
    text = f"Revoked revision {revoked.revision} of unit {serial}. {outcome}"
    report(as_json, revoked.model_dump(mode="json") | {"served": served}, text)


@command.command()
def diff(
    serial: Serial,
    old: Annotated[int | None, typer.Argument(metavar="[OLD]", help="By default the revision before NEW.")] = None,
    new: Annotated[int | None, typer.Argument(metavar="[NEW]", help="By default the newest revision.")] = None,
    url: StoreOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Show what differs between two revisions of a unit."""
    import ads6311.store

    store = _open(url)
    later = store.revision(serial, new)
    if old is None and later.revision == 1:
        raise ads6311.InputError(f"Unit {serial!r} has only one revision. Add another to compare it with.")
    earlier = store.revision(serial, later.revision - 1 if old is None else old)
    changes = ads6311.store.diff(store, earlier, later)
    facts = {"serial": serial, "old": earlier.revision, "new": later.revision}
    heading = (serial, f"revision {earlier.revision}", f"revision {later.revision}", "")
    rows = [(change.name, _cell(change.old), _cell(change.new), change.detail) for change in changes]
    text = _align([heading, *rows]) if rows else "Nothing differs."
    report(as_json, facts | {"changes": [change._asdict() for change in changes]}, text)


@command.command()
def export(
    output: Annotated[Path, typer.Option(metavar="FILE", help="The CSV file to write.")],
    serial: AnySerial = None,
    skip_damaged: SkipDamaged = False,
    url: StoreOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Write the measurements as CSV, one to a row."""
    from ads6311.store import export_csv
    from ads6311_core.atomic import check_target

    store = _open(url)
    check_target(output, store.path)
    if serial is not None:
        store.revision(serial)  # a mistyped serial must not replace an earlier export with an empty one
    count = export_csv(_select(store, serial, skip_damaged), output)
    text = f"Wrote {output}. Records from {store.name}: {count}."
    report(as_json, {"output": str(output), "records": count}, text)


def _open(url: str | None) -> "Store":
    from ads6311.store import Store

    return Store(url)


def _select(store: "Store", serial: str | None, skip_damaged: bool) -> "Iterable[Revision]":
    return store.revisions(skip_damaged=skip_damaged) if serial is None else store.history(serial)


def _timing(revision: "Revision") -> str:
    widths_ns = (held.bin_width_s * 1e9, held.pulse_width_ns) if (held := revision.holds_for) else ()
    return ", ".join(f"{width:.3f}" for width in widths_ns if width)


def _cell(value: object) -> str:
    text = "-" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
    text = text if text.isprintable() else ascii(text)
    return text if len(text) <= 32 else f"{text[:29]}..."


def _align(rows: "Iterable[tuple[str, ...]]") -> str:
    rows = list(rows)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
