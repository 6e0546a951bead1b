"""The engine as a gateway or a responder sees it: through Kafka, with workers at the other end."""

import asyncio
import contextlib
import time
from collections import defaultdict, deque
from collections.abc import AsyncGenerator, Coroutine
from typing import Any

import msgspec
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError

from guardstream.agents.outbox import RECEIPT_KEY
from guardstream.agents.switches import ruling
from guardstream.schemas.errors import GuardstreamError, Unavailable
from guardstream.schemas.events import Action, BaseEvent, End, Event, session_key
from guardstream.schemas.journal import (
    Answer,
    PolicyChange,
    Receipt,
    Record,
    Reply,
    SessionQuery,
    SwitchChange,
    Tick,
    Unreadable,
)
from guardstream.schemas.verdicts import Kill, Verdict, out_order
from guardstream.streams.feed import KINDS, Cursor, Kind, Stored, decode_out
from guardstream.streams.kafka import journal
from guardstream.streams.kafka.broker import Broker, read_until, seek_to_ends
from guardstream.streams.kafka.control import following
from guardstream.streams.kafka.layout import ensure_topics
from guardstream.streams.kafka.sink import Sink
from guardstream.streams.runner import Runner, log, now_ms

RECEIPT_SECONDS = 5.0
_READY_SECONDS = 2.0
_KILLED_WAIT_SECONDS = 0.25
_CLOCK_SKEW_MS = 60_000
_BACKLOG_MAX = 100_000
_SEARCHES_MAX = 16

_decode_reply = msgspec.json.Decoder(Reply | Receipt).decode


class Remote(Runner):
    """Without the cluster's key it is a responder's view: it sets switches and reads, but judges nothing."""

    def __init__(
        self,
        broker: Broker,
        key: bytes | None = None,
        partitions: int | None = None,
        replicas: int | None = None,
    ) -> None:
        super().__init__()
        self._broker = broker
        self._key = key
        self._wanted = partitions, replicas
        self._sink = Sink(broker, journal.fill)
        self._receipts: deque[Receipt] = deque(maxlen=100_000)
        self._receipt_came = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._live: asyncio.Future[None] | None = None
        self._searches = asyncio.Semaphore(_SEARCHES_MAX)
        self._failure: str | None = None
        self._ready_until = 0.0

    async def start(self) -> None:
        broker, key = self._broker, self._key
        self.partitions = (await ensure_topics(broker, *self._wanted, create=key is not None)).partitions
        async with contextlib.AsyncExitStack() as stack:
            self._control = await stack.enter_async_context(following(broker, self.partitions))
            self.switches = self._control.switches
            if key is not None:
                await self._control.join(key, self._sink)
            replies = await stack.enter_async_context(broker.reader(*self._all("replies")))
            await seek_to_ends(replies, self._all("replies"))
            for job in (self._sink.run(), self._control.run(), self._read_replies(replies)):
                self._spawn(job)
            self._stack = stack.pop_all()

    async def close(self) -> None:
        self.feed.end("The gateway is stopping.")
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(2):
                await self._sink.flush()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._stack.aclose()

    async def not_ready(self) -> str | None:
        """Ready means that every partition has just answered."""
        if time.monotonic() > self._ready_until:
            try:
                await self._ask([Tick() for _ in range(self.partitions)], _READY_SECONDS)
            except Unavailable as error:
                return str(error)
            self._ready_until = time.monotonic() + 1
        return self._failure

    async def judge(self, records: list[Event | Unreadable]) -> Answer:
        """A switch acts here at once, whatever the backlog or the state of the workers."""
        killed = bool(records) and all(self._switch_on(record) for record in records)
        try:
            answer = await self._gather(records, _KILLED_WAIT_SECONDS if killed else None)
        except Unavailable:
            if not killed:
                raise
            answer = Answer([self._unjudged(record) for record in records], [], [])
        if self.switches.by_key:
            self._overrule(records, answer)
        return answer

    def _switch_on(self, record: Event | Unreadable, run: str | None = None) -> Kill | None:
        if not self.switches.by_key or isinstance(record, Unreadable | End):
            return None
        tool = record.tool if type(record) is Action else None
        return self.switches.match(
            now_ms(), record.tenant, record.session, run or record.run, record.agent, tool
        )

    def _unjudged(self, record: Event | Unreadable) -> Verdict:
        """The event is on its way to the journal, behind the switch, where it will get the same decision."""
        assert isinstance(record, BaseEvent)
        versions, event_id = self._control.policy_versions, record.id or ""
        self._issued += 1
        verdict = Verdict(
            f"{self._name}:{self._issued}", event_id, record.tenant, record.session, record.run, record.agent,
            "deny", (), versions[-1] if versions else "",
        )  # fmt: skip
        if kill := self._switch_on(record):
            verdict.decision, reason = ruling(kill)
            verdict.reasons = (reason,)
        return verdict

    def _overrule(self, records: list[Event | Unreadable], answer: Answer) -> None:
        """A switch that came while the event waited its turn outranks what was decided before it."""
        by_id = {(record.session, record.id): record for record in records}
        for index, verdict in enumerate(answer.verdicts):
            record = by_id.get((verdict.session, verdict.event))
            if verdict.decision in ("allow", "warn") and record and self._switch_on(record, verdict.run):
                assert isinstance(record, BaseEvent)
                answer.verdicts[index] = self._unjudged(msgspec.structs.replace(record, run=verdict.run))
        answer.chunks = [
            chunk
            for chunk in answer.chunks
            if chunk.reason
            or not self.switches.match(now_ms(), chunk.tenant, chunk.session, chunk.run, chunk.agent, None)
        ]

    def _append(self, records: list[tuple[Record, str]]) -> None:
        if self._key is None:
            raise GuardstreamError("Events can be judged only with the cluster's key.")
        if self._failure is not None or self._sink.backlog > _BACKLOG_MAX:
            raise Unavailable(self._failure or "Kafka is not taking records as fast as they come.")
        by_partition = defaultdict(list)
        for index, (record, ticket) in enumerate(records):
            if isinstance(record, BaseEvent | Unreadable | SessionQuery):
                key = session_key(record.tenant, record.session)
                partition = journal.key_hash(key) % self.partitions
            else:
                key, partition = journal.CONTROL_KEY, index % self.partitions
            if isinstance(record, BaseEvent) and record.id is None:
                record.id = f"@{ticket}"  # a write that has to be tried again is then a repeat
            by_partition[partition].append((key, record, None, ticket))
        for partition, outgoing in by_partition.items():
            self._sink.put(self._broker.topics["journal"], partition, outgoing)

    async def _read_replies(self, consumer: AIOKafkaConsumer) -> None:
        wanted = self._name.encode(), RECEIPT_KEY
        async for record in _records(consumer):
            if record.key in wanted:
                reply = _decode_reply(record.value)
                if isinstance(reply, Reply):
                    self._deliver(reply)
                else:
                    self._receipts.append(reply)
                    self._receipt_came.set()

    async def _change_switches(self, changes: list[SwitchChange]) -> list[Receipt]:
        offset = await self._control.change_switches(changes)
        receipts: dict[int, Receipt] = {}
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(RECEIPT_SECONDS):
                while True:
                    self._receipt_came.clear()
                    receipts = {r.partition: r for r in self._receipts if r.offset == offset}
                    if len(receipts) == self.partitions:
                        break
                    await self._receipt_came.wait()
        return list(receipts.values())

    async def _publish(self, change: PolicyChange) -> None:
        await self._control.publish(change)

    def _policy_versions(self) -> list[str]:
        return self._control.policy_versions

    async def _refresh(self) -> None:
        await self._control.catch_up()

    async def _follow_live(self) -> None:
        if self._live is None:
            self._live = asyncio.get_running_loop().create_future()
            self._spawn(self._read_live(self._live))
        await asyncio.shield(self._live)

    async def _read_live(self, positioned: asyncio.Future[None]) -> None:
        """Runs only while someone reads, since it has to look at the key of every event out."""
        kinds = self._kinds()
        partitions = [tp for kind in KINDS for tp in self._all(f"{kind}s")]
        try:
            async with self._broker.reader(*partitions) as consumer:
                await seek_to_ends(consumer, partitions)
                positioned.set_result(None)
                async for record in _records(consumer):
                    if not self.feed.readers:
                        self._live = None
                        return
                    self.feed.publish(kinds[record.topic], record.key or b"", record.offset, record.value)
        except (KafkaError, Unavailable) as error:
            self._live = None
            self.feed.end(str(self._broker.unreachable(error)))
            if not positioned.done():
                positioned.set_result(None)

    async def _history(self, tenant: str, session: str, cursor: Cursor) -> AsyncGenerator[Stored]:
        key = session_key(tenant, session)
        partition = journal.key_hash(key) % self.partitions
        places = {kind: mark.place for kind, mark in cursor.marks.items()}
        starts = {TopicPartition(topic, partition): places.get(kind) for topic, kind in self._kinds().items()}
        since = None
        if None in starts.values():
            since = (await self._ask([SessionQuery(tenant, session)]))[0].since
            starts = {tp: start for tp, start in starts.items() if start is not None or since is not None}
        if not starts:
            return
        try:
            async with self._searches, self._broker.reader(*starts) as consumer:
                ends = await consumer.end_offsets(list(starts))
                for tp, start in starts.items():
                    if start is None:
                        found = (await consumer.offsets_for_times({tp: (since or 0) - _CLOCK_SKEW_MS}))[tp]
                        start = found.offset if found else ends[tp]
                    consumer.seek(tp, min(start, ends[tp]))
                async for records in read_until(consumer, ends):
                    ours = [Stored(record.offset, record.value) for record in records if record.key == key]
                    for stored in sorted(ours, key=lambda stored: out_order(decode_out(stored.value).id)):
                        yield stored
        except KafkaError as error:
            raise self._broker.unreachable(error) from None

    def _kinds(self) -> dict[str, Kind]:
        return {self._broker.topics[f"{kind}s"]: kind for kind in KINDS}

    def _all(self, name: str) -> list[TopicPartition]:
        return [TopicPartition(self._broker.topics[name], number) for number in range(self.partitions)]

    def _spawn(self, job: Coroutine[Any, Any, None]) -> None:
        def finished(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                cause = str(error) if isinstance(error, GuardstreamError) else type(error).__name__
                self._failure = f"The link to Kafka has failed: {cause}"
                log.critical("%s", self._failure)

        task = asyncio.create_task(job)
        self._tasks.add(task)
        task.add_done_callback(finished)


async def _records(consumer: AIOKafkaConsumer) -> AsyncGenerator[Any]:
    while True:
        for records in (await consumer.getmany(timeout_ms=1000)).values():
            for record in records:
                yield record
