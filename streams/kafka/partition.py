"""A journal partition that this worker owns: restore, judge, emit, checkpoint."""

import asyncio
import random
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError

from guardstream.agents.engine.engine import Engine
from guardstream.agents.engine.idle_store import StoreFailed
from guardstream.agents.engine.outbox import CONTROL_KEY
from guardstream.schemas.errors import GuardstreamError, Unavailable
from guardstream.schemas.journal import Entry, Record, Signal, Tick
from guardstream.schemas.verdicts import Chunk, Kill, Rejected, Verdict
from guardstream.streams.effects.side_effects import SideEffects
from guardstream.streams.environment.clock import now_ms
from guardstream.streams.environment.logs import log
from guardstream.streams.idle.mover import Mover
from guardstream.streams.journal.encoding import encode_out
from guardstream.streams.kafka import journal
from guardstream.streams.kafka.broker import Broker
from guardstream.streams.kafka.changelog import Changelog
from guardstream.streams.kafka.forwarder import Fetcher, Forwarder
from guardstream.streams.kafka.relay import Relay
from guardstream.streams.kafka.shedding import Shedder
from guardstream.streams.kafka.sink import Sink
from guardstream.streams.policy.compiling import compiler_for

CHECKPOINT_SECONDS = 1.0
_WORTH_SKIPPING = 200  # Records. Fetching fewer again costs less than a seek, which discards a fetch.
_BEHIND_MS = 1000
_COMMIT_SECONDS = 60
# Long enough for a worker that was fenced because it froze to hear that the partition has moved.
_RETAKE_SECONDS = 3.0

_TOPIC_OF: dict[type, str] = {
    Verdict: "verdicts",
    Chunk: "chunks",
    Kill: "kills",
    Rejected: "rejected",
}


@dataclass
class WorkerResources:
    """What the partitions of one worker have in common."""

    broker: Broker
    key: bytes
    fetcher: Fetcher
    forwarder: Forwarder
    offsets: AIOKafkaConsumer
    journal: Sink
    outputs: Sink
    effects: SideEffects
    accept_loss: bool
    shedder: Shedder = field(default_factory=Shedder)
    folder: Path | None = None
    """The data folder, for the temporary files of idle sessions."""

    def append(self, key: bytes, record: Record) -> None:
        """Write a record to the journal partition of this key."""
        self.append_to(journal.key_hash(key) % len(self.forwarder.mergers), record, key)

    def append_to(self, partition: int, record: Record, key: bytes = CONTROL_KEY) -> None:
        self.journal.put(self.broker.topics["journal"], partition, [(key, record, None, None)])


class PartitionRunner:
    def __init__(self, number: int, shared: WorkerResources) -> None:
        self.number = number
        self.engine: Engine | None = None
        self.restored = asyncio.Event()
        self.is_stopping = False
        """Once this is set, records are left for the next owner."""
        self._shared = shared
        self._tp = TopicPartition(shared.broker.topics["journal"], number)
        self._topic_of = {kind: shared.broker.topics[name] for kind, name in _TOPIC_OF.items()}
        self._audit = shared.broker.topics["audit"]
        self._told_of_delay = 0
        self._changelog = Changelog(shared.broker, number)
        self._saved: dict[TopicPartition, int] = {}
        self._saving = asyncio.Lock()

    async def run(self) -> None:
        """Own the partition until cancelled. After a failed checkpoint, go back to the last good one."""
        while True:
            try:
                await self._restore()
                await self._checkpoint_and_move_out()
            except StoreFailed as error:
                self._give_up(error)
            except (KafkaError, Unavailable) as error:
                log.warning("Partition %d could not be restored (%s).", self.number, type(error).__name__)
            finally:
                self._drop_engine()
                self.restored.set()  # Release those who wait for the restore.
                await self._changelog.close()
            await asyncio.sleep(_RETAKE_SECONDS)
            self.restored.clear()

    def tick(self, resumed: bool = False, since: int | None = None) -> None:
        self._shared.append_to(self.number, Tick(resumed, since))

    async def judge_fetched(self, records: list[Any]) -> None:
        await self.restored.wait()
        if (engine := self.engine) is None:
            return
        if records[0].offset > engine.position:
            await self._check_nothing_lost(engine)
            self._shared.fetcher.seek(self._tp, engine.position)
        elif records[-1].offset >= engine.position:
            self._apply(engine, journal.entries(records[engine.position - records[0].offset :]))
            await asyncio.sleep(0)  # Let the output be sent before the next fetch is judged.

    def judge_written(self, first: int, time: int, records: list[journal.Outgoing]) -> None:
        """Judge what this worker has just appended, if it comes next, without waiting to fetch it back."""
        if (engine := self.engine) is not None and first <= engine.position:
            placed = enumerate(records, first)
            self._apply(
                engine, ((at, time, record, stamp, ticket) for at, (_, record, stamp, ticket) in placed)
            )
            if len(records) >= _WORTH_SKIPPING:
                self._shared.fetcher.seek(self._tp, engine.position)

    async def checkpoint(self) -> None:
        async with self._saving:
            if (engine := self.engine) is None:
                return
            offsets = self._shared.forwarder.offsets(self.number)
            offsets[self._tp] = engine.position
            if offsets == self._saved and not engine.has_moved_out:
                return
            rows = engine.checkpoint()
            try:
                # Offsets and state must never get ahead of the records that they account for.
                await self._shared.journal.flush()
                await self._shared.outputs.flush()
                async with asyncio.timeout(_COMMIT_SECONDS):
                    await self._changelog.commit(rows, offsets)
                self._saved = offsets
            except BaseException as error:
                self._drop_engine()  # Its changed rows were not stored, so it must be restored.
                # aiokafka raises AssertionError if the transaction was fenced while it waited.
                if not isinstance(error, KafkaError | TimeoutError | AssertionError):
                    raise
                log.warning("Partition %d lost its checkpoint (%s).", self.number, type(error).__name__)

    async def _checkpoint_and_move_out(self) -> None:
        """Until the engine is lost. Sessions move out in a task of their own, so that neither job delays the other."""
        moving = asyncio.create_task(self._move_out())
        try:
            while self.engine is not None:
                await asyncio.sleep(CHECKPOINT_SECONDS * random.uniform(0.8, 1.2))
                await self.checkpoint()
                if moving.done():
                    moving.result()
        finally:
            moving.cancel()

    async def _move_out(self) -> None:
        mover = self.engine and Mover(self.engine)
        try:
            while mover and self.engine is not None:
                await asyncio.sleep(mover.step(partitions=len(self._shared.forwarder.owned)))
        except StoreFailed as error:
            self._give_up(error)

    def _give_up(self, error: StoreFailed) -> None:
        log.error("Partition %d answers nothing until it is restored. %s", self.number, error)
        self._drop_engine()

    def _drop_engine(self) -> None:
        engine, self.engine = self.engine, None
        if engine is not None:
            engine.close()

    def _apply(self, engine: Engine, entries: Iterable[Entry]) -> None:
        """Never awaits, so a checkpoint cannot see half of a batch."""
        if self.is_stopping:
            return
        shared = self._shared
        try:
            engine.apply(shared.shedder.metered(self._relay.taking_requests(entries)))
        except StoreFailed as error:
            self._give_up(error)
            return
        batch = engine.out.drain()
        by_kind: dict[type, list[tuple[bytes, bytes]]] = defaultdict(list)
        for key, item in batch.items:
            by_kind[type(item)].append((key, encode_out(item)))
        self._relay.send(batch, by_kind)
        for kind, topic in self._topic_of.items():
            if records := by_kind[kind]:
                shared.outputs.put(topic, self.number, records, sum([len(raw) for _, raw in records]))
        if batch.audit:
            shared.outputs.put(self._audit, self.number, batch.audit)
        if batch.allowed_write:
            shared.outputs.write_first(self._audit)
        for record in batch.records:
            if isinstance(record, Signal):
                shared.append(record.tenant.encode(), record)
            elif record.kill is not None:
                switch = record.key.encode("latin-1"), encode_out(record.kill)
                shared.outputs.put(shared.broker.topics["switches"], 0, [switch])
        shared.effects.perform(engine, batch)
        self._note_delay(engine)

    def _note_delay(self, engine: Engine) -> None:
        """When this worker lags, say so in the journal, so that the wait does not count against runs' deadlines."""
        now = now_ms()
        delay_ms = max(0, now - engine.partition.clock)
        engine.out.metrics.last_delay_ms = delay_ms
        if delay_ms > _BEHIND_MS and now - self._told_of_delay > _BEHIND_MS:
            self._told_of_delay = now
            # Without a backlog, the delay is only a difference between our clock and the broker's.
            if (self._shared.fetcher.highwater(self._tp) or 0) > engine.position + 1:
                self.tick(resumed=True, since=engine.partition.clock or None)

    async def _restore(self) -> None:
        shared = self._shared
        engine = Engine(self.number, compiler_for(shared.key), await self._changelog.take_over(shared.folder))
        await self._check_nothing_lost(engine)
        async with shared.broker.reader(group_id=shared.broker.topics.group) as group:
            for tp in shared.forwarder.sources(self.number):
                if (committed := await group.committed(tp)) is not None:
                    shared.forwarder.expect(tp, committed)
        self.engine, self._saved = engine, {}
        self._relay = Relay(engine, shared.outputs, shared.broker.topics["replies"], shared.append_to)
        shared.shedder.note_tenants(engine.partition.sessions.usage)
        self.restored.set()
        self.tick(resumed=True, since=engine.partition.clock or None)
        shared.effects.perform(engine, engine.out.drain())
        log.info(
            "Partition %d: %d sessions, from offset %d.",
            self.number,
            engine.partition.sessions.count,
            engine.position,
        )

    async def _check_nothing_lost(self, engine: Engine) -> None:
        position, offsets = engine.position, self._shared.offsets
        start = (await offsets.beginning_offsets([self._tp]))[self._tp]
        end = (await offsets.end_offsets([self._tp]))[self._tp]
        if start <= position <= end:
            return
        problem = (
            f"{self._tp.topic} partition {self.number} holds offsets {start} to {end}, but judging had "
            f"reached {position}: retention, or deleting the topic, removed records not yet accounted for."
        )
        if not self._shared.accept_loss:
            raise GuardstreamError(f"{problem} To go on without them, start a worker with --accept-loss.")
        log.critical("%s Going on without them.", problem)
        engine.position = start
