"""Adds samples up by the site's own hours and days."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, time, timedelta, timezone, tzinfo

from trapwatch.aerobiology.samples import Sample, Slot, Tally
from trapwatch.errors import InputError

# A period that was sampled for less of its time than this is incomplete.
COMPLETE_COVERAGE = 0.75


@dataclass
class Total:
    """One species over one period."""

    tally: Tally = field(default_factory=lambda: Tally(0))
    air_m3: float = 0.0
    sampled_s: float = 0.0


@dataclass(frozen=True)
class Period:
    slot: Slot
    totals: defaultdict[str, Total] = field(default_factory=lambda: defaultdict(Total))

    def add(self, sample: Sample) -> None:
        air_m3 = sample.air_m3 or 0.0
        for species, tally in sample.scan.tallies.items():
            total = self.totals[species]
            total.tally += tally
            total.air_m3 += air_m3
            total.sampled_s += sample.exposure.pump_s

    def coverage(self, species: str) -> float:
        return min(self.totals[species].sampled_s / self.slot.seconds, 1.0)

    def complete_mean(self, species: str) -> float | None:
        total = self.totals[species]
        complete = self.coverage(species) >= COMPLETE_COVERAGE
        return total.tally.count / total.air_m3 if complete else None


def _holding(moment: datetime, by: str, zone: tzinfo) -> Slot:
    """In UTC, so that the days on which the clocks change are 23 and 25 hours long."""
    local = moment.astimezone(zone)
    if by == "hour":
        start = local.replace(minute=0, second=0, microsecond=0).astimezone(timezone.utc)
        return Slot(start, start + timedelta(hours=1))
    midnights = (datetime.combine(local.date() + timedelta(d), time(), zone) for d in (0, 1))
    return Slot(*(midnight.astimezone(timezone.utc) for midnight in midnights))


def periods(samples: Iterable[Sample], by: str, zone: tzinfo) -> Iterator[Period]:
    """Each sample, hour or day from the first measurement to the last, measured or not.

    A sample belongs to the period that holds its middle.
    """
    period = None
    for sample in samples:
        if by == "sample":
            (alone := Period(sample.slot)).add(sample)
            yield alone
        elif sample.air_m3:
            if sample.slot.seconds > (3600 if by == "hour" else 86400):
                raise InputError(f"sample {sample.id} spans more than one {by}; use --by sample")
            middle = sample.slot.start + (sample.slot.end - sample.slot.start) / 2
            period = period or Period(_holding(middle, by, zone))
            while middle >= period.slot.end:
                yield period
                after = _holding(period.slot.end + timedelta(minutes=30), by, zone)
                period = Period(Slot(period.slot.end, after.end))
            period.add(sample)
    if period:
        yield period
