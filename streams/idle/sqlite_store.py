"""A partition's idle sessions, in two temporary files: the packed sessions, and an SQLite index of their names.

Both have mode 0600, and are unlinked before they hold a session. So no other user can open them, no backup copies
them, and they go when they are closed, even by `kill -9`.

Indexing labels is most of the work of filling a store, and only a switch needs them. So after a restore they are
indexed a few at a time, in the order of the sessions' keys, or all at once if a search comes first.
"""

import io
import os
import re
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import msgspec

from guardstream.agents.engine.idle_store import IdleRow, Place, Search, StoreFailed, fits, tenant_of
from guardstream.schemas.verdicts import EVERY_TENANT
from guardstream.streams.environment.logs import log
from guardstream.streams.idle.blob_file import BlobFile

# After an error the whole store is dropped, so it needs no journal, and its one transaction never ends.
_SCHEMA = """
PRAGMA locking_mode=EXCLUSIVE; PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF;
PRAGMA secure_delete=ON; PRAGMA cache_size=-2048;
BEGIN;
CREATE TABLE sessions (key BLOB PRIMARY KEY, now INTEGER, size INTEGER, start INTEGER, length INTEGER) WITHOUT ROWID;
CREATE INDEX by_age ON sessions (now, key, size);
CREATE TABLE labels (
    scope TEXT, name TEXT, key BLOB, count INTEGER, is_open INTEGER, tenant TEXT, PRIMARY KEY (scope, name, key)
) WITHOUT ROWID;
CREATE INDEX by_tenant ON labels (tenant, scope, name, key, count, is_open);
"""
_TEMPORARY_FOLDERS = "/var/tmp", "/tmp"  # The second is often kept in memory.
# SQLite's GLOB is quick, but it stops at a NUL and reads brackets in its own way. So it only picks names for `fits`.
_FITS = "(name GLOB :glob OR name = :pattern OR instr(name, char(0))) AND fits(name, :pattern)"
_BRACKETS = re.compile(r"\[(?:!?+\]?+[^\]]*\])?")
_INDEXED_AT_ONCE = 250
_ERRORS = sqlite3.Error, OSError, ValueError

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(IdleRow).decode


class SqliteStore:
    """An `IdleStore`."""

    def __init__(self, folder: Path | None = None) -> None:
        """The files are in `folder` if that can be written, and otherwise in a folder for temporary files."""
        self._folder, self._file, self._db = _open(folder)
        self._blobs = BlobFile(self._file)
        self._indexed_until: bytes | None = b""
        """Sessions with later keys have no labels in the index yet. None once all have."""

    def put(self, rows: Iterable[tuple[bytes, IdleRow]]) -> None:
        sessions: list[tuple[bytes, int, int, int, int]] = []
        to_index = []
        try:
            for key, row in rows:
                blob = _encode(row)
                sessions.append((key, row.now, row.size, self._blobs.add(blob), len(blob)))
                if self._indexed_until is None or key <= self._indexed_until:
                    to_index.append((key, row))
            self._db.executemany("INSERT INTO sessions VALUES (?, ?, ?, ?, ?)", sessions)
            self._index(to_index)
        except _ERRORS as error:
            raise self._failed(error) from None

    def index_some(self) -> bool:
        if self._indexed_until is not None:
            query = "SELECT key, start, length FROM sessions WHERE key > ? ORDER BY key LIMIT ?"
            try:
                found = self._db.execute(query, (self._indexed_until, _INDEXED_AT_ONCE)).fetchall()
                self._index([(key, _decode(self._blobs.read(start, length))) for key, start, length in found])
            except _ERRORS as error:
                raise self._failed(error) from None
            self._indexed_until = found[-1][0] if len(found) == _INDEXED_AT_ONCE else None
        return self._indexed_until is not None

    def get(self, key: bytes) -> IdleRow | None:
        try:
            return _decode(self._blobs.read(*span)) if (span := self._span(key)) else None
        except _ERRORS as error:
            raise self._failed(error) from None

    def take(self, key: bytes) -> IdleRow | None:
        try:
            if (span := self._span(key)) is None:
                return None
            row = _decode(self._blobs.read(*span))
            self._blobs.remove(*span)
            self._db.execute("DELETE FROM sessions WHERE key = ?", (key,))
            labels = [(scope, name, key) for scope, name, _, _ in row.labels]
            self._db.executemany("DELETE FROM labels WHERE scope = ? AND name = ? AND key = ?", labels)
        except _ERRORS as error:
            raise self._failed(error) from None
        return row

    def by_age(self) -> Iterator[tuple[int, bytes, int]]:
        return self._rows("SELECT now, key, size FROM sessions ORDER BY now, key")

    def next_keys(self, after: bytes, most: int) -> list[bytes]:
        found = self._rows("SELECT key FROM sessions WHERE key > ? ORDER BY key LIMIT ?", (after, most))
        return [key for (key,) in found]

    def places(self, search: Search, after: Place) -> Iterator[Place]:
        name, key = after
        if search.name is None:
            later = "(name, key) > (:after_name, :after_key)"
            return self._labels("name, key", search, later, after_name=name, after_key=key)
        if name > search.name:
            return iter(())
        return self._labels("name, key", search, "key > :after", after=key if name == search.name else b"")

    def names(self, search: Search) -> Iterator[str]:
        if search.name is not None:
            yield from next(self._labels("name", search), ())
            return
        # One look-up for each name, since a million sessions may share it.
        last = ""
        while found := next(self._labels("name", search, "name > :last_name", last_name=last), None):
            (last,) = found
            yield last

    def total(self, search: Search) -> int:
        return int(next(self._labels("total(count)", search))[0])

    def close(self) -> None:
        self._db.close()
        with suppress(OSError):  # It tries a write that failed once more, and closes the file anyway.
            self._file.close()

    def _index(self, rows: list[tuple[bytes, IdleRow]]) -> None:
        labels = [
            (scope, name, key, count, is_open, tenant_of(key))
            for key, row in rows
            for scope, name, count, is_open in row.labels
        ]
        self._db.executemany("INSERT INTO labels VALUES (?, ?, ?, ?, ?, ?)", labels)

    def _span(self, key: bytes) -> tuple[int, int] | None:
        found = self._db.execute("SELECT start, length FROM sessions WHERE key = ?", (key,))
        span: tuple[int, int] | None = found.fetchone()
        return span

    def _labels(self, columns: str, search: Search, condition: str = "1", **values: object) -> Iterator[Any]:
        while self.index_some():
            pass
        query = f"SELECT {columns} FROM labels"
        if search.tenant == EVERY_TENANT:
            query += f" WHERE scope = :scope AND {condition}"
        else:
            query += f" INDEXED BY by_tenant WHERE tenant = :tenant AND scope = :scope AND {condition}"
        if search.name is not None:
            query += " AND name = :name"
        if search.only_open:
            query += " AND is_open"
        if search.shorter_than is not None:
            query += " AND length(name) < :shorter_than"
        if search.pattern is not None:
            query += f" AND {_FITS}"
            values["glob"] = _BRACKETS.sub("?", search.pattern)
        values |= search._asdict()
        return self._rows(f"{query} ORDER BY name, key", values)

    def _rows(self, query: str, values: Any = ()) -> Iterator[Any]:
        try:
            yield from self._db.execute(query, values)
        except sqlite3.Error as error:
            raise self._failed(error) from None

    def _failed(self, error: Exception) -> StoreFailed:
        cause = str(error) if isinstance(error, sqlite3.Error | OSError) else "they are damaged"
        return StoreFailed(f"The temporary files of idle sessions in {self._folder} cannot be used: {cause}.")


def _open(preferred: Path | None) -> tuple[str, IO[bytes], sqlite3.Connection]:
    for folder in filter(None, (str(preferred or ""), os.environ.get("TMPDIR"), *_TEMPORARY_FOLDERS)):
        with (
            suppress(OSError, sqlite3.Error),
            tempfile.NamedTemporaryFile(dir=folder, prefix="idle-") as index,
        ):
            db = _new_index(index.name)
            return folder, tempfile.TemporaryFile(dir=folder, prefix="idle-"), db
    log.warning("No folder for temporary files can be written, so idle sessions stay in memory. Set TMPDIR.")
    return "memory", io.BytesIO(), _new_index(":memory:")


def _new_index(path: str) -> sqlite3.Connection:
    db = sqlite3.connect(path, isolation_level=None)
    db.create_function("fits", 2, fits)
    db.executescript(_SCHEMA)
    return db
