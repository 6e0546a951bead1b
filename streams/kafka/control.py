"""Follows the switches and policies topics, and copies what they say into the journal.

Every process that writes the journal copies to every partition, before it writes anything else there.
So no event is judged without the policy or the switches that its writer knew of, whoever owns the
partition and whenever that worker starts. The engine applies each change once, by its stamp.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import msgspec
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError

from guardstream.agents.switches import Switches
from guardstream.schemas.errors import GuardstreamError
from guardstream.schemas.journal import PolicyChange, Record, Stamp, SwitchChange, Tick
from guardstream.schemas.verdicts import Kill
from guardstream.streams import keys
from guardstream.streams.kafka import journal
from guardstream.streams.kafka.broker import Broker, read_until
from guardstream.streams.kafka.sink import Queues, Sink, abandon, write
from guardstream.streams.runner import log

CLUSTER_FORMAT = 1
_CLUSTER_KEY = b"cluster"
_WRITE_SECONDS = 15


class _Cluster(msgspec.Struct):
    """The first record of the policies topic: what all processes must agree on."""

    format: int
    key_id: str
    partitions: int


class Control:
    def __init__(self, broker: Broker, partitions: int, consumer: AIOKafkaConsumer) -> None:
        self.switches = Switches()
        self.policy_versions: list[str] = []
        self._broker = broker
        self._partitions = partitions
        self._consumer = consumer
        self._cluster: _Cluster | None = None
        self._journal: Sink | None = None
        self._policy: tuple[Record, Stamp] | None = None
        self._switch_log: list[tuple[Record, Stamp]] = []

    async def join(self, key: bytes, sink: Sink) -> None:
        """Check that this process belongs to the cluster, and begin to copy."""
        if self._cluster is None:
            ours = _Cluster(CLUSTER_FORMAT, keys.key_id(key), self._partitions)
            await self._write("policies", [(_CLUSTER_KEY, journal.encode(ours))])
        cluster, where = self._cluster, f"the cluster under the prefix {self._broker.topics.prefix!r}"
        if cluster is None or cluster.format != CLUSTER_FORMAT:
            raise GuardstreamError(f"This release cannot read the records of {where}.")
        keys.require_key(key, cluster.key_id, where)
        if cluster.partitions != self._partitions:
            raise GuardstreamError(
                f"The journal had {cluster.partitions} partitions and now has {self._partitions}, "
                "which parts sessions from their state. To change their number, move to a new --prefix."
            )
        self._journal = sink
        self._copy(Tick(resumed=True), None)
        for record, stamp in filter(None, (self._policy, *self._switch_log)):
            self._copy(record, stamp)
        self._switch_log.clear()

    async def run(self) -> None:
        while True:
            try:
                fetched = await self._consumer.getmany(timeout_ms=1000)
            except KafkaError as error:
                log.warning("Reading the switches failed (%s); trying again.", type(error).__name__)
                await asyncio.sleep(1)
            else:
                self._take([record for records in fetched.values() for record in records])

    async def catch_up(self) -> None:
        """Read all that has been written so far. Safe beside `run`: each record goes to one of the two."""
        try:
            async with asyncio.timeout(_WRITE_SECONDS), self._broker.reader() as other:
                ends = await other.end_offsets(list(self._consumer.assignment()))
                async for records in read_until(self._consumer, ends):
                    self._take(records)
        except (KafkaError, TimeoutError) as error:
            raise self._broker.unreachable(error) from None

    async def change_switches(self, changes: list[SwitchChange]) -> int:
        """Returns the offset of the last change."""
        records = [(_raw_key(c.key), journal.encode(c.kill) if c.kill else None) for c in changes]
        return await self._write("switches", records)

    async def publish(self, change: PolicyChange) -> None:
        await self._write("policies", [(change.version.encode(), journal.encode(change))])

    async def _write(self, name: str, records: list[tuple[bytes, bytes | None]]) -> int:
        queues: Queues = {(self._broker.topics[name], 0): records}
        offsets, producer = [], None
        try:
            async with asyncio.timeout(_WRITE_SECONDS):
                producer = await self._broker.producer()
                await write(
                    producer,
                    queues,
                    on_written=lambda _, first, __, batch: offsets.append(first + len(batch) - 1),
                )
                async for fetched in read_until(
                    self._consumer, {TopicPartition(self._broker.topics[name], 0): offsets[-1] + 1}
                ):
                    self._take(fetched)
        except (KafkaError, TimeoutError) as error:
            raise self._broker.unreachable(error) from None
        finally:
            await abandon(producer)
        return int(offsets[-1])

    def _take(self, records: list[Any]) -> None:
        for record in records:
            try:
                if record.topic == self._broker.topics["switches"]:
                    self._take_switch(record)
                else:
                    self._take_policy(record)
            except ValueError as error:
                log.error(
                    "%s offset %d cannot be read, and has no effect: %s", record.topic, record.offset, error
                )

    def _take_switch(self, record: Any) -> None:
        kill = None if record.value is None else msgspec.json.decode(record.value, type=Kill)
        change = SwitchChange((record.key or b"").decode("latin-1"), kill)
        self.switches.change(change)
        stamp = journal.source_number("switches"), record.offset, record.timestamp
        if self._journal is None:
            self._switch_log.append((change, stamp))
        self._copy(change, stamp)

    def _take_policy(self, record: Any) -> None:
        if record.key == _CLUSTER_KEY:
            self._cluster = self._cluster or msgspec.json.decode(record.value or b"", type=_Cluster)
            return
        change = msgspec.json.decode(record.value or b"", type=PolicyChange)
        self.policy_versions.append(change.version)
        self._policy = change, (journal.source_number("policies"), record.offset, record.timestamp)
        self._copy(*self._policy)

    def _copy(self, record: Record, stamp: Stamp | None) -> None:
        if self._journal is not None:
            copy = journal.CONTROL_KEY, record, stamp, None
            for partition in range(self._partitions):
                self._journal.put(self._broker.topics["journal"], partition, [copy])


@asynccontextmanager
async def following(broker: Broker, partitions: int) -> AsyncIterator[Control]:
    """A `Control` that has read both topics to their ends. The caller keeps `run` going."""
    followed = [TopicPartition(broker.topics[name], 0) for name in ("switches", "policies")]
    async with broker.reader(*followed) as consumer:
        control = Control(broker, partitions, consumer)
        await control.catch_up()
        yield control


def _raw_key(key: str) -> bytes:
    """Others may use any bytes as a key. Latin-1 carries them through JSON and back."""
    return key.encode("latin-1")
