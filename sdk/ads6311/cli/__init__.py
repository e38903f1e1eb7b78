"""The `ads6311` command. It only parses and prints: whatever it does, the API does.

A module of this package that defines `command`, a function or a group, is the command of that name.
Each imports what it needs when it runs, so that `--help` loads neither numpy nor numba.
"""

import atexit
import gc
import importlib
import pkgutil
import sys
from typing import Annotated

import typer

import ads6311
from ads6311_core.errors import DeviceError, Error

EXIT_BAD_INPUT = 2
EXIT_DEVICE_FAULT = 3

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for name in (module.name for module in pkgutil.iter_modules(__path__)):
    command = getattr(importlib.import_module(f"{__name__}.{name}"), "command", None)
    if isinstance(command, typer.Typer):
        app.add_typer(command, name=name)
    elif command:
        app.command(name)(command)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(ads6311.__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """De-glared depth from the Adaps ADS6311 SPAD LiDAR, or from its simulator.

    Exit status: 0 done, 1 a check failed, 2 bad usage or input, 3 device or link fault.
    """


def main(arguments: list[str] | None = None) -> None:
    """Run one command, and exit with its status."""
    if arguments is None:  # the process is ours. Full collections over numba's objects would be a third of a short run
        gc.set_threshold(*gc.get_threshold()[:2], 1000)
        atexit.register(gc.freeze)
    try:
        app(arguments, prog_name="ads6311")
    except Error as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(EXIT_DEVICE_FAULT if isinstance(error, DeviceError) else EXIT_BAD_INPUT)
