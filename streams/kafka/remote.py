"""The engine as a gateway or a responder sees it: through Kafka, with workers at the other end."""

import asyncio
import contextlib
import time
from collections import defaultdict, deque
from collections.abc import AsyncGenerator, AsyncIterator, Coroutine, Mapping, Sequence
from itertools import chain, takewhile
from pathlib import Path
from typing import Any

import msgspec
from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from guardstream.agents.engine.compiled_policy import CompiledPolicy
from guardstream.agents.engine.outbox import CONTROL_KEY
from guardstream.agents.policy import Policy
from guardstream.schemas.errors import GuardstreamError, Unavailable
from guardstream.schemas.events import BaseEvent, Event, session_key
from guardstream.schemas.journal import (
    Answer,
    Entry,
    PolicyChange,
    Receipt,
    Record,
    Reply,
    SwitchChange,
    Tick,
    Unreadable,
    Watch,
    key_of,
)
from guardstream.schemas.verdicts import Verdict
from guardstream.streams.environment.logs import log
from guardstream.streams.fairness.fair_queue import Owner, owner_of
from guardstream.streams.feed.cursor import KINDS, Cursor, Stored
from guardstream.streams.feed.subscriptions import FeedReader, wide_keys
from guardstream.streams.journal.encoding import encode_record
from guardstream.streams.kafka import journal
from guardstream.streams.kafka.audit_reader import AuditTopic, open_audit_topic
from guardstream.streams.kafka.broker import Broker
from guardstream.streams.kafka.control_topics import open_control_topics
from guardstream.streams.kafka.flow_control import EncodedRecord, JournalWindow
from guardstream.streams.kafka.follower import tailing
from guardstream.streams.kafka.layout import TopicOptions, ensure_topics
from guardstream.streams.kafka.missed_outputs import MissedOutputs
from guardstream.streams.kafka.outputs import read_output
from guardstream.streams.kafka.relay import Relayed, Watching
from guardstream.streams.kafka.reply_partitions import ReplyReader
from guardstream.streams.kafka.search import TopicSearch
from guardstream.streams.kafka.sink import Sink
from guardstream.streams.kafka.stored_outputs import StoredOutputs
from guardstream.streams.kafka.watching import SessionWatcher
from guardstream.streams.policy.compiling import compile_for_enforcer, compile_policy
from guardstream.streams.runner import Runner

# A kill and a health check are answered within a second, however busy the workers are.
RECEIPT_SECONDS = 0.7
READY_SECONDS = 0.9
KILLED_WAIT_SECONDS = 0.01
_HEARD_SECONDS = 2.0
_PROGRESS_SECONDS = 0.1

_Objection: Any = str | None
_decode_reply = msgspec.json.Decoder(Reply | Receipt | Relayed).decode


class Remote(Runner):
    """Without the cluster's key it can set switches and read topics, but cannot submit events or queries."""

    keeps_erased = True

    def __init__(
        self,
        broker: Broker,
        key: bytes | None = None,
        wanted: TopicOptions | None = None,
        folder: Path | None = None,
    ) -> None:
        """Topics are created only if `wanted` says how. `folder` is where the history is kept between runs."""
        super().__init__()
        self.key = key or b""
        self._broker = broker
        self._wanted = wanted
        self._folder = folder
        self._policy = compile_policy(Policy())
        self._sink = Sink(broker, journal.fill)
        self._reply_reader = ReplyReader(broker, self._replies.prefix, self._take_replies, self._on_move)
        self._window = JournalWindow(self._sink, broker.topics["journal"], self._reply_reader.addressed)
        self._receipts: deque[tuple[float, Receipt]] = deque(maxlen=100_000)
        """Workers' receipts for switch changes, each with the time at which it arrived."""
        self._receipt_came = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._live: asyncio.Future[None] | None = None
        self._search = TopicSearch(broker)
        self._watcher = SessionWatcher(self, MissedOutputs(self, self._search, broker.topics))
        self._failure: str | None = None
        self._probe: asyncio.Task[str | None] | None = None
        self._ready_until = 0.0
        self._heard_at = self._window.heard_at
        """When each partition was last seen to work, for this process or for others."""
        self._objections: dict[int, str | None] = {}
        """Why each partition was not ready when it last answered that question."""

    async def start(self) -> None:
        broker, key = self._broker, self.key
        self.partitions = (await ensure_topics(broker, self._wanted)).partitions
        async with contextlib.AsyncExitStack() as stack:
            self._control = await stack.enter_async_context(open_control_topics(broker, self.partitions))
            self.switches = self._control.switches
            if key:
                await self._control.join(key, self._sink)
            await stack.enter_async_context(self._reply_reader.opened())
            for job in (
                self._sink.run(),
                self._window.run(),
                self._control.run(),
                self._control.keep_confirming(),
                self._reply_reader.run(),
            ):
                self._spawn(job)
            self._stack = stack.pop_all()
        self.read_model.place(self._folder and self._folder / f"history-{broker.topics.prefix}.db", key)

    async def close(self) -> None:
        self.feed.end("The gateway is stopping.")
        self._watcher.close_all()
        await self.read_model.close()
        self._window.send_all()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(2):
                await self._sink.flush()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._stack.aclose()

    async def not_ready(self) -> str | None:
        """Ready means that every partition has just answered, and can enforce the policy."""
        if self._failure is not None or time.monotonic() < self._ready_until:
            return self._failure
        if self._probe is None or self._probe.done():  # Anyone may ask, so callers share one probe.
            self._probe = asyncio.create_task(self._ask_if_ready())
        return await asyncio.shield(self._probe)

    async def partitions_answering(self) -> int:
        asked_at = time.monotonic()
        await self.not_ready()
        return sum(heard_at > asked_at - _HEARD_SECONDS for heard_at in self._heard_at.values())

    async def _ask_if_ready(self) -> str | None:
        async def ask(partition: int) -> str | None:
            try:
                self._objections[partition] = await self.ask(Tick(), _Objection, partition, READY_SECONDS)
            except GuardstreamError as error:
                # A partition that has recently worked for others is only busy, so it still counts as ready.
                if time.monotonic() - self._heard_at.get(partition, -_HEARD_SECONDS) >= _HEARD_SECONDS:
                    return str(error)
            return self._objections.get(partition)

        noting = asyncio.create_task(self._note_progress())
        try:
            objection = next(filter(None, await asyncio.gather(*map(ask, range(self.partitions)))), None)
        finally:
            noting.cancel()
        if objection is None:
            self._ready_until = time.monotonic() + 1
        return objection

    async def _note_progress(self) -> None:
        """While partitions are slow to answer, see whether they are writing verdicts or chunks."""
        await asyncio.sleep(_PROGRESS_SECONDS)
        partitions = [tp for kind in KINDS for tp in self._all(f"{kind}s")]
        with contextlib.suppress(KafkaError, Unavailable):
            async with self._broker.reader() as consumer:
                ends = await consumer.end_offsets(partitions)
                while True:
                    await asyncio.sleep(_PROGRESS_SECONDS)
                    before, ends = ends, await consumer.end_offsets(partitions)
                    for tp, _ in ends.items() - before.items():
                        self._heard_at[tp.partition] = time.monotonic()

    @property
    def compiled_policy(self) -> CompiledPolicy:
        self._policy = compile_for_enforcer(self._control.policy, self._policy, self.key)
        return self._policy

    @property
    def is_current(self) -> bool:
        return self._control.is_current

    def partition_of(self, key: bytes) -> int:
        return journal.key_hash(key) % self.partitions

    async def judge(self, records: list[Event | Unreadable], seconds: float | None = None) -> Answer:
        """A switch acts here at once, whatever the backlog or the state of the workers."""
        enforcer = self.enforcer()
        killed = bool(records) and all(enforcer.objection(record) for record in records)
        try:
            answer = await super().judge(records, KILLED_WAIT_SECONDS if killed else seconds)
        except Unavailable:
            if not killed:
                raise
            # The events will reach the journal after the switch, so the engine will decide the same.
            return Answer(
                [enforcer.refusal(record) for record in records if isinstance(record, BaseEvent)], [], []
            )
        enforcer.is_current = self.is_current
        return enforcer.overrule(records, answer)

    async def policy_history(self) -> list[PolicyChange]:
        await self.catch_up()
        return self._control.policies

    async def find_verdicts(self, key: bytes, times: Mapping[str, int]) -> list[Verdict]:
        return await self._search.find_verdicts(self._all("verdicts")[self.partition_of(key)], key, times)

    async def read_journal(
        self, partition: int, key: bytes | None = None, spans: Sequence[range] | None = None
    ) -> AsyncGenerator[list[Entry]]:
        tp, search = TopicPartition(self._broker.topics["journal"], partition), self._search
        async for records in search.read([tp], key) if spans is None else search.read_spans(tp, spans, key):
            yield list(journal.entries(records))

    async def read_audit(self) -> AsyncGenerator[list[tuple[int, bytes]]]:
        async for records in self._search.read(self._all("audit"), None):
            yield [(record.partition, record.value or b"") for record in records]

    def _open_audit(self) -> contextlib.AbstractAsyncContextManager[AuditTopic]:
        return open_audit_topic(self._broker, self._all("audit"))

    def _append(self, records: list[tuple[Record, str]], partition: int | None) -> None:
        if not self.key:
            raise GuardstreamError("This takes the cluster's key.")
        if self._failure is not None:
            raise Unavailable(self._failure)
        encoded: dict[tuple[Owner, int], list[EncodedRecord]] = defaultdict(list)
        for record, ticket in records:
            key = key_of(record) or CONTROL_KEY
            if isinstance(record, BaseEvent) and record.id is None:
                record.id = f"@{ticket}"  # With an id, a retried write is recognised as a duplicate.
            number = self.partition_of(key) if partition is None else partition
            encoded[owner_of(record), number].append((key, encode_record(record), ticket))
        self._window.put(encoded)

    async def _on_move(self) -> None:
        self._watcher.replace_all()
        await self._replies.outlast()

    def _take_replies(self, values: list[bytes]) -> None:
        self._window.answered([ticket for ticket in map(self._take_reply, values) if ticket])

    def _take_reply(self, raw: bytes) -> str | None:
        """Returns the ticket that it answers, if any."""
        try:
            reply = _decode_reply(raw)
        except (ValueError, RecursionError):
            log.error("A reply cannot be read. Whoever waits for it will be refused.")
            return None
        if isinstance(reply, Receipt):
            self._receipts.append((time.monotonic(), reply))
            self._receipt_came.set()
            return None
        if isinstance(reply, Relayed):
            self._watcher.take(reply)
            return None
        reply.ticket = reply.ticket.partition(".")[2]  # without its address
        self._replies.deliver(reply)
        return str(reply.ticket)

    async def store_switches(self, changes: list[SwitchChange]) -> list[Receipt]:
        # Offsets start again when the topic is made anew, so an earlier receipt could have the same one.
        began = time.monotonic()
        offset = await self._control.change_switches(changes)
        receipts: dict[int, Receipt] = {}
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(RECEIPT_SECONDS):
                while True:
                    self._receipt_came.clear()
                    receipts = {
                        receipt.partition: receipt
                        for _, receipt in takewhile(lambda one: one[0] >= began, reversed(self._receipts))
                        if receipt.offset == offset
                    }
                    if len(receipts) == self.partitions:
                        break
                    await self._receipt_came.wait()
        return list(receipts.values())

    async def store_policy(self, change: PolicyChange) -> None:
        await self._control.publish(change)

    async def catch_up(self) -> None:
        await self._control.catch_up()

    async def start_feed(self) -> None:
        if self._live is None:
            self._live = asyncio.get_running_loop().create_future()
            self._spawn(self._read_live(self._live))
        await asyncio.shield(self._live)

    async def _read_live(self, positioned: asyncio.Future[None]) -> None:
        """Runs only while someone reads a whole tenant, since it has to look at the key of every verdict."""
        feed = self.feed
        try:
            async with self._broker.reader(*self._all("verdicts")) as consumer, tailing(consumer) as tail:
                positioned.set_result(None)
                while feed.has_wide_readers:
                    for record in chain.from_iterable((await tail.read()).values()):
                        for wanted in wide_keys(record.key or b""):
                            if wanted in feed.readers and read_output(record.value):
                                feed.deliver(wanted, Stored(record.offset, record.value or b""))
                self._live = None
        except (KafkaError, Unavailable) as error:
            self._live = None
            self.feed.end(str(self._broker.unreachable(error)), for_good=False)
            if not positioned.done():
                positioned.set_result(None)

    async def history(self, tenant: str, session: str, cursor: Cursor) -> AsyncGenerator[Stored]:
        key = session_key(tenant, session)
        found = await self.ask(Watch(tenant, session), Watching, self.partition_of(key))
        async with self._stored(key, found, cursor) as history:
            async for stored in history:
                yield stored

    @contextlib.asynccontextmanager
    async def watch(
        self, tenant: str, session: str, cursor: Cursor
    ) -> AsyncIterator[tuple[AsyncGenerator[Stored], FeedReader]]:
        async with (
            self._watcher.watch(tenant, session) as (found, live),
            self._stored(session_key(tenant, session), found, cursor) as history,
        ):
            yield history, live

    def _stored(
        self, key: bytes, found: Watching, cursor: Cursor
    ) -> contextlib.AbstractAsyncContextManager[AsyncGenerator[Stored]]:
        outputs = StoredOutputs(self._search, self._broker.topics, self.partition_of(key), key, found)
        return contextlib.aclosing(outputs.read(cursor))

    def _all(self, name: str) -> list[TopicPartition]:
        return [TopicPartition(self._broker.topics[name], number) for number in range(self.partitions)]

    def _spawn(self, job: Coroutine[Any, Any, None]) -> None:
        def finished(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                cause = str(error) if isinstance(error, GuardstreamError) else type(error).__name__
                self._failure = f"The link to Kafka has failed: {cause}"
                log.critical("%s", self._failure)
                self.failed.set()

        task = asyncio.create_task(job)
        self._tasks.add(task)
        task.add_done_callback(finished)
