"""Writes samples and gaps, each with its alerts and its messages in one transaction."""

import logging
from dataclasses import replace
from datetime import datetime

from trapwatch.aerobiology.samples import Exposure, Sample, Scan, Slot
from trapwatch.config import SIMULATED, Config
from trapwatch.delivery.messages import SampleMessage
from trapwatch.node.alerting import Alerting
from trapwatch.node.clock import Slots
from trapwatch.node.intake import Finding
from trapwatch.node.post import Post
from trapwatch.store.database import Database
from trapwatch.store.history import History

log = logging.getLogger(__name__)

# After a longer absence, such as a clock that starts in 1970, the older slots make one gap.
_MOST_GAPS = 2000


class Recorder:
    def __init__(
        self, config: Config, model: str, database: Database, alerting: Alerting, post: Post
    ) -> None:
        self._config, self._model, self._db = config, model, database
        self._alerting, self._post = alerting, post
        self._history, self._slots = History(database), Slots(config.schedule.every)

    def record(self, finding: Finding, now: datetime) -> None:
        earlier = self._history.sample_at(finding.slot.start)
        sample = self._new(finding)
        if earlier:
            base = earlier if earlier.air_m3 else sample
            sample = replace(
                base,
                node=earlier.node,
                scan=earlier.scan + finding.scan,
                revision=earlier.revision + 1,
            )
        if sample.air_m3:
            sample = replace(sample, reason=None)
        news = finding.scan.usable or finding.scan.rejected or finding.reason
        unchanged = earlier and replace(sample, revision=earlier.revision) == earlier
        with self._db.transaction():
            self._history.mark_seen(finding.digests)
            if news and not unchanged:
                self._save(sample, now)
            if not finding.more_follow:
                self._alerting.judge_spores(now)
        if finding.scan.usable:
            found = [f"{t.count} {name}" for name, t in sample.scan.tallies.items() if t.count]
            log.info(
                "%s: %d fields, %s", sample.id, sample.scan.usable, ", ".join(found) or "no spores"
            )

    def recorded_until(self, now: datetime) -> datetime:
        """Every slot up to then has its sample or its gap."""
        return self._db.recall_time("recorded_until", self._slots.holding(now).start)

    def record_gaps(self, until: datetime, now: datetime) -> None:
        start = self.recorded_until(now)
        if start >= until:
            return
        with self._db.transaction():
            while start < until:
                end = max(self._slots.holding(start).end, until - _MOST_GAPS * self._slots.every)
                if sample := self._history.sample_at(start):
                    start = sample.slot.end
                    continue
                gap = Finding(Slot(start, end), Scan(self._model), 0, "no frame was taken")
                self._save(self._new(gap), now)
                start = end
            self._db.remember("recorded_until", start.isoformat())

    def _new(self, finding: Finding) -> Sample:
        trap = self._config.trap
        return Sample(
            self._config.node.id,
            finding.slot,
            Exposure(trap.flow_l_per_min, finding.pump_s, trap.deposit_mm2),
            finding.scan,
            finding.reason,
            simulated=self._config.camera.source == SIMULATED,
        )

    def _save(self, sample: Sample, now: datetime) -> None:
        self._history.save(sample)
        self._post.queue("samples", SampleMessage.of(sample), now)
