"""What the daemon needs of a source of frames, and the counting that all sources share."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from trapwatch.aerobiology.samples import Scan, Slot, Tally
from trapwatch.vision.detector import Detector, owned_by_field
from trapwatch.vision.images import Frame


@dataclass(frozen=True)
class Finding:
    """Fields to add to a slot's sample. `digests` are stored with them, so none counts twice."""

    slot: Slot
    scan: Scan
    pump_s: float
    reason: str | None = None
    digests: tuple[bytes, ...] = ()
    more_follow: bool = False


class Intake(Protocol):
    faults: dict[str, str]

    def collect(self, now: datetime) -> Iterator[Finding]:
        """What is new, oldest first. Each is recorded before the next is asked for."""

    def done_until(self, now: datetime) -> datetime:
        """Called after `collect`: a slot that ended by then, and has no sample, is a gap."""

    def next_look(self, now: datetime) -> datetime:
        """When to call `collect` again."""


def scan_field(detector: Detector, frame: Frame, um_per_px: float) -> Scan:
    counts = detector.counts(owned_by_field(detector.detect(frame, um_per_px), frame, um_per_px))
    area_mm2 = frame.shape[0] * frame.shape[1] * um_per_px**2 / 1e6
    tallies = {
        name: Tally(counts[name], card.expected_false(area_mm2, counts), card.validated)
        for name in detector.species
        for card in [detector.card.classes[name]]
    }
    return Scan(detector.hash, usable=1, imaged_mm2=area_mm2, tallies=tallies)
