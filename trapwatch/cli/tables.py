"""`trapwatch backtest`, `export`, `recount` and `schema`: data in and out."""

import enum
from datetime import datetime, timezone, tzinfo
from pathlib import Path
from typing import Annotated

import typer

from trapwatch.cli.options import ConfigFile, Json
from trapwatch.cli.output import complain, print_json, print_table
from trapwatch.errors import InputError


class DateOrder(str, enum.Enum):
    dmy = "dmy"
    mdy = "mdy"
    ymd = "ymd"


class Decimal(str, enum.Enum):
    point = "point"
    comma = "comma"


class By(str, enum.Enum):
    sample = "sample"
    hour = "hour"
    day = "day"


def backtest(
    file: Annotated[Path | None, typer.Argument(help="A date × species CSV of spores/m³.")] = None,
    config: Annotated[
        Path | None, typer.Option(help="Take the rules from it, and without FILE the history too.")
    ] = None,
    air_m3: Annotated[float, typer.Option(help="The air that each day of FILE examined.")] = 1.44,
    false_per_m3: Annotated[float, typer.Option(help="False positives among FILE's values.")] = 0,
    level: Annotated[float | None, typer.Option(help="Try this alert level, in spores/m³.")] = None,
    date_order: Annotated[DateOrder | None, typer.Option(help="For dates like 01/02/2026.")] = None,
    decimal: Annotated[Decimal | None, typer.Option(help="For numbers like 1,234.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Also draw a .png, .svg or .pdf.")] = None,
    as_json: Json = False,
) -> None:
    """Run the alert rules over past seasons. They come from a table or a node's history.

    \b
    Examples:
      trapwatch backtest seasons.csv --level 80 --plot episodes.png
      trapwatch backtest --config config/node.toml
    """
    from trapwatch.aerobiology.rules import Rules
    from trapwatch.config import Alerts, Config, load
    from trapwatch.reports import plots
    from trapwatch.reports.backtest import replay_history, replay_table
    from trapwatch.reports.daily_table import read_daily_table
    from trapwatch.store.database import open_to_read
    from trapwatch.store.history import History

    for option, value in (("--air-m3", air_m3), ("--level", 1 if level is None else level)):
        if not 1e-6 <= value <= 1e9:
            raise InputError(f"{option} {value:g}: give a number above 0")
    if not 0 <= false_per_m3 <= 1e9:
        raise InputError(f"--false-per-m3 {false_per_m3:g}: give 0 or more")
    settings = load(config, Config) if config else None
    alerts = settings.alerts if settings else Alerts.model_validate({})

    def rules_for(species: str) -> Rules:
        rules = alerts.rules_for(species)
        return rules.model_copy(
            update={"level_per_m3": level, "level_per_cm2_day": level, "clear_per_m3": None}
            if level
            else {}
        )

    zone: tzinfo = timezone.utc
    if file:
        table = read_daily_table(file, date_order and date_order.value, decimal and decimal.value)
        if table.ignored:
            complain(f"passing over columns with no name or no numbers: {', '.join(table.ignored)}")
        rules = {species: rules_for(species) for species in table.per_m3}
        site = settings.node.id if settings else "backtest"
        replays = replay_table(table, site, rules, air_m3, false_per_m3)
    elif settings:
        rules, zone = {name: rules_for(name) for name in alerts.species}, settings.node.zone
        with open_to_read(settings.node.state_dir) as database:
            replays = replay_history(History(database), settings, rules)
    else:
        raise InputError("give a CSV file, or --config to replay a node's history")
    if not replays:
        raise InputError(f"{file or config}: no species that alerts has been measured")

    if plot:
        plots.save_plot(replays, plot)
    if as_json:
        for alert in sorted((a for r in replays for a in r.alerts), key=lambda alert: alert.time):
            print_json(alert.model_dump(mode="json"))
        return
    for replay in replays:
        print("\n".join(plots.text_plot(replay)), end="\n\n")
    episodes = [steps for replay in replays for steps in replay.episodes]
    rows = [
        [
            steps[0].species,
            steps[0].time.astimezone(zone).date(),
            steps[-1].time.astimezone(zone).date() if steps[-1].state == "cleared" else "open",
            " → ".join(dict.fromkeys(step.rule for step in steps)),
            steps[-1].severity,
            f"{steps[0].per_m3 or steps[0].per_cm2_day or 0:.1f}",
        ]
        for steps in episodes
    ]
    if rows:
        header = ["species", "raised", "cleared", "rules", "severity", "level when raised"]
        print_table(header, rows, text_columns=5)
    print(f"Episodes: {len(rows)}")


def export(
    config: ConfigFile,
    by: Annotated[By, typer.Option(help="A row for each species and each of these.")] = By.sample,
    table: Annotated[
        bool, typer.Option("--table", help="Instead, daily means as date × species.")
    ] = False,
    summary: Annotated[
        bool, typer.Option("--summary", help="Instead, first detection, peak and integral.")
    ] = False,
    since: Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="First day.")] = None,
    until: Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="Last day.")] = None,
    out: Annotated[Path | None, typer.Option(help="[default: standard output]")] = None,
) -> None:
    """Write a node's record as CSV. Hours and days are those of node.timezone.

    \b
    Examples:
      trapwatch export --config config/node.toml --by day --out days.csv
      trapwatch export --config config/node.toml --summary
    """
    from trapwatch.config import Config, load
    from trapwatch.reports.export import export_rows
    from trapwatch.reports.spreadsheet import csv_rows
    from trapwatch.store.database import open_to_read
    from trapwatch.store.history import History

    if table and summary:
        raise InputError("choose one of --table and --summary")
    if since and until and since > until:
        raise InputError("--since is after --until")
    settings = load(config, Config)
    shape = "table" if table else "summary" if summary else by.value
    days = since.date() if since else None, until.date() if until else None
    with open_to_read(settings.node.state_dir) as database, csv_rows(out) as write:
        for row in export_rows(History(database), settings, shape, *days):
            write(row)


def schema(
    topic: Annotated[
        str, typer.Argument(help="samples, alerts, scouting, health, active or receipts.")
    ],
) -> None:
    """Print the JSON Schema of a topic's payload.

    \b
    Example:
      trapwatch schema alerts > alerts.schema.json
    """
    from trapwatch.delivery.messages import PAYLOADS

    if topic not in PAYLOADS:
        raise InputError(f"{topic}: choose one of {', '.join(PAYLOADS)}")
    print_json(PAYLOADS[topic].model_json_schema(mode="serialization"))


def recount(
    config: ConfigFile,
    model: Annotated[str | None, typer.Option(help="[default: the config's]")] = None,
    since: Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="First day.")] = None,
    as_json: Json = False,
) -> None:
    """Count the kept frames again with another model. The record is not changed.

    \b
    Example:
      trapwatch recount --config config/node.toml --model my-model --since 2026-07-01
    """
    from trapwatch.config import Config, load
    from trapwatch.delivery.messages import SampleMessage
    from trapwatch.node.counting import open_detector
    from trapwatch.reports import recount as recounting
    from trapwatch.store.database import open_to_read
    from trapwatch.store.evidence import Evidence
    from trapwatch.store.history import History

    settings = load(config, Config)
    detector, rows, redone = open_detector(settings, model), [], 0
    with open_to_read(settings.node.state_dir) as database:
        history, evidence = History(database), Evidence(database, settings.node.state_dir)
        first = [since.replace(tzinfo=settings.node.zone)] if since else []
        for each in recounting.recount(history.samples(*first), evidence, detector):
            if isinstance(each.again, str):
                complain(f"cannot redo {each.original.id}: {each.again}")
                continue
            redone += 1
            if as_json:
                print_json(SampleMessage.of(each.again).model_dump(mode="json"))
            before, after = (
                {name: tally.count for name, tally in sample.scan.tallies.items()}
                for sample in (each.original, each.again)
            )
            found = [name for name in before | after if before.get(name) or after.get(name)]
            rows += [[each.original.id, name, before.get(name), after.get(name)] for name in found]
    if not as_json:
        print_table(["sample", "species", "recorded", f"by {detector.hash}"], rows, text_columns=2)
        print(f"Samples redone: {redone}")
