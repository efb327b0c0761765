"""The payloads, and the topics that they travel on."""

from __future__ import annotations

from dataclasses import asdict
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field

from trapwatch.aerobiology.alerts import Alert, Message, Part
from trapwatch.aerobiology.concentration import concentration
from trapwatch.aerobiology.samples import Sample

Count = Annotated[int, Field(ge=0, lt=2**63)]

BRIDGES = "trapwatch-bridge"


def topic(node: str, leaf: str) -> str:
    return f"trapwatch/{node}/{leaf}"


def leaf_of(topic: str) -> str:
    return topic.rpartition("/")[2]


class SpeciesFigure(Part):
    """`low` and `high` are exact 95% Poisson limits. Nothing is subtracted from `count`."""

    count: Count
    per_m3: float
    low: float
    high: float
    expected_false: float = 0
    validated: bool = True


class Fields(Part):
    usable: Count
    rejected: Count


class SampleMessage(Message):
    """A gap has a `reason`, and no air or species. A higher `revision` replaces the same `id`."""

    id: str
    revision: Count = 1
    start: AwareDatetime
    end: AwareDatetime
    status: Literal["ok", "gap"]
    reason: str | None = None
    simulated: bool = False
    air_m3: float | None = None
    flow_l_per_min: float | None = None
    imaged_mm2: float | None = None
    model: str
    fields: Fields
    species: dict[str, SpeciesFigure]

    @staticmethod
    def of(sample: Sample) -> SampleMessage:
        scan, air_m3 = sample.scan, sample.air_m3
        return SampleMessage(
            id=sample.id,
            node=sample.node,
            revision=sample.revision,
            start=sample.slot.start,
            end=sample.slot.end,
            status="ok" if air_m3 else "gap",
            reason=sample.reason,
            simulated=sample.simulated,
            air_m3=air_m3,
            flow_l_per_min=sample.exposure.flow_l_per_min,
            imaged_mm2=scan.imaged_mm2,
            model=scan.model,
            fields=Fields(usable=scan.usable, rejected=scan.rejected),
            species={
                name: SpeciesFigure(
                    count=tally.count,
                    expected_false=round(tally.expected_false, 3),
                    validated=tally.validated,
                    **asdict(concentration(tally.count, air_m3)),
                )
                for name, tally in scan.tallies.items()
                if air_m3
            },
        )


class Destination(Part):
    """How many messages wait for it, and why, if it is failing."""

    waiting: Count
    problem: str | None = None


class Health(Message):
    """`troubles` names the open instrument alerts."""

    time: AwareDatetime
    software: str
    model: str
    last_measured: AwareDatetime | None
    disk_free_mb: Count
    troubles: list[str]
    destinations: dict[str, Destination]
    temperature_c: float | None = None
    humidity_pct: float | None = None
    leaf_wet: bool | None = None


class Active(Message):
    """The latest step of each open episode: spores in `alerts`, the rest in `instrument`."""

    time: AwareDatetime
    alerts: list[Alert]
    instrument: list[Alert]


class Receipt(Part):
    """Each message that a bridge is done with, as the first 20 hex digits of its SHA-256."""

    stored: list[str]


PAYLOADS: dict[str, type[Part]] = {
    "samples": SampleMessage,
    "alerts": Alert,
    "health": Health,
    "active": Active,
    "receipts": Receipt,
}
# Events must all arrive; of a retained state, only the latest matters.
EVENTS = ("samples", "alerts")
RETAINED = ("health", "active")
