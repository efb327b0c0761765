"""From a message to InfluxDB's line protocol, for the bridge and the direct path alike."""

from datetime import datetime

from influxdb_client import Point
from pydantic import TypeAdapter

from trapwatch.aerobiology.alerts import Alert
from trapwatch.aerobiology.species import check_species_id
from trapwatch.delivery.messages import Health, SampleMessage

Stored = SampleMessage | Alert | Health

read_message = TypeAdapter[Stored](Stored).validate_json


def _line(measurement: str, time: datetime, tags: dict[str, str | None], **fields: object) -> str:
    point = Point(measurement).time(int(time.timestamp()), "s")
    for key, tag in tags.items():
        if tag and ("\\" in tag or not tag.isprintable()):
            raise ValueError(f"{key} holds a backslash or a control character")
        point.tag(key, tag)
    for key, value in fields.items():
        # InfluxDB 1 cannot read a line break, even between quotes.
        point.field(key, " ".join(value.split()) if isinstance(value, str) else value)
    return str(point.to_line_protocol())


def lines(message: Stored) -> list[str]:
    """Writing them again overwrites them. Raises `ValueError` for a name that cannot be a tag."""
    node: dict[str, str | None] = {"node": message.node}
    if isinstance(message, Alert):
        # The tags keep two alerts of one instant apart.
        tags = {"id", "state", "kind", "rule", "species", "severity"}
        fields = {
            "message",
            "count",
            "per_m3",
            "per_cm2_day",
            "low",
            "high",
            "infection_weather",
            "validated",
        }
        named = node | message.model_dump(include=tags)
        return [_line("alerts", message.time, named, **message.model_dump(include=fields))]
    if isinstance(message, Health):
        weather = message.model_dump(include={"temperature_c", "humidity_pct", "leaf_wet"})
        health = _line(
            "health",
            message.time,
            node,
            software=message.software,
            model=message.model,
            disk_free_mb=message.disk_free_mb,
            troubles=",".join(message.troubles),
            waiting=sum(each.waiting for each in message.destinations.values()),
            **weather,
        )
        return [health]
    sample = _line(
        "samples",
        message.start,
        node,
        reason=message.reason or "",
        duration_s=(message.end - message.start).total_seconds(),
        flags=" ".join(message.flags),
        **message.fields.model_dump(exclude={"reasons"}),
        **message.model_dump(include={"id", "revision", "status", "air_m3", "exposed_s", "model"}),
    )
    spores = [
        _line(
            "spores",
            message.start,
            node | {"species": check_species_id(name)},
            air_m3=message.air_m3,
            count=figure.count,
            per_m3=figure.per_m3,
            cm2_days=message.cm2_days,
            per_cm2_day=figure.per_cm2_day,
            low=figure.low,
            high=figure.high,
            expected_false=float(figure.expected_false),
            validated=figure.validated,
        )
        for name, figure in message.species.items()
    ]
    return [sample, *spores]
