"""The embedded engine's storage: journal, outputs, audit and checkpoints in one SQLite file."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock, Timeout

from guardstream.agents.engine.partition import StoredRow
from guardstream.schemas.errors import GuardstreamError, Unavailable
from guardstream.streams.environment.data_folder import prepare_folder
from guardstream.streams.environment.keys import key_id, require_key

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
EVERY_OFFSET = range(2**62)
_PAGE = 1000
_SPAN = 20 * _PAGE  # One query looks at no more rows than this, so a search never stalls a verdict.
_PAGE_BYTES = 1 << 20
_READER_PAGE_BYTES = 1 << 15  # Small, since thousands of slow readers may each be holding a page.
_CHECKED_BYTES_MAX = 256 << 20  # Checking a larger file would delay the start too much.


class SqliteLog:
    """Once its file is damaged, deleted or replaced, it raises `Unavailable` with the cause and the remedy."""

    def __init__(self, folder: Path, key: bytes) -> None:
        prepare_folder(folder)
        self._path = os.path.abspath(folder / "log.db")
        self._damage: str | None = None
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
        try:
            path.touch(mode=0o600)
            self._db = sqlite3.connect(path, isolation_level=None)
        except (OSError, sqlite3.Error) as error:
            raise GuardstreamError(f"{path} cannot be opened: {error}") from None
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
            stored = self._db.execute("SELECT CAST(key_id AS BLOB) FROM cluster").fetchone()
            if stored is None or not self._is_sound():
                raise self._damaged()
            require_key(key, ascii(stored[0])[2:-1], "it")
            self._stamp, self._wal_inode = _stamp(self._path), _stamp(f"{self._path}-wal")[:2]
        except (sqlite3.Error, UnicodeDecodeError, GuardstreamError) as error:
            self._db.close()
            if self._damage or _is_damage(error):
                raise self._damaged() from None
            raise GuardstreamError(f"{path} cannot be opened: {error}") from None

    def _is_sound(self) -> bool:
        if os.path.getsize(self._path) > _CHECKED_BYTES_MAX:
            return True
        return self._db.execute("PRAGMA quick_check(1)").fetchall() == [("ok",)]

    def close(self) -> None:
        self._db.close()
        self._lock.release()

    def fault(self, wal: bool = True) -> str | None:
        """Why the log cannot be used, if it cannot. SQLite itself goes on writing to a file that is gone."""
        if self._damage:
            return self._damage
        if _stamp(self._path) != self._stamp or (wal and _stamp(f"{self._path}-wal")[:2] != self._wal_inode):
            return (
                f"{self._path} was deleted, replaced or changed while in use, so nothing can be stored. "
                "Stop guardstream, restore the folder if you have a backup, start it, and check `guardstream kills`."
            )
        return None

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turn read errors into `Unavailable`. Decode inside it too: SQLite misses damage within a value."""
        if fault := self.fault():
            raise Unavailable(fault)
        try:
            yield
        except (sqlite3.Error, msgspec.DecodeError, UnicodeDecodeError) as error:
            if _is_damage(error):
                raise self._damaged() from None
            raise Unavailable(f"{self._path} cannot be read: {error}.") from None

    @contextmanager
    def transaction(self, fsync: bool = False) -> Iterator[None]:
        """With `fsync`, what is written also survives a loss of power."""
        if fault := self.fault(wal=fsync):
            raise Unavailable(fault)
        try:
            if fsync:
                self._db.execute("PRAGMA synchronous=FULL")
            try:
                self._db.execute("BEGIN")
                with self._db:
                    yield
            finally:
                self._note_own_write()
                if fsync:
                    self._db.execute("PRAGMA synchronous=NORMAL")
        except sqlite3.Error as error:
            if _is_damage(error):
                raise self._damaged() from None
            raise
        if fsync and (fault := self.fault()):
            raise Unavailable(fault)

    def _note_own_write(self) -> None:
        if (stamp := _stamp(self._path))[:2] == self._stamp[:2]:
            self._stamp = stamp

    def _damaged(self) -> Unavailable:
        self._damage = (
            f"{self._path} is damaged. With guardstream stopped, restore the folder from a backup, or move "
            "log.db and log.db-wal away to start empty. Then check `guardstream kills` and the policy."
        )
        return Unavailable(self._damage)

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self.reading():
            return self._db.execute(query, values).fetchall()

    def _page(self, bytes_max: int, query: str, *values: object) -> tuple[list[Any], bool]:
        """A page of rows, limited by the size of their last column, and whether there may be more."""
        page = []
        with self.reading(), closing(self._db.execute(query, values)) as rows:
            for row in rows:
                page.append(row)
                bytes_max -= len(row[-1] or b"")
                if bytes_max <= 0 or len(page) == _PAGE:
                    return page, True
        return page, False

    def append(self, entries: Iterable[tuple[int, int, bytes | None, bytes]]) -> None:
        self._db.executemany("INSERT INTO journal VALUES (?, ?, ?, ?)", entries)

    def journal(
        self, offsets: range = EVERY_OFFSET, key: bytes | None = None
    ) -> Iterator[list[tuple[int, int, bytes]]]:
        return self._pages("journal", "offset", offsets, key)

    def add_audit(self, time: int, records: Iterable[tuple[bytes, bytes]]) -> None:
        rows = [(time, key, record) for key, record in records]
        self._db.executemany("INSERT INTO audit (time, key, record) VALUES (?, ?, ?)", rows)

    def audit(self, offsets: range = EVERY_OFFSET) -> Iterator[list[tuple[int, int, bytes]]]:
        return self._pages("audit", "place", offsets, None)

    def last_audit_record(self) -> bytes:
        rows = self._rows("SELECT CAST(record AS BLOB) FROM audit ORDER BY place DESC LIMIT 1")
        return rows[0][0] if rows else b""

    def add_outputs(self, outputs: Iterable[tuple[int, int, str, bytes, bytes]]) -> None:
        self._db.executemany("INSERT INTO outs VALUES (?, ?, ?, ?, ?)", outputs)

    def outputs(self, key: bytes, after: tuple[int, int]) -> list[tuple[int, int, bytes]]:
        """The next page of a session's verdicts and chunks."""
        query = (
            "SELECT offset, n, value FROM outs WHERE key = ? AND (offset, n) > (?, ?)"
            " AND kind IN ('verdict', 'chunk') ORDER BY offset, n"
        )
        return self._page(_READER_PAGE_BYTES, query, key, *after)[0]

    def verdict(self, key: bytes, order: tuple[int, int]) -> bytes | None:
        query = "SELECT value FROM outs WHERE key = ? AND offset = ? AND n = ? AND kind = 'verdict'"
        return next((value for (value,) in self._rows(query, key, *order)), None)

    def add_policy(self, record: bytes) -> None:
        self._db.execute("INSERT INTO policies (record) VALUES (?)", (record,))

    def policies(self) -> list[bytes]:
        return [record for (record,) in self._rows("SELECT record FROM policies ORDER BY number")]

    def state(self) -> Iterator[list[tuple[bytes, bytes]]]:
        """The last checkpoint, in pages."""
        query, last, has_more = "SELECT rowid, key, value FROM state WHERE rowid > ? ORDER BY rowid", 0, True
        while has_more:
            page, has_more = self._page(_PAGE_BYTES, query, last)
            yield [(key, value) for _, key, value in page]
            last = page[-1][0] if page else last

    def save_state(self, rows: list[StoredRow]) -> None:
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
        """Empty the write-ahead log, which still holds text that was deleted from the main file."""
        with self.reading():
            try:
                self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            finally:
                self._note_own_write()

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

    def held(self, table: str, column: str) -> range:
        ((first, last),) = self._rows(
            f"SELECT (SELECT min({column}) FROM {table}), (SELECT max({column}) FROM {table})"
        )
        return range(0) if first is None else range(first, last + 1)

    def _pages(
        self, table: str, column: str, offsets: range, key: bytes | None
    ) -> Iterator[list[tuple[int, int, bytes]]]:
        held = self.held(table, column)
        at, last = max(offsets.start, held.start), min(offsets.stop, held.stop) - 1
        query = (
            f"SELECT {column}, time, CAST(record AS BLOB) FROM {table} WHERE {column} BETWEEN ?1 AND ?2"
            f" AND (?3 IS NULL OR key = ?3) ORDER BY {column}"
        )
        while at <= last:
            end = min(last, at + _SPAN)
            page, is_full = self._page(_PAGE_BYTES, query, at, end, key)
            yield page
            at = (page[-1][0] if is_full else end) + 1


def _stamp(path: str) -> tuple[int, ...]:
    """Which file is at this path, and when it was last written. Empty if there is none."""
    try:
        found = os.stat(path)
    except OSError:
        return ()
    return found.st_dev, found.st_ino, found.st_mtime_ns


def _is_damage(error: Exception) -> bool:
    if isinstance(error, msgspec.DecodeError | UnicodeDecodeError):
        return True
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
