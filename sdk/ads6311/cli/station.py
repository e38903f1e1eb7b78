"""`ads6311 station`"""

import contextlib
import traceback
from collections.abc import Callable, Iterator
from importlib import resources
from pathlib import Path
from typing import Annotated

import typer

from ads6311.cli.console import JsonFlag, LensOption, report, show_progress
from ads6311_core.errors import DeviceError, Error, InputError

EXIT_FAILED, EXIT_INTERRUPTED = 1, 130

command = typer.Typer(no_args_is_help=True, help="Calibrate and judge units on a factory line.")

Source = Annotated[str, typer.Argument(help="A rig file, or a sim:// address.")]
RecipeOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Captures and limits (TOML).")]
FixtureOption = Annotated[str | None, typer.Option(metavar="X", help="simulated, manual, or a fixture file (TOML).")]
StoreOption = Annotated[str | None, typer.Option(metavar="URL", help="The store. Default: $ADS6311_STORE.")]
CapturesOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Where raw captures are kept. Default: $ADS6311_CAPTURES.")
]


@command.command()
def run(
    source: Source,
    serial: Annotated[str | None, typer.Option(help="The unit's serial. Without it, scan or type one.")] = None,
    page: Annotated[Path | None, typer.Option("--report", metavar="FILE", help="The HTML report to write.")] = None,
    recipe: RecipeOption = None,
    fixture: FixtureOption = None,
    lens: LensOption = None,
    operator: Annotated[str | None, typer.Option(metavar="NAME", help="Default: the user's name.")] = None,
    name: Annotated[str | None, typer.Option("--station", metavar="NAME", help="Default: the host's name.")] = None,
    store: StoreOption = None,
    captures: CapturesOption = None,
    restart: Annotated[bool, typer.Option("--restart", help="Do not resume an interrupted run.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Calibrate one unit, judge it and record it. Exit status: 0 PASS, 1 FAIL, 3 a fault of the station."""
    with _no_false_verdict():
        import ads6311
        from ads6311.calibration.model import check_serial
        from ads6311.station import Station, StationFault
        from ads6311.station.report import require_libraries, write_report
        from ads6311_core.atomic import check_target

        if page:
            require_libraries()
            check_target(page, source, recipe, lens, fixture, store)
        with Station(
            recipe, fixture, lens=lens, store=store, captures=captures, name=name, operator=operator
        ) as station:
            check_serial(serial := _scan_serial() if serial is None else serial)
            with ads6311.open(source) as sensor, _progress(fixture) as progress:
                result = station.run(sensor, serial, resume=not restart, progress=progress)
        lines = [f"{result.verdict} {serial}", *(f"  {reason}" for reason in result.reasons)]
        lines.append(f"Recorded as revision {result.revision} in {station.store.name}. Captures: {result.captures}")
        report(as_json, result.facts(), "\n".join(lines))
        if page:
            try:
                write_report(result, page)
            except InputError as error:
                raise StationFault(f"The unit is recorded as a {result.verdict}, but has no report. {error}") from error
            typer.echo(f"Report: {page}", err=as_json)
    raise typer.Exit(0 if result.passed else EXIT_FAILED)


@command.command()
def check(
    source: Source,
    serial: Annotated[str | None, typer.Option(help="The golden unit's serial. Default: the source's.")] = None,
    repeats: Annotated[int, typer.Option(help="How often to measure it.")] = 3,
    recipe: RecipeOption = None,
    fixture: FixtureOption = None,
    lens: LensOption = None,
    store: StoreOption = None,
    captures: CapturesOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Repeat a golden unit, and report its spread against the limits. It records nothing."""
    with _no_false_verdict():
        import ads6311
        from ads6311.station import Station
        from ads6311.station.result import figure

        with (
            Station(recipe, fixture, lens=lens, store=store, captures=captures) as station,
            ads6311.open(source) as sensor,
            _progress(fixture) as progress,
        ):
            golden = station.check(sensor, serial, repeats, progress=progress)
        facts, row = golden.facts(), "{:18}{:>9}{:>10}{:>7}{:>7}{:>8}{:>7}  {}".format
        lines = [row("", "mean", "sigma", "low", "high", "spread", "drift", "")]
        for each in golden.spreads:
            limits = ("" if limit is None else f"{limit:g}" for limit in (each.low, each.high))
            shares = ("-" if share is None else f"{share:.0%}" for share in (each.spread_share, each.drift_share))
            lines.append(
                row(each.name, figure(each.mean), figure(each.sigma), *limits, *shares, "FAIL" * (not each.passed))
            )
        lines.append("Spread (three sigmas) and drift (from the unit's record) are shares of the margin to the limit.")
        if all(each.recorded is None for each in golden.spreads):
            lines.append(f"Drift was not checked: {station.store.name} has no run of {golden.serial} that passed.")
        lines.append(f"{facts['verdict']} {golden.serial} {', '.join(facts['failures'])}")
        report(as_json, facts, "\n".join(line.rstrip() for line in lines))
    raise typer.Exit(0 if golden.passed else EXIT_FAILED)


@command.command("recipe")
def print_recipe() -> None:
    """Print the recipe for simulated units, to start one's own from."""
    # By its path, as importing the station takes two seconds.
    typer.echo((resources.files("ads6311") / "station" / "simulated.toml").read_text("utf-8"), nl=False)


def _scan_serial() -> str:
    from ads6311.station.manual import ask_on_terminal

    try:
        return ask_on_terminal("Load the unit and scan its serial:")
    except DeviceError as error:
        raise InputError("The unit needs a serial. Give --serial, or scan one in a terminal.") from error


@contextlib.contextmanager
def _no_false_verdict() -> Iterator[None]:
    """Python's own exit status after a crash is 1, which a line would take for a failed unit."""
    try:
        yield
    except KeyboardInterrupt:
        typer.echo("Interrupted. The same command resumes a run.", err=True)
        raise typer.Exit(EXIT_INTERRUPTED) from None
    except Error:
        raise
    except Exception as error:
        traceback.print_exc()
        raise DeviceError(f"The station failed ({error!r}). This is no verdict on the unit: run it again.") from error


def _progress(fixture: str | None) -> contextlib.AbstractContextManager[Callable[[str, float], None]]:
    """A live bar would draw over the requests to the operator."""

    def line(step: str, share: float) -> None:
        typer.echo(f"[{share:4.0%}] {step}", err=True)

    return show_progress() if fixture in (None, "simulated") else contextlib.nullcontext(line)
