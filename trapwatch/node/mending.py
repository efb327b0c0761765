"""What a node does once after its clock is set, or after its database is rebuilt."""

import logging
from dataclasses import replace
from datetime import datetime, timedelta

from trapwatch.aerobiology.samples import EARLIEST, UNDATED
from trapwatch.config import Config
from trapwatch.delivery.messages import SampleMessage
from trapwatch.devices.trap import Position
from trapwatch.node import fresh_spot, slide_ledger
from trapwatch.node.dating import Step
from trapwatch.node.post import Post
from trapwatch.node.recorder import Recorder
from trapwatch.node.rig import POSITION
from trapwatch.store.database import Database
from trapwatch.store.evidence import Evidence
from trapwatch.store.history import History
from trapwatch.store.recovery import REBUILT

log = logging.getLogger(__name__)

_RESENT = timedelta(days=60)
_TOLD_FOR = timedelta(days=1)
_TOLD = "rebuilt_at"


def date_samples(
    step: Step, config: Config, database: Database, recorder: Recorder, now: datetime
) -> None:
    history, by = History(database), step.provisional_by
    evidence = Evidence(database, config.node.state_dir)
    undated = [s for s in history.samples(until=EARLIEST) if UNDATED in s.flags]
    for sample in undated:
        history.remove(sample.slot.start)
        flags = tuple(f for f in sample.flags if f != UNDATED) + step.flags(sample.slot.start)
        dated = replace(sample, slot=sample.slot.shifted(by), flags=flags, revision=1)
        recorder.recorded_until(dated.slot.start)
        recorder.add(dated, now)
        evidence.move(sample.slot.start, dated.slot.start)
    fresh_spot.date_spots(database, by)
    slide_ledger.date_slide(database, by)
    if (began := database.recall_time("began", now)) < EARLIEST:
        database.remember("began", (began + by).isoformat())
    log.info("The clock is set; %d samples now have their dates", len(undated))


def distrust_lost_state(config: Config, database: Database) -> None:
    """After a rebuild, what is not known of the instrument must not pass for a fresh start."""
    if database.recall(REBUILT):
        if database.recall(fresh_spot.TAPE) is None:
            database.remember(fresh_spot.TAPE, '{"used": true}')
        if config.trap.stage and database.recall(POSITION) is None:
            database.remember(POSITION, Position(lost=True).model_dump_json())


def resend_after_rebuild(config: Config, database: Database, post: Post, now: datetime) -> None:
    """The outbox may have lost messages, and a repeat does no harm."""
    if not (aside := database.recall(REBUILT)):
        return
    history, since = History(database), now - _RESENT
    for sample in history.samples(since):
        post.queue("samples", SampleMessage.of(sample), now)
    for visit in history.scouting(since):
        post.queue("scouting", visit, now)
    for alert in history.alerts(since):
        post.queue("alerts", alert, now, quietly=True)
    Evidence(database, config.node.state_dir).adopt_strays(config.camera.um_per_px)
    database.remember(REBUILT, "")
    database.remember(_TOLD, f"{now.isoformat()} {aside}")


def database_fault(database: Database, now: datetime) -> dict[str, str]:
    when, _, aside = (database.recall(_TOLD) or "").partition(" ")
    if not when or abs(now - datetime.fromisoformat(when)) > _TOLD_FOR:
        return {}
    return {
        "database": "its database was damaged, and is rebuilt from what could be read. The old "
        f"file is kept as {aside}. Check the memory card, and how much tape is left."
    }
