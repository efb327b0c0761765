"""Opens the database, and shares it between threads."""

import contextlib
import sqlite3
import tempfile
import threading
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from trapwatch.errors import InputError
from trapwatch.store.turns import Lock

FILE = "trapwatch.db"
VERSION = 1


class Database:
    """One connection, which a thread holds for a statement or for a whole transaction."""

    def __init__(self, connection: sqlite3.Connection, *, writes: bool) -> None:
        self._connection, self._begin = connection, "BEGIN IMMEDIATE" if writes else "BEGIN"
        self._lock = threading.RLock()

    def query(self, sql: str, *values: object) -> list[Any]:
        with self._lock:
            return self._connection.execute(sql, values).fetchall()

    def for_each(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        with self.transaction():
            self._connection.executemany(sql, rows)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """All of it reaches the disk, or none. One inside another is part of the outer one."""
        with self._lock:
            if self._connection.in_transaction:
                yield
                return
            self._connection.execute(self._begin)
            with self._connection:
                yield

    def recall(self, key: str) -> str | None:
        rows = self.query("SELECT value FROM state WHERE key = ?", key)
        return str(rows[0][0]) if rows else None

    def remember(self, key: str, value: str) -> None:
        self.query("INSERT OR REPLACE INTO state VALUES (?, ?)", key, value)

    def recall_time(self, key: str, first: datetime) -> datetime:
        """The remembered time, which becomes `first` if there is none."""
        if (text := self.recall(key)) is None:
            self.remember(key, text := first.isoformat())
        return datetime.fromisoformat(text)

    def close(self) -> None:
        with self._lock:
            self._connection.close()


@contextlib.contextmanager
def _opened(path: Path, mode: str) -> Iterator[Database]:
    try:
        connection = sqlite3.connect(
            f"{path.absolute().as_uri()}?mode={mode}",
            uri=True,
            timeout=60,
            isolation_level=None,
            check_same_thread=False,
        )
        with contextlib.closing(Database(connection, writes=mode != "ro")) as database:
            [(version,)] = database.query("PRAGMA user_version")
            if version > VERSION:
                raise InputError(f"{path}: format {version} needs a newer trapwatch")
            if mode != "ro":
                connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
                if version == 0:
                    schema = Path(__file__).with_name("schema.sql").read_text(encoding="utf-8")
                    connection.executescript(
                        f"BEGIN; {schema}; PRAGMA user_version = {VERSION}; COMMIT"
                    )
            yield database
    except sqlite3.DatabaseError as error:
        raise OSError(f"{path}: {error}") from error


@contextlib.contextmanager
def open_for_command(state_dir: Path) -> Iterator[Database]:
    """To write, beside a daemon if there is one. It is created if need be."""
    try:
        state_dir.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=state_dir).close()
    except OSError as error:
        raise InputError(
            f"node.state_dir: cannot write in {state_dir}: {error.strerror}"
        ) from error
    with _opened(state_dir / FILE, "rwc") as database:
        yield database


@contextlib.contextmanager
def open_for_daemon(state_dir: Path) -> Iterator[Database]:
    lock = Lock(state_dir, "daemon")
    with open_for_command(state_dir) as database:
        if not lock.take():
            raise InputError(f"node.state_dir: another trapwatch runs on {state_dir}")
        try:
            yield database
        finally:
            lock.release()


@contextlib.contextmanager
def open_to_read(state_dir: Path) -> Iterator[Database]:
    """One consistent view, which does not hold up a running daemon."""
    if not (state_dir / FILE).is_file():
        raise InputError(f"node.state_dir: {state_dir} holds no samples yet; start `trapwatch run`")
    with _opened(state_dir / FILE, "ro") as database, database.transaction():
        yield database
