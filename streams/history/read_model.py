"""Keeps the history up to date with the audit, and runs queries on it. SQLite is used only in threads.

It reads the audit after the fact, so no verdict waits for it. It may therefore be behind, and `catch_up` says so.
"""

import asyncio
import contextlib
import functools
import sqlite3
import tempfile
import time
from collections.abc import AsyncGenerator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, aclosing, closing
from pathlib import Path
from typing import Concatenate, ParamSpec, Protocol, TypeVar

import msgspec

from guardstream.schemas.audit import AuditQuery, AuditRecord
from guardstream.schemas.errors import GuardstreamError, Unavailable
from guardstream.schemas.stats import HistoryState
from guardstream.streams.environment.clock import now_ms
from guardstream.streams.environment.logs import log, without_message
from guardstream.streams.history.database import Database, delete_files
from guardstream.streams.history.indexer import Indexer, OtherLog, Progress, StoredRecord
from guardstream.streams.history.search import find_latest

WAIT_SECONDS = 2.0
QUERY_SECONDS = 20
PAGE_RECORDS = 2000

_POLL_SECONDS = 0.5
_RETRY_SECONDS = 1.0
_EXPIRY_SECONDS = 60
_FAR_BEHIND = 100_000  # Records. Nobody waits for so many.
_READERS = 4

T = TypeVar("T")
P = ParamSpec("P")


class AuditReader(Protocol):
    """The audit, wherever it is stored. Its methods raise `Unavailable` if it cannot be read."""

    async def extent(self) -> list[range]:
        """The offsets that each partition holds."""

    def read(self, offsets: Sequence[range]) -> AsyncGenerator[list[StoredRecord]]:
        """These offsets of each partition, in pages of about `PAGE_RECORDS`."""


class ReadModel:
    """It starts with `follow` or with the first query, so a process that only judges events has no history."""

    def __init__(self, open_audit: Callable[[], AbstractAsyncContextManager[AuditReader]]) -> None:
        self.wait_seconds: float | None = WAIT_SECONDS
        """How long `catch_up` waits. With None, as long as it takes."""
        self.state = HistoryState(None)
        """What `catch_up` last found."""
        self.is_kept = True
        """If not, the audit is never read, and every query is refused."""
        self._open_audit = open_audit
        self._path: Path | None = None
        self._key = b""
        self._stack = contextlib.ExitStack()
        self._task: asyncio.Task[None] | None = None
        self._audit: AuditReader | None = None
        self._extent: list[range] = []
        self._progress: dict[int, Progress] = {}
        self._fault: str | None = None
        self._is_damaged = False
        self._is_open = asyncio.Event()
        self._is_wanted = asyncio.Event()
        self._next_round = asyncio.Event()
        """Set when a round of reading that has not begun yet is over."""

    def place(self, path: Path | None, key: bytes) -> None:
        """Without a path, or if that cannot be written, the history lasts only as long as this process."""
        self._path, self._key = path, key

    def follow(self) -> None:
        if not self.is_kept:
            raise Unavailable("This gateway runs with --no-history. Ask one that keeps the history.")
        if not self._key:
            raise Unavailable("The history takes a running engine, or the cluster's key.")
        if self._task is None:
            self._file = self._usable_path()
            self._writer = self._stack.enter_context(ThreadPoolExecutor(1, "history"))
            self._readers = self._stack.enter_context(ThreadPoolExecutor(_READERS, "history-query"))
            self._task = asyncio.create_task(self._follow())

    async def close(self) -> None:
        self._key = b""  # which also ends the queries that are running
        if task := self._task:
            self._task, self._is_open = None, asyncio.Event()
            task.cancel()
            await asyncio.wait([task])
            await asyncio.to_thread(self._stack.close)

    async def catch_up(self) -> HistoryState:
        """Wait a little for all that the audit holds now to be read, and say how much has not been."""
        self.follow()
        round_over, behind = self._next_round, None
        self._is_wanted.set()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(
                self.wait_seconds and self.wait_seconds * (self._behind() < _FAR_BEHIND)
            ):
                await round_over.wait()
        if round_over.is_set() and self._fault is None:
            behind = 0
        elif self._audit is not None:
            with contextlib.suppress(TimeoutError, GuardstreamError):
                async with asyncio.timeout(_RETRY_SECONDS):
                    self._extent = await self._audit.extent()
                    behind = self._behind()
        until = max((one.time for one in self._progress.values()), default=0)
        self.state = HistoryState(behind, until, self._fault)
        return self.state

    @property
    def backlog(self) -> int | None:
        """How many of the records that it last saw in the audit are unread. None if it cannot read them."""
        return None if self._fault else self._behind()

    async def search(self, query: AuditQuery) -> list[AuditRecord]:
        """Catch up, and give the latest records that match, oldest first."""
        await self.catch_up()
        return await self.query(find_latest, query)

    async def query(self, read: Callable[Concatenate[Database, P], T], *args: P.args, **named: P.kwargs) -> T:
        """Call `read` on the history as it stands, in a thread."""
        self.follow()
        try:
            async with asyncio.timeout(WAIT_SECONDS):
                await self._is_open.wait()
            job = functools.partial(self._read, lambda db: read(db, *args, **named))
            return await asyncio.get_running_loop().run_in_executor(self._readers, job)
        except TimeoutError:
            raise Unavailable(self._fault or "The history is being opened. Try again.") from None
        except (sqlite3.Error, msgspec.DecodeError) as error:
            if getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_INTERRUPT:
                raise GuardstreamError(
                    f"This took over {QUERY_SECONDS} s. Ask about a shorter time."
                ) from None
            self._is_damaged |= _is_damage(error)
            raise Unavailable(f"The history in {self._file} cannot be read: {error}. Try again.") from None

    def _read(self, read: Callable[[Database], T]) -> T:
        deadline = time.monotonic() + QUERY_SECONDS
        with closing(Database(self._file, self._key)) as db:
            db.connection.set_progress_handler(
                lambda: time.monotonic() > deadline or not self._key, 2_000_000
            )
            db.run("BEGIN")  # so that all its statements see the same records
            return read(db)

    def _behind(self) -> int:
        return sum(len(self._unread(number)) for number in range(len(self._extent)))

    def _unread(self, partition: int, again: int = 0) -> range:
        held = self._extent[partition]
        return range(max(held.start, self._progress.get(partition, Progress()).position - again), held.stop)

    def _usable_path(self) -> Path:
        if self._path is not None:
            try:
                self._path.touch(mode=0o600)
            except OSError as error:
                log.warning(
                    "%s cannot be written (%s), so the history is temporary.", self._path, error.strerror
                )
            else:
                return self._path
        return (
            Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="guardstream-"))) / "history.db"
        )

    async def _write(self, job: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._writer, job)

    async def _follow(self) -> None:
        while True:
            try:
                await self._open_and_follow()
            except Exception as error:
                known = isinstance(error, GuardstreamError | sqlite3.Error | OSError)
                fault = f"The history cannot be kept up to date: {error if known else without_message(error)}"
                if fault != self._fault:
                    log.error("%s", fault)
                is_new, self._fault = self._fault is None, fault
                self._is_damaged |= _is_damage(error)
                if not (
                    is_new and self._is_damaged
                ):  # which is mended at once, so whoever waits may go on waiting
                    self._begin_round().set()
                    await asyncio.sleep(_RETRY_SECONDS)

    async def _open_and_follow(self) -> None:
        if self._is_damaged or not self._file.exists():
            self._is_damaged, self._progress = False, {}
            self._is_open.clear()
            delete_files(self._file)
            self._file.touch(mode=0o600)
        indexer = Indexer(Database(self._file, self._key))
        try:
            await self._write(indexer.db.prepare)
            self._progress = await self._write(indexer.progress)
            self._is_open.set()
            async with self._open_audit() as self._audit:
                await self._keep_reading(indexer, self._audit)
        finally:
            self._audit = None
            self._writer.submit(indexer.db.close)

    async def _keep_reading(self, indexer: Indexer, audit: AuditReader) -> None:
        """Returns when the file must be made again."""
        is_first, next_expiry = True, 0.0
        while not self._is_damaged and self._file.exists():
            round_over = self._begin_round()
            try:
                try:
                    await self._read_round(indexer, audit, is_first)
                except OtherLog:
                    log.warning(
                        "The audit is not the one that the history was built from. Building it again."
                    )
                    await self._write(indexer.start_again)
                    await self._read_round(indexer, audit, is_first)
                if time.monotonic() >= next_expiry:
                    has_more = await self._write(functools.partial(indexer.expire, self._extent, now_ms()))
                    next_expiry = 0 if has_more else time.monotonic() + _EXPIRY_SECONDS
                self._fault, is_first = None, False
            except BaseException:
                self._fault = self._fault or "The history has stopped reading the audit."
                raise
            finally:
                round_over.set()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS if next_expiry else 0):
                    await self._is_wanted.wait()

    def _begin_round(self) -> asyncio.Event:
        round_over, self._next_round = self._next_round, asyncio.Event()
        self._is_wanted.clear()
        return round_over

    async def _read_round(self, indexer: Indexer, audit: AuditReader, is_first: bool) -> None:
        """Read to where the audit ends now. The first round reads the last known records again, to compare them."""
        self._progress = await self._write(indexer.progress)
        self._extent = extent = await audit.extent()
        if any(at >= len(extent) or one.position > extent[at].stop for at, one in self._progress.items()):
            raise OtherLog
        if is_first and self._behind() >= _FAR_BEHIND:
            log.warning("Reading %s audit records into the history.", f"{self._behind():,}")
        async with aclosing(audit.read([self._unread(at, is_first) for at in range(len(extent))])) as pages:
            async for page in pages:
                if page:
                    self._progress = await self._write(functools.partial(indexer.add, page, now_ms()))


def _is_damage(error: Exception) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or isinstance(error, msgspec.DecodeError)
