"""What a trap measured in one slot of its schedule."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from datetime import datetime, timezone

from trapwatch.aerobiology.concentration import air_examined_m3


def utc(epoch_s: float) -> datetime:
    return datetime.fromtimestamp(epoch_s, timezone.utc)


@dataclass(frozen=True, order=True)
class Slot:
    start: datetime
    end: datetime

    @property
    def seconds(self) -> float:
        return (self.end - self.start).total_seconds()


@dataclass(frozen=True)
class Tally:
    """One species in a scan. `expected_false` is how many of them the detector's errors explain."""

    count: int
    expected_false: float = 0.0
    validated: bool = True

    def __add__(self, other: Tally) -> Tally:
        return Tally(
            self.count + other.count,
            self.expected_false + other.expected_false,
            self.validated and other.validated,
        )


@dataclass(frozen=True)
class Scan:
    """The fields of one deposit, added up. A rejected field adds neither spores nor area."""

    model: str
    usable: int = 0
    rejected: int = 0
    imaged_mm2: float = 0.0
    tallies: dict[str, Tally] = field(default_factory=dict)

    def __add__(self, other: Scan) -> Scan:
        rejected = self.rejected + other.rejected
        if not (self.usable and other.usable):
            return replace(self if self.usable else other, rejected=rejected)
        # A species that only one model counts was not measured over the whole area.
        both = [name for name in self.tallies if name in other.tallies]
        return Scan(
            "+".join(dict.fromkeys([*self.model.split("+"), other.model])),
            self.usable + other.usable,
            rejected,
            self.imaged_mm2 + other.imaged_mm2,
            {name: self.tallies[name] + other.tallies[name] for name in both},
        )


@dataclass(frozen=True)
class Exposure:
    """The air that made a deposit."""

    flow_l_per_min: float
    pump_s: float
    deposit_mm2: float


@dataclass(frozen=True)
class Sample:
    """A measurement, or a gap with its reason. A late photo makes a new revision of the same id."""

    node: str
    slot: Slot
    exposure: Exposure
    scan: Scan
    reason: str | None = None
    revision: int = 1
    simulated: bool = False

    @property
    def id(self) -> str:
        return f"{self.node}-{self.slot.start:%Y%m%dT%H%M%SZ}"

    @property
    def air_m3(self) -> float | None:
        """None for a gap."""
        if not self.scan.usable:
            return None
        air = self.exposure
        return air_examined_m3(
            air.flow_l_per_min, air.pump_s, self.scan.imaged_mm2, air.deposit_mm2
        )
