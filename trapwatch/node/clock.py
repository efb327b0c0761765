"""Time, real or hurried, and the slots that divide it."""

import threading
import time
from datetime import datetime, timedelta, timezone
from typing import Protocol

from apscheduler.triggers.interval import IntervalTrigger

from trapwatch.aerobiology.samples import Slot, utc

_LONGEST_SLEEP_S = 30


class Clock(Protocol):
    def now(self) -> datetime: ...

    def sleep_until(self, moment: datetime, stop: threading.Event) -> None:
        """May return early, and does once `stop` is set."""


class WallClock:
    def now(self) -> datetime:
        return utc(int(time.time()))

    def sleep_until(self, moment: datetime, stop: threading.Event) -> None:
        # In short naps, so that a step of the system's clock is noticed.
        stop.wait(min(moment.timestamp() - time.time(), _LONGEST_SLEEP_S))


class FastClock:
    """Skips every wait, and stops the daemon at `end`."""

    def __init__(self, start: datetime, end: datetime) -> None:
        self._now, self._end = start, end

    def now(self) -> datetime:
        return self._now

    def sleep_until(self, moment: datetime, stop: threading.Event) -> None:
        self._now = moment
        if moment > self._end:
            stop.set()


class Slots:
    """Back to back from midnight UTC of 1970, so that daylight saving never touches them.

    APScheduler's trigger places them. Its scheduler is not used: that sleeps through a backward
    step of the clock, and cannot run on a fast one.
    """

    def __init__(self, every: timedelta) -> None:
        self.every = every
        self._trigger = IntervalTrigger(
            seconds=every.total_seconds(), start_date=utc(0), timezone=timezone.utc
        )

    def holding(self, moment: datetime) -> Slot:
        after = moment.replace(microsecond=0) + timedelta(seconds=0.5)
        end = self._trigger.get_next_fire_time(None, after)
        return Slot(end - self.every, end)

    def just_ended(self, moment: datetime) -> Slot:
        start = self.holding(moment).start
        return Slot(start - self.every, start)
