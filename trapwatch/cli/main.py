"""The `trapwatch` command."""

import os
import sys
from typing import Annotated

import typer

from trapwatch.cli import calibrate, count, learn, scout, serve, setup, status, tables
from trapwatch.cli.output import complain
from trapwatch.errors import InputError, NotYet

app = typer.Typer(
    help="Count airborne fungal spores, and hear of crop disease before it shows.",
    epilog="Start with: trapwatch demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"trapwatch {version('trapwatch')}")
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


app.command()(serve.demo)
app.command()(setup.init)
app.command()(setup.doctor)
app.add_typer(calibrate.app, name="calibrate")
app.command()(serve.run)
app.command()(status.status)
app.command("new-tape")(setup.new_tape)
app.command("new-slide", short_help="The same as new-tape.")(setup.new_tape)
app.command()(serve.bridge)
app.command()(count.count)
app.command()(scout.scout)
app.command()(tables.export)
app.command()(tables.backtest)
app.command()(tables.recount)
app.command()(tables.schema)
app.command()(learn.train)
app.command("eval")(learn.evaluate)

BAD_INPUT = 2


def main() -> None:
    try:
        app(prog_name="trapwatch")
    except InputError as error:
        complain(str(error))
        sys.exit(os.EX_TEMPFAIL if isinstance(error, NotYet) else BAD_INPUT)
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        sys.exit(1)
