"""The engine in this process, on a durable SQLite log."""

import asyncio
import contextlib
import sqlite3
from collections.abc import AsyncGenerator, Iterator
from pathlib import Path

import msgspec

from guardstream.agents.engine import Engine
from guardstream.schemas.errors import Unavailable
from guardstream.schemas.events import session_key
from guardstream.schemas.journal import Entry, PolicyChange, Receipt, Record, Reply, SwitchChange, Tick
from guardstream.schemas.policy import Policy
from guardstream.schemas.reading import read_record
from guardstream.schemas.verdicts import out_order
from guardstream.streams import keys
from guardstream.streams.feed import KINDS, Cursor, Stored
from guardstream.streams.runner import Runner, describe, log, log_faults, now_ms
from guardstream.streams.sqlite_log import SqliteLog

CHECKPOINT_MS = 1000
RETENTION_MS = 7 * 24 * 3600 * 1000
_TIMER_SECONDS = 0.05

_encode = msgspec.json.Encoder().encode


class Embedded(Runner):
    """One process owns the folder. An answer is given only once its event is in the log."""

    partitions = 1

    def __init__(self, folder: Path | str = keys.DEFAULT_FOLDER, policy: Policy | None = None) -> None:
        super().__init__()
        self._folder = Path(folder)
        self._policy = policy
        self._pending: list[tuple[Record, str]] = []
        self._failure: str | None = "The engine has not been started."

    async def start(self) -> None:
        self.key = keys.load_key(self._folder)
        self._log = SqliteLog(self._folder, self.key)
        try:
            self._recover()
            if self._policy is not None:
                report = await self.publish_policy(self._policy)
                if report.in_force != report.offered:
                    log.warning("%s", describe(report))
        except BaseException:
            self._log.close()
            raise
        self._keeper = asyncio.create_task(self._keep_time())

    async def close(self) -> None:
        self._keeper.cancel()
        self._flush()
        with contextlib.suppress(Unavailable):
            self._checkpoint()
        self._failure = "The engine has been closed."
        self.feed.end(self._failure)
        self._log.close()

    async def not_ready(self) -> str | None:
        return self._failure

    def _recover(self) -> None:
        """Load the last checkpoint and judge the journal after it again. Its events out are stored."""
        self.engine = Engine(0, self.key, self._log.state())
        self._saved = self.engine.position
        for offset, time, record in self._log.journal(self._saved):
            self.engine.apply([(offset, time, read_record(record), None, None)])
            self.engine.out.take()
        self.switches = self.engine.judge.switches
        self._failure = None
        self._commit([(Tick(resumed=True), None)])

    def _append(self, records: list[tuple[Record, str]]) -> None:
        # Callers that arrive in one turn of the event loop share one commit.
        if not self._pending:
            asyncio.get_running_loop().call_soon(self._flush)
        self._pending += records

    def _flush(self) -> None:
        pending, self._pending = self._pending, []
        try:
            if pending:
                self._commit(list(pending))
        except Unavailable as error:
            for _, ticket in pending:
                if (future := self._tickets.get(ticket)) is not None and not future.done():
                    future.set_exception(error)

    def _commit(self, records: list[tuple[Record, str | None]]) -> list[Receipt]:
        """Journal, judge and store the events out in one transaction; only then tell anyone."""
        engine, time = self.engine, now_ms()
        entries: list[Entry] = [
            (offset, time, record, None, ticket)
            for offset, (record, ticket) in enumerate(records, engine.position)
        ]
        with self._writing(
            fsync=any(isinstance(record, SwitchChange | PolicyChange) for record, _ in records)
        ):
            self._log.append([(offset, time, _encode(record)) for offset, _, record, _, _ in entries])
            for record, _ in records:
                if type(record) is PolicyChange:
                    self._log.add_policy(record.version, _encode(record))
            engine.apply(entries)
            items = engine.out.take()
            outs = [
                (*out_order(item.id), str(item.__struct_config__.tag), key, _encode(item))
                for key, item in items
                if not isinstance(item, Reply | Receipt)
            ]
            self._log.add_outs(outs)
        log_faults(engine.out)
        if self.feed.readers:
            for offset, _, kind, key, value in outs:
                if kind in KINDS:
                    self.feed.publish(kind, key, offset, value)
        for _, item in items:
            if type(item) is Reply:
                self._deliver(item)
        return [item for _, item in items if type(item) is Receipt]

    def _checkpoint(self) -> None:
        if self.engine.position > self._saved:
            with self._writing():
                self._log.save_state(self.engine.checkpoint())
            self._saved = self.engine.position

    @contextlib.contextmanager
    def _writing(self, fsync: bool = False) -> Iterator[None]:
        """After a failed write the engine is ahead of its log, so it is not used until it is reloaded."""
        if self._failure is not None:
            raise Unavailable(self._failure)
        try:
            with self._log.transaction(fsync):
                yield
        except Exception as error:
            cause = str(error) if isinstance(error, sqlite3.Error) else type(error).__name__
            self._failure = f"The log in {self._folder} cannot be written: {cause}."
            log.error("%s", self._failure)
            raise Unavailable(self._failure) from None

    async def _keep_time(self) -> None:
        next_checkpoint = now_ms() + CHECKPOINT_MS
        while True:
            await asyncio.sleep(_TIMER_SECONDS)
            now = now_ms()
            with contextlib.suppress(Unavailable, sqlite3.Error):
                if self.engine.next_due <= now:
                    self._commit([(Tick(), None)])
            if now >= next_checkpoint:
                next_checkpoint = now + CHECKPOINT_MS
                with contextlib.suppress(Unavailable, sqlite3.Error):
                    if self._failure is not None:
                        self._recover()
                    self._checkpoint()
                    with self._writing():
                        self._log.expire(now - RETENTION_MS, self._saved)

    async def _change_switches(self, changes: list[SwitchChange]) -> list[Receipt]:
        self._flush()
        return self._commit([(change, None) for change in changes])[-1:]

    async def _publish(self, change: PolicyChange) -> None:
        self._flush()
        self._commit([(change, None)])

    def _policy_versions(self) -> list[str]:
        return self._log.policy_versions()

    async def _history(self, tenant: str, session: str, cursor: Cursor) -> AsyncGenerator[Stored]:
        # Here the two kinds are sent in one order, so the later mark covers both.
        after = max((mark.order for mark in cursor.marks.values()), default=(-1, 0))
        while page := self._log.outs(session_key(tenant, session), after):
            after = page[-1][:2]
            for offset, _, value in page:
                yield Stored(offset, value)
