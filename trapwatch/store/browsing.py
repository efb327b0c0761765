"""The questions that a person asks of the record, each quick however long that is."""

from datetime import datetime

from trapwatch.aerobiology.samples import Sample, Tally, utc
from trapwatch.store.history import History

_LONGEST_SLOT_S = 15 * 86400


class Browsing(History):
    def ending_in(self, since: datetime, until: datetime, most: int) -> list[Sample]:
        """The last of those that end after `since` and by `until`, newest first."""
        rows = self._db.query(
            "SELECT start_s FROM samples WHERE start_s BETWEEN ?1 - ?4 AND ?2"
            " AND end_s > ?1 AND end_s <= ?2 ORDER BY start_s DESC LIMIT ?3",
            *(since.timestamp(), until.timestamp(), most, _LONGEST_SLOT_S),
        )
        return [sample for (start_s,) in rows for sample in self._samples_from(start_s, 1)]

    def gaps(self, since: datetime, until: datetime) -> list[list[int]]:
        """The start and end of each run of them, in seconds."""
        runs: list[list[int]] = []
        for start_s, end_s in self._db.query(
            "SELECT start_s, end_s FROM samples WHERE start_s BETWEEN ? AND ? AND examined IS NULL",
            *(since.timestamp() - _LONGEST_SLOT_S, until.timestamp()),
        ):
            runs.append([runs.pop()[0] if runs and runs[-1][1] == start_s else start_s, end_s])
        return runs

    def last_start(self, until: datetime, species: str | None) -> int | None:
        """Of the last sample that had ended by then; if it can be, one of that day with these."""
        rows = self._db.query(
            "SELECT start_s FROM samples JOIN counts USING (start_s) WHERE species = ?2"
            " AND start_s BETWEEN ?1 - 86400 - ?3 AND ?1 AND end_s BETWEEN ?1 - 86400 AND ?1"
            " AND count ORDER BY start_s DESC LIMIT 1",
            *(until.timestamp(), species, _LONGEST_SLOT_S),
        )
        return int(rows[0][0]) if rows else self.neighbours(until)[0]

    def latest_tallies(self) -> dict[str, Tally]:
        [(start_s,)] = self._db.query("SELECT max(start_s) FROM counts")
        return {} if start_s is None else self._samples_from(start_s, 1)[0].scan.tallies

    def any_overloaded(self, since: datetime) -> bool:
        return bool(
            self._db.query(
                "SELECT 1 FROM samples WHERE examined IS NOT NULL AND end_s > ? AND overloaded",
                since.timestamp(),
            )
        )

    def first_measured(self) -> datetime | None:
        [(end_s,)] = self._db.query("SELECT min(end_s) FROM samples WHERE examined IS NOT NULL")
        return None if end_s is None else utc(end_s)
