"""The embedded engine's storage: journal, events out, audit and checkpoints in one SQLite file."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from guardstream.agents.storage import Row
from guardstream.schemas.errors import GuardstreamError
from guardstream.streams.keys import key_id, prepare_folder, require_key

LOG_FORMAT = 1

_SCHEMA = f"""
CREATE TABLE cluster (key_id TEXT NOT NULL);
CREATE TABLE policies (number INTEGER PRIMARY KEY, record BLOB NOT NULL);
CREATE TABLE journal (offset INTEGER PRIMARY KEY, time INTEGER NOT NULL, key BLOB, record BLOB NOT NULL);
CREATE TABLE outs (offset INTEGER, n INTEGER, kind TEXT, key BLOB, value BLOB, PRIMARY KEY (offset, n));
CREATE INDEX outs_by_key ON outs (key, offset, n);
CREATE TABLE audit (place INTEGER PRIMARY KEY, time INTEGER NOT NULL, key BLOB, record BLOB NOT NULL);
CREATE TABLE state (key BLOB PRIMARY KEY, value BLOB NOT NULL);
PRAGMA user_version = {LOG_FORMAT};
"""
_PAGE = 1000
_SPAN = 20 * _PAGE  # rows that one query may look at, so that a search never stalls a verdict


class SqliteLog:
    def __init__(self, folder: Path, key: bytes) -> None:
        prepare_folder(folder)
        self._lock = FileLock(folder / "log.lock", thread_local=False)
        try:
            self._lock.acquire(timeout=0)
        except Timeout:
            raise GuardstreamError(
                f"Another guardstream is using the data folder {folder}. "
                "Send events to that one, stop it, or choose another folder."
            ) from None
        try:
            self._open(folder / "log.db", key)
        except BaseException:
            self._lock.release()
            raise

    def _open(self, path: Path, key: bytes) -> None:
        path.touch(mode=0o600)
        self._db = sqlite3.connect(path, isolation_level=None)
        try:
            # Each commit reaches the operating system, which is what surviving kill -9 takes.
            self._db.executescript(
                "PRAGMA locking_mode=EXCLUSIVE; PRAGMA journal_mode=WAL;"
                "PRAGMA synchronous=NORMAL; PRAGMA secure_delete=ON; PRAGMA cache_size=-32768;"
            )
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version == 0:
                self._db.executescript(
                    f"BEGIN; {_SCHEMA} INSERT INTO cluster VALUES ('{key_id(key)}'); COMMIT;"
                )
            elif version != LOG_FORMAT:
                raise GuardstreamError(f"It has format {version}; this release reads {LOG_FORMAT}.")
            require_key(key, self._db.execute("SELECT key_id FROM cluster").fetchone()[0], "it")
        except (sqlite3.Error, GuardstreamError) as error:
            self._db.close()
            raise GuardstreamError(f"{path} cannot be opened: {error}") from None

    def close(self) -> None:
        self._db.close()
        self._lock.release()

    @contextmanager
    def transaction(self, fsync: bool = False) -> Iterator[None]:
        """With `fsync`, what is written also survives a loss of power."""
        if fsync:
            self._db.execute("PRAGMA synchronous=FULL")
        try:
            self._db.execute("BEGIN")
            with self._db:
                yield
        finally:
            if fsync:
                self._db.execute("PRAGMA synchronous=NORMAL")

    def append(self, entries: Iterable[tuple[int, int, bytes | None, bytes]]) -> None:
        self._db.executemany("INSERT INTO journal VALUES (?, ?, ?, ?)", entries)

    def journal(self, start: int = 0, key: bytes | None = None) -> Iterator[list[tuple[int, int, bytes]]]:
        return self._pages("journal", "offset", start, key, 0)

    def add_audit(self, time: int, records: Iterable[tuple[bytes, bytes]]) -> None:
        self._db.executemany(f"INSERT INTO audit (time, key, record) VALUES ({time:d}, ?, ?)", records)

    def audit(self, key: bytes | None, since_ms: int) -> Iterator[list[tuple[int, int, bytes]]]:
        return self._pages("audit", "place", 0, key, since_ms)

    def add_outs(self, outs: Iterable[tuple[int, int, str, bytes, bytes]]) -> None:
        self._db.executemany("INSERT INTO outs VALUES (?, ?, ?, ?, ?)", outs)

    def outs(self, key: bytes, after: tuple[int, int]) -> list[tuple[int, int, bytes]]:
        """The next page of a session's verdicts and chunks."""
        return self._db.execute(
            "SELECT offset, n, value FROM outs WHERE key = ? AND (offset, n) > (?, ?)"
            " AND kind IN ('verdict', 'chunk') ORDER BY offset, n LIMIT ?",
            (key, *after, _PAGE),
        ).fetchall()

    def add_policy(self, record: bytes) -> None:
        self._db.execute("INSERT INTO policies (record) VALUES (?)", (record,))

    def policies(self) -> list[bytes]:
        return [record for (record,) in self._db.execute("SELECT record FROM policies ORDER BY number")]

    def state(self) -> dict[bytes, bytes]:
        return dict(self._db.execute("SELECT key, value FROM state"))

    def save_state(self, rows: list[Row]) -> None:
        latest = dict(rows).items()
        self._db.executemany(
            "REPLACE INTO state VALUES (?, ?)", (row for row in latest if row[1] is not None)
        )
        self._db.executemany("DELETE FROM state WHERE key = ?", (row[:1] for row in latest if row[1] is None))

    def erase(self, first_key: bytes, last_key: bytes) -> None:
        """Call after a checkpoint, which leaves the journal unneeded for recovery."""
        for table in ("journal", "outs"):
            self._db.execute(f"DELETE FROM {table} WHERE key BETWEEN ? AND ?", (first_key, last_key))

    def scrub(self) -> None:
        """Deleted text is overwritten in the file, but lingers in the write-ahead log until this."""
        self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def expire(self, text_before_ms: int, before_offset: int, audit_before_ms: int) -> bool:
        """Delete some of the oldest records, and say whether there were any."""
        if (last := self._last_expired("audit", "place", audit_before_ms, 2**62)) is not None:
            self._db.execute("DELETE FROM audit WHERE place <= ?", (last,))
        if (last := self._last_expired("journal", "offset", text_before_ms, before_offset)) is not None:
            self._db.execute("DELETE FROM journal WHERE offset <= ?", (last,))
            self._db.execute("DELETE FROM outs WHERE offset <= ?", (last,))
        return last is not None

    def _last_expired(self, table: str, column: str, before_ms: int, before: int) -> int | None:
        oldest = self._db.execute(f"SELECT {column}, time FROM {table} ORDER BY {column} LIMIT 1").fetchone()
        if oldest is None or oldest[1] >= before_ms:
            return None
        query = f"SELECT max({column}) FROM {table} WHERE {column} < ? AND time < ?"
        last: int | None = self._db.execute(
            query, (min(before, oldest[0] + 3 * _SPAN), before_ms)
        ).fetchone()[0]
        return last

    def _pages(
        self, table: str, column: str, start: int, key: bytes | None, since_ms: int
    ) -> Iterator[list[tuple[int, int, bytes]]]:
        (first,) = self._db.execute(f"SELECT min({column}) FROM {table}").fetchone()
        (last,) = self._db.execute(f"SELECT max({column}) FROM {table}").fetchone()
        at = max(start, first or 0)
        query = (
            f"SELECT {column}, time, CAST(record AS BLOB) FROM {table} WHERE {column} BETWEEN ?1 AND ?2"
            f" AND time >= ?3 AND (?4 IS NULL OR key = ?4) ORDER BY {column} LIMIT {_PAGE}"
        )
        while last is not None and at <= last:
            end = min(last, at + _SPAN)
            yield (page := self._db.execute(query, (at, end, since_ms, key)).fetchall())
            at = (page[-1][0] if len(page) == _PAGE else end) + 1
