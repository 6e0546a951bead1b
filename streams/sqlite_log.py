"""The embedded engine's storage: journal, events out and checkpoints in one SQLite file."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from guardstream.agents.engine import Row
from guardstream.schemas.errors import GuardstreamError
from guardstream.streams.keys import key_id, prepare_folder, require_key

LOG_FORMAT = 1

_SCHEMA = f"""
CREATE TABLE cluster (key_id TEXT NOT NULL);
CREATE TABLE policies (number INTEGER PRIMARY KEY, version TEXT NOT NULL, record BLOB NOT NULL);
CREATE TABLE journal (offset INTEGER PRIMARY KEY, time INTEGER NOT NULL, record BLOB NOT NULL);
CREATE TABLE outs (offset INTEGER, n INTEGER, kind TEXT, key BLOB, value BLOB, PRIMARY KEY (offset, n));
CREATE INDEX outs_by_key ON outs (key, offset, n);
CREATE TABLE state (key BLOB PRIMARY KEY, value BLOB NOT NULL);
PRAGMA user_version = {LOG_FORMAT};
"""
_PAGE = 1000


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
                "PRAGMA synchronous=NORMAL; PRAGMA secure_delete=ON;"
            )
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version == 0:
                self._db.executescript(
                    f"BEGIN; {_SCHEMA} INSERT INTO cluster VALUES ('{key_id(key)}'); COMMIT;"
                )
            elif version != LOG_FORMAT:
                raise GuardstreamError(f"{path} has format {version}; this release reads {LOG_FORMAT}.")
            require_key(key, self._db.execute("SELECT key_id FROM cluster").fetchone()[0], str(path))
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

    def append(self, entries: Iterable[tuple[int, int, bytes]]) -> None:
        self._db.executemany("INSERT INTO journal VALUES (?, ?, ?)", entries)

    def journal(self, start: int) -> Iterator[tuple[int, int, bytes]]:
        return self._db.execute("SELECT * FROM journal WHERE offset >= ? ORDER BY offset", (start,))

    def add_outs(self, outs: Iterable[tuple[int, int, str, bytes, bytes]]) -> None:
        self._db.executemany("INSERT INTO outs VALUES (?, ?, ?, ?, ?)", outs)

    def outs(self, key: bytes, after: tuple[int, int]) -> list[tuple[int, int, bytes]]:
        """The next page of a session's verdicts and chunks."""
        return self._db.execute(
            "SELECT offset, n, value FROM outs WHERE key = ? AND (offset, n) > (?, ?)"
            " AND kind IN ('verdict', 'chunk') ORDER BY offset, n LIMIT ?",
            (key, *after, _PAGE),
        ).fetchall()

    def add_policy(self, version: str, record: bytes) -> None:
        self._db.execute("INSERT INTO policies (version, record) VALUES (?, ?)", (version, record))

    def policy_versions(self) -> list[str]:
        return [version for (version,) in self._db.execute("SELECT version FROM policies ORDER BY number")]

    def state(self) -> dict[bytes, bytes]:
        return dict(self._db.execute("SELECT key, value FROM state"))

    def save_state(self, rows: list[Row]) -> None:
        self._db.executemany("REPLACE INTO state VALUES (?, ?)", (row for row in rows if row[1] is not None))
        self._db.executemany("DELETE FROM state WHERE key = ?", (row[:1] for row in rows if row[1] is None))

    def expire(self, before_ms: int, before_offset: int) -> None:
        """Delete some of the oldest records. Called often, it keeps up without stalling anyone."""
        oldest = self._db.execute("SELECT offset, time FROM journal ORDER BY offset LIMIT 1").fetchone()
        if oldest is None or oldest[1] >= before_ms:
            return
        (last,) = self._db.execute(
            "SELECT max(offset) FROM journal WHERE offset < ? AND time < ?",
            (min(before_offset, oldest[0] + 50 * _PAGE), before_ms),
        ).fetchone()
        self._db.execute("DELETE FROM journal WHERE offset <= ?", (last,))
        self._db.execute("DELETE FROM outs WHERE offset <= ?", (last,))
