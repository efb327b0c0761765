"""Pictures of what was counted, as plain files within a disk budget."""

import logging
import shutil
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

from trapwatch.aerobiology.samples import utc
from trapwatch.store.database import Database

log = logging.getLogger(__name__)

_KEEP_FREE_BYTES = 500_000_000
_BLOCK_BYTES = 4096


class Evidence:
    """A folder for each sample, with `crops` and `frames` in it."""

    def __init__(self, database: Database, state_dir: Path) -> None:
        self._db, self._root = database, state_dir / "evidence"

    def folder(self, start: datetime, kind: str) -> Path:
        return self._root / f"{start:%Y%m%dT%H%M%SZ}" / kind

    def keep(
        self,
        start: datetime,
        revision: int,
        kind: str,
        jpegs: Mapping[str, bytes],
        um_per_px: float,
    ) -> None:
        """Call it in the sample's transaction. Failing to write a picture never loses a count."""
        if not jpegs:
            return
        folder = self.folder(start, kind)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for name, data in jpegs.items():
                (folder / ".partial").write_bytes(data)
                (folder / ".partial").replace(
                    folder / name.replace("field", f"r{revision}-field", 1)
                )
        except OSError as error:
            log.warning("Cannot keep pictures in %s: %s", folder, error.strerror)
        size = (
            sum(len(data) + -len(data) % _BLOCK_BYTES for data in jpegs.values()) + 2 * _BLOCK_BYTES
        )
        self._db.query(
            "INSERT INTO evidence VALUES (?1, ?2, ?3, ?4, 0)"
            " ON CONFLICT (start_s, kind) DO UPDATE SET bytes = bytes + ?3",
            *(int(start.timestamp()), kind, size, um_per_px),
        )

    def prize(self, since: datetime) -> None:
        """Keep the pictures from then on longest, because an alert rests on them."""
        self._db.query("UPDATE evidence SET prized = 1 WHERE start_s >= ?", int(since.timestamp()))

    def prune(self, budget_bytes: int) -> None:
        """Oldest first: frames, then crops; and only then those behind an alert."""
        [(used,)] = self._db.query("SELECT total(bytes) FROM evidence")
        short = _KEEP_FREE_BYTES - shutil.disk_usage(self._root.parent).free
        excess = max(used - budget_bytes, short)
        if excess <= 0:
            return
        for start_s, kind, size in self._db.query(
            "SELECT start_s, kind, bytes FROM evidence ORDER BY prized, kind = 'crops', start_s"
        ):
            folder = self.folder(utc(start_s), kind)
            shutil.rmtree(folder, ignore_errors=True)
            if folder.parent.is_dir() and not any(folder.parent.iterdir()):
                folder.parent.rmdir()
            self._db.query("DELETE FROM evidence WHERE start_s = ? AND kind = ?", start_s, kind)
            if (excess := excess - size) <= 0:
                return

    def frames(self, start: datetime) -> tuple[list[Path], float]:
        """A sample's kept frames, in order, and their µm/px."""
        rows = self._db.query(
            "SELECT um_per_px FROM evidence WHERE start_s = ? AND kind = 'frames'",
            int(start.timestamp()),
        )
        return (sorted(self.folder(start, "frames").glob("*.jpg")), rows[0][0]) if rows else ([], 0)
