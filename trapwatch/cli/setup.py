"""`trapwatch init`, `doctor`, `new-tape` and `new-slide`."""

import contextlib
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING, Annotated

import typer

from trapwatch.cli.options import SCALE_HELP, ConfigFile, Json, checked_scale
from trapwatch.cli.output import complain, print_json
from trapwatch.errors import InputError

if TYPE_CHECKING:
    from trapwatch.config import Config
    from trapwatch.store.database import Database


@contextlib.contextmanager
def instrument_of(config: Path) -> Iterator[tuple["Config", "Database"]]:
    from trapwatch.config import Config, load
    from trapwatch.node.sharing import borrowed

    settings = load(config, Config)
    with borrowed(settings, lambda: complain("waiting for the daemon to pause")) as database:
        yield settings, database


def init(
    config: Annotated[Path, typer.Option(help="The file to write.")] = Path("trapwatch.toml"),
    node: Annotated[str, typer.Option(help="The node's name.")] = "north",
    source: Annotated[str, typer.Option(help="As camera.source.")] = "simulated",
    um_per_px: Annotated[float, typer.Option(help=SCALE_HELP)] = 0.6,
    mode: Annotated[str | None, typer.Option(help="fresh-spot or accumulating.")] = None,
) -> None:
    """Write a commented config to start from.

    \b
    Example:
      trapwatch init --source /dev/v4l/by-id/usb-camera --mode fresh-spot
    """
    from trapwatch.config import Config, parse

    if config.exists():
        raise InputError(f"{config} exists; choose another name with --config")
    source = str(Path(source).absolute()) if Path(source).is_dir() else source
    values = {"id": node, "source": source, "um_per_px": checked_scale(um_per_px)}
    starter = Path(__file__).parents[1] / "node" / "starter.toml"
    text = Template(starter.read_text(encoding="utf-8")).substitute(
        {key: json.dumps(value, ensure_ascii=False) for key, value in values.items()},
        mode=f"mode = {json.dumps(mode)}" if mode else '# mode = "fresh-spot"',
    )
    parse(text, config, Config)
    config.write_text(text, encoding="utf-8")
    print(
        f"Wrote {config}. Put in your trap's figures, then run: trapwatch doctor --config {config}"
    )


def doctor(config: ConfigFile, as_json: Json = False) -> None:
    """Try everything that a config names. Exits with 1 if anything fails.

    \b
    Example:
      trapwatch doctor --config trapwatch.toml
    """
    from trapwatch.config import Config, load
    from trapwatch.node.doctor import examine

    well = True
    for result in examine(load(config, Config)):
        well = well and result.ok
        if as_json:
            print_json({"check": result.name, "ok": result.ok, "text": result.text})
        else:
            print(f"{'ok  ' if result.ok else 'FAIL'}  {result.name:15}  {result.text}", flush=True)
    raise typer.Exit(0 if well else 1)


def new_tape(
    config: ConfigFile,
    stage_only: Annotated[
        bool, typer.Option("--stage-only", help="Keep the tape; the stage is back at its zero.")
    ] = False,
) -> None:
    """Start on a new tape or slide. At a terminal, sampling pauses while you fit it.

    \b
    Example:
      trapwatch new-tape --config trapwatch.toml
    """
    from trapwatch.node.sharing import start_afresh

    with instrument_of(config) as (_, database):
        if sys.stdin.isatty():
            typer.confirm("Sampling is paused. Is the work done?", default=True, abort=True)
        start_afresh(database, tape=not stage_only)
    print("The stage counts from here." if stage_only else "Counting starts afresh.")
