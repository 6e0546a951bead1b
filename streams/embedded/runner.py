"""The engine in this process, on a durable SQLite log."""

import asyncio
import contextlib
import math
import sqlite3
import time
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import msgspec

from guardstream.agents.audit.chain import Chain
from guardstream.agents.engine.compiled_policy import CompiledPolicy
from guardstream.agents.engine.engine import Engine
from guardstream.agents.engine.idle_store import StoreFailed
from guardstream.agents.engine.outbox import Batch, Item
from guardstream.agents.engine.snapshot import Snapshot
from guardstream.agents.kill_switch.state import SwitchStore
from guardstream.agents.policy import Policy
from guardstream.schemas.errors import Unavailable
from guardstream.schemas.events import Action, session_key
from guardstream.schemas.journal import (
    Entry,
    Erase,
    Order,
    PolicyChange,
    Receipt,
    Record,
    Reply,
    SwitchChange,
    Tick,
    key_of,
)
from guardstream.schemas.reading import read_record
from guardstream.schemas.topics import AUDIT_DAYS, DAY_MS, RETENTION_DAYS
from guardstream.schemas.verdicts import Verdict, out_order
from guardstream.streams.effects.side_effects import SideEffects
from guardstream.streams.embedded.audit_reader import AuditTable
from guardstream.streams.embedded.sqlite_log import EVERY_OFFSET, SqliteLog
from guardstream.streams.environment import data_folder, keys
from guardstream.streams.environment.clock import now_ms
from guardstream.streams.environment.logs import log
from guardstream.streams.fairness.fair_queue import FairQueue, Queued
from guardstream.streams.feed.cursor import KINDS, Cursor, Stored
from guardstream.streams.idle.mover import Mover
from guardstream.streams.idle.sqlite_store import SqliteStore
from guardstream.streams.journal.encoding import encode_out, encode_record
from guardstream.streams.paging.pager import Pager
from guardstream.streams.policy.compiling import compiler_for
from guardstream.streams.policy.publishing import describe_report
from guardstream.streams.runner import Runner

CHECKPOINT_MS = 1000
_TIMER_SECONDS = 0.05
_BATCH_SECONDS = 0.02
_COSTLY_SECONDS = 0.15
_PAUSE_SHARE = 0.2

OutputRow = tuple[int, int, str, bytes, bytes]


class Embedded(Runner):
    """One process owns the folder. An answer is given only once its event and its audit are in the log."""

    partitions = 1

    def __init__(
        self,
        folder: Path | str = data_folder.DEFAULT_FOLDER,
        policy: Policy | None = None,
        retention_days: float = RETENTION_DAYS,
        sends_alerts: bool = True,
    ) -> None:
        """Without `sends_alerts`, those that wait in the folder are left for whoever serves it next."""
        super().__init__()
        self._folder = Path(folder)
        self._policy = policy
        self._retention_ms = int(retention_days * DAY_MS)
        pager = Pager(
            lambda: [self.engine] if sends_alerts and self._failure is None else [],
            lambda partition, delivery: self._append([(delivery, None)], partition),
            self._folder,
        )
        self._effects = SideEffects(lambda score: self._append([(score, None)], 0), pager)
        self._queue = FairQueue()
        self._is_scheduled = False
        self._paused_until = 0.0
        self._failure: str | None = "The engine has not been started."

    @property
    def compiled_policy(self) -> CompiledPolicy:
        return self.engine.partition.policy

    async def start(self) -> None:
        self.key = keys.load_key(self._folder)
        self._log = SqliteLog(self._folder, self.key)
        try:
            self._recover()
            if self._policy is not None:
                report = await self.publish_policy(self._policy)
                if report.in_force != report.offered or report.dropped_exceptions:
                    log.warning("%s", describe_report(report))
            if self.engine.partition.policy_fault or self.compiled_policy.settings.input.model:
                await self._effects.prepare(msgspec.convert(self.engine.policies.kept[-1].document, Policy))
        except BaseException:
            if hasattr(self, "engine"):
                self.engine.close()
            self._log.close()
            raise
        self.read_model.place(self._folder / "history.db", self.key)
        self._timers = asyncio.create_task(self._run_timers())

    async def close(self) -> None:
        await self.read_model.close()
        self._timers.cancel()
        await self._effects.close()
        with contextlib.suppress(Unavailable):
            self._commit(self._queue.take(math.inf))
            self._checkpoint()
        self._failure = "The engine has been closed."
        self.feed.end(self._failure)
        self.engine.close()
        self._log.close()

    async def not_ready(self) -> str | None:
        return self._failure or self._log.fault()

    async def delete_history(self, order: Erase) -> None:
        key = session_key(order.tenant, order.session or "")
        self._checkpoint()
        with self._changing(), self._log.transaction(fsync=True):
            self._log.erase(key, key if order.session else key + b"\xff")
        # A large tenant's sessions are removed over several ticks.
        while order.tenant in self.engine.partition.backlog.erasures:
            await asyncio.sleep(_TIMER_SECONDS)
            if self._failure is not None:
                raise Unavailable(self._failure)
        self._checkpoint()
        self._log.scrub()

    async def policy_history(self) -> list[PolicyChange]:
        with self._log.reading():
            return [msgspec.json.decode(record, type=PolicyChange) for record in self._log.policies()]

    async def history(self, tenant: str, session: str, cursor: Cursor) -> AsyncGenerator[Stored]:
        # This log keeps verdicts and chunks in one sequence, so the later mark covers both.
        after = max((mark.order for mark in cursor.marks.values()), default=(-1, 0))
        while page := self._log.outputs(session_key(tenant, session), after):
            after = page[-1][:2]
            for offset, _, value in page:
                yield Stored(offset, value)

    async def find_verdicts(self, key: bytes, times: Mapping[str, int]) -> list[Verdict]:
        found = []
        for number, name in enumerate(times, 1):
            if stored := self._log.verdict(key, out_order(name)):
                found.append(msgspec.json.decode(stored, type=Verdict))
            if number % 100 == 0:
                await asyncio.sleep(0)
        return found

    async def read_journal(
        self, partition: int, key: bytes | None = None, spans: Sequence[range] | None = None
    ) -> AsyncGenerator[list[Entry]]:
        for span in [EVERY_OFFSET] if spans is None else spans:
            for page in self._log.journal(span, key):
                yield _entries(page)
                await asyncio.sleep(0)

    async def read_audit(self) -> AsyncGenerator[list[tuple[int, bytes]]]:
        for page in self._log.audit():
            yield [(0, record) for _, _, record in page]
            await asyncio.sleep(0)

    def _open_audit(self) -> contextlib.AbstractAsyncContextManager[AuditTable]:
        return contextlib.nullcontext(AuditTable(self._log))

    def _recover(self) -> None:
        """Load the last checkpoint, and judge the later records again. Their output is already stored."""
        with self._log.reading():
            snapshot = Snapshot(lambda: SqliteStore(self._folder))
            for rows in self._log.state():
                snapshot.add(rows)
            engine = Engine(0, compiler_for(self.key), snapshot)
        self.engine, self._mover = engine, Mover(engine)
        chain = engine.partition.store(Chain)
        self._saved, saved_seq = engine.position, chain.seq
        for page in self._log.journal(EVERY_OFFSET[self._saved :]):
            engine.apply(_entries(page))
        unscored = engine.out.drain().to_score
        engine.out.batch.to_score = unscored
        switches = engine.partition.store(SwitchStore).switches
        if hasattr(self, "switches"):
            switches.on_change = self.switches.on_change
        self.switches = switches
        self._failure = None
        if chain.follow_earlier_format(self._log.last_audit_record(), saved_seq):
            self._checkpoint()
        self._commit_now(Tick(resumed=True))

    def _append(self, records: Sequence[tuple[Record, str | None]], partition: int | None) -> None:
        self._queue.put([Queued(record, encode_record(record), ticket) for record, ticket in records])
        if not self._is_scheduled:
            # Callers that arrive in one turn of the event loop share one commit.
            self._schedule()

    def _commit_queued(self) -> None:
        """Commit a short batch, in which tenants take turns, and then let the event loop serve others."""
        began = time.perf_counter()
        try:
            self._commit(self._queue.take(_BATCH_SECONDS))
        except Unavailable:
            pass  # `_commit` has passed the error to the callers that were waiting.
        finally:
            # An HTTP request needs several turns of the event loop. Pause after a slow batch, so that
            # other tenants' requests are not held up by another slow batch at each turn.
            if (ended := time.perf_counter()) - began > _COSTLY_SECONDS:
                self._paused_until = ended + (ended - began) * _PAUSE_SHARE
            self._is_scheduled = False
            if self._queue:
                self._schedule()

    def _schedule(self) -> None:
        loop, self._is_scheduled = asyncio.get_running_loop(), True
        if (pause := self._paused_until - time.perf_counter()) > 0:
            loop.call_later(pause, self._commit_queued)
        else:
            loop.call_soon(self._commit_queued)

    def _commit_now(self, *records: Record) -> list[Item]:
        """Commit these records ahead of everything in the queue."""
        return self._commit(_unqueued(records))

    def _commit(self, records: Iterable[Queued]) -> list[Item]:
        """Judge the records, store them with their output in one transaction, and only then send replies."""
        engine, now, start = self.engine, now_ms(), self.engine.position
        batch: list[Queued] = []
        try:
            with self._changing():
                caused = self._judge(records, now, batch)
                with self._log.transaction(any(_needs_fsync(queued.record) for queued in batch)):
                    outputs = self._store(batch, caused, start, now)
        except Unavailable as error:
            for _, _, ticket in (*batch, *records):
                if ticket is not None:
                    self._replies.fail(ticket, error)
            raise
        engine.out.metrics.last_delay_ms = now_ms() - now
        self._effects.perform(engine, caused)
        if self.feed.readers:
            for offset, _, kind, key, value in outputs:
                if kind in KINDS:
                    self.feed.publish(kind, key, offset, value)
        for _, item in caused.items:
            if type(item) is Reply:
                self._replies.deliver(item)
        return caused.items

    def _judge(self, records: Iterable[Queued], now: int, batch: list[Queued]) -> Batch:
        """Judge the records, and then any that the engine itself appends. All are added to `batch`."""
        engine, out = self.engine, self.engine.out

        def entries(some: Iterable[Queued]) -> Iterator[Entry]:
            for queued in some:
                batch.append(queued)
                yield engine.position, now, queued.record, None, queued.ticket

        engine.apply(entries(records))
        while following := out.batch.records:
            out.batch.records = []
            engine.apply(entries(_unqueued(following)))
        return out.drain()

    def _store(self, batch: list[Queued], caused: Batch, start: int, now: int) -> list[OutputRow]:
        self._log.append([(at, now, key_of(one.record), one.raw) for at, one in enumerate(batch, start)])
        for record, raw, _ in batch:
            if type(record) is PolicyChange:
                self._log.add_policy(raw)
        outputs = [
            (*out_order(item.id), str(item.__struct_config__.tag), key, encode_out(item))
            for key, item in caused.items
            if not isinstance(item, Reply | Receipt)
        ]
        self._log.add_outputs(outputs)
        self._log.add_audit(now_ms(), caused.audit)
        return outputs

    def _checkpoint(self) -> None:
        if self.engine.position > self._saved or self.engine.has_moved_out:
            with self._changing(), self._log.transaction():
                self._log.save_state(self.engine.checkpoint())
            self._saved = self.engine.position

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        """After a failed write the engine is ahead of its log, so it is not used until it is reloaded."""
        if self._failure is not None:
            raise Unavailable(self._failure)
        try:
            yield
        except Exception as error:
            cause = str(error) if isinstance(error, sqlite3.Error) else type(error).__name__
            fault = str(error) if isinstance(error, StoreFailed) else self._log.fault()
            self._failure = fault or f"The log in {self._folder} cannot be written: {cause}."
            log.error("%s", self._failure)
            raise Unavailable(self._failure) from None

    async def _run_timers(self) -> None:
        next_checkpoint = now_ms() + CHECKPOINT_MS
        while True:
            await asyncio.sleep(_TIMER_SECONDS)
            now = now_ms()
            with contextlib.suppress(Unavailable):
                if self.engine.next_due <= now:
                    self._commit_now(Tick())
                with self._changing():
                    self._mover.step()
            if now >= next_checkpoint:
                next_checkpoint = now + CHECKPOINT_MS
                with contextlib.suppress(Unavailable, sqlite3.Error):
                    self._checkpoint_and_expire(now)

    def _checkpoint_and_expire(self, now: int) -> None:
        if self._failure is not None:
            self.engine.close()
            self._recover()
        self._checkpoint()
        with self._changing(), self._log.transaction():
            expired = self._log.expire(now - self._retention_ms, self._saved, now - AUDIT_DAYS * DAY_MS)
        if expired:
            self._log.scrub()

    async def store_switches(self, changes: list[SwitchChange]) -> list[Receipt]:
        items = self._commit_now(*changes)
        return [item for _, item in items if type(item) is Receipt][-1:]

    async def store_policy(self, change: PolicyChange) -> None:
        self._commit_now(change)

    async def check_policy(self, policy: Policy) -> None:
        await self._effects.prepare(policy)


def _unqueued(records: Iterable[Record]) -> list[Queued]:
    return [Queued(record, encode_record(record), None) for record in records]


def _entries(page: list[tuple[int, int, bytes]]) -> list[Entry]:
    return [(offset, appended, read_record(record), None, None) for offset, appended, record in page]


def _needs_fsync(record: Record) -> bool:
    """Whether losing the record in a power cut could lift a switch, or let a write run twice."""
    if type(record) is Action:
        return record.approval is not None or record.idempotency_key is not None
    return isinstance(record, Order)
