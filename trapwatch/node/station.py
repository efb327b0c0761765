"""Stores the readings of the user's weather station."""

import logging
from datetime import timedelta

from trapwatch.aerobiology.weather import Reading
from trapwatch.config import Weather
from trapwatch.delivery.station import read_station
from trapwatch.node.clock import Clock
from trapwatch.store.history import History

log = logging.getLogger(__name__)

# Some stations report every two seconds, which would wear out a memory card for nothing.
_KEEP_EVERY = timedelta(minutes=5)


class StationListener:
    def __init__(self, settings: Weather, history: History, clock: Clock) -> None:
        self._settings, self._history, self._clock = settings, history, clock
        self.topic = settings.topic
        self._kept: Reading | None = None
        self._judged: Reading | None = None
        self._complaints: set[str] = set()

    def hear(self, payload: bytes, retained: bool) -> None:
        """Called on the MQTT courier's thread."""
        try:
            reading = read_station(payload, retained, self._settings, self._clock.now())
        except ValueError as error:
            if str(error) not in self._complaints:
                log.warning("Ignoring weather where %s", error)
                self._complaints.add(str(error))
            return
        if self._kept is None or abs(reading.time - self._kept.time) >= _KEEP_EVERY:
            self._history.add_weather(reading)
            self._kept = reading

    def has_news(self) -> bool:
        """Whether a reading has been stored since the last call."""
        judged, self._judged = self._judged, self._kept
        return judged is not self._judged
