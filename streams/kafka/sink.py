"""Writes records in batches and in order. What is put during one round trip goes out in the next."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

from aiokafka import AIOKafkaProducer, errors

from guardstream.schemas.errors import GuardstreamError
from guardstream.streams.environment.clock import now_ms
from guardstream.streams.environment.logs import log
from guardstream.streams.kafka.broker import Broker

BACKLOG_RECORDS = 3000
BACKLOG_BYTES = 1 << 20
_RETRY_SECONDS = 0.5
_NOT_RETRIABLE = (
    errors.TopicAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
    errors.MessageSizeTooLargeError,
    errors.RecordListTooLargeError,
)

Queues = dict[tuple[str, int], list[Any]]
Fill = Callable[[Callable[..., Any], int, list[Any]], None]
"""Appends records to a batch until it is full. Encoding them only now keeps fewer objects alive."""
OnWritten = Callable[[int, int, int, list[Any]], None]
"""Called with the partition, first offset, append time and records of each acknowledged batch."""


def fill_bytes(append: Callable[..., Any], time: int, records: list[tuple[bytes, bytes | None]]) -> None:
    for key, value in records:
        if append(timestamp=time, key=key, value=value) is None:
            return


class Sink:
    """A record is written at least once, and never before one that was put earlier in its partition."""

    def __init__(self, broker: Broker, fill: Fill, on_written: OnWritten | None = None) -> None:
        self.backlog = 0
        self._backlog_bytes = self._queued_bytes = 0
        self._broker = broker
        self._fill = fill
        self._on_written = on_written
        self._queues: Queues = {}
        self._later: list[tuple[str, int, list[Any]]] = []
        self._first: str | None = None
        self._earliest_time = 0
        self._wake = asyncio.Event()
        self._next_round: asyncio.Future[None] | None = None

    def put(self, topic: str, partition: int, records: list[Any], size: int = 0) -> None:
        """Queue records, keeping the list itself. Pass their total `size` in bytes if it may be large."""
        if queue := self._queues.get((topic, partition)):
            queue += records
        else:
            self._queues[topic, partition] = records
        self.backlog += len(records)
        self._backlog_bytes += size
        self._queued_bytes += size
        self._wake.set()

    def put_after_the_rest(self, topic: str, partition: int, records: list[Any]) -> None:
        """Queue records once all that has been put so far is acknowledged."""
        self._later.append((topic, partition, records))
        self._wake.set()

    def stamp_from(self, time: int) -> None:
        """No record gets an earlier timestamp from now on, even if this machine's clock is behind."""
        self._earliest_time = max(self._earliest_time, time)

    def write_first(self, topic: str) -> None:
        """Nothing else that has been put is written until this topic's records have been acknowledged."""
        self._first = topic

    async def flush(self) -> None:
        """Return once the broker has acknowledged everything put so far."""
        if self._later:
            await self._wait_for_round()
        if self.backlog:
            await self._wait_for_round()

    async def _wait_for_round(self) -> None:
        self._next_round = self._next_round or asyncio.get_running_loop().create_future()
        self._wake.set()
        await asyncio.shield(self._next_round)

    async def throttle(self) -> None:
        if self.backlog > BACKLOG_RECORDS or self._backlog_bytes > BACKLOG_BYTES:
            await self.flush()

    async def run(self) -> None:
        producer, replies = None, self._broker.topics["replies"]
        try:
            while await self._wake.wait():
                self._wake.clear()
                queues, self._queues = self._queues, {}
                later, self._later = self._later, []
                done, self._next_round = self._next_round, None
                count, size, self._queued_bytes = sum(map(len, queues.values())), self._queued_bytes, 0
                first = {place: queues.pop(place) for place in list(queues) if place[0] == self._first}
                self._first = None
                while first or queues:
                    try:
                        producer = producer or await self._broker.producer()
                        await write(producer, first, self._fill_stamped)
                        await write(producer, queues, self._fill_stamped, self._on_written, replies)
                    except _NOT_RETRIABLE as error:
                        raise GuardstreamError(f"Kafka refuses our records: {error}") from None
                    except errors.KafkaError as error:
                        log.warning("Writing to Kafka failed (%s); trying again.", type(error).__name__)
                        await abandon(producer)
                        producer = None
                        await asyncio.sleep(_RETRY_SECONDS)
                self.backlog -= count
                self._backlog_bytes -= size
                for waiting in later:
                    self.put(*waiting)
                if done is not None:
                    done.set_result(None)
        finally:
            await abandon(producer)

    def _fill_stamped(self, append: Callable[..., Any], time: int, records: list[Any]) -> None:
        self._fill(append, max(time, self._earliest_time), records)


async def write(
    producer: AIOKafkaProducer,
    queues: Queues,
    fill: Fill = fill_bytes,
    on_written: OnWritten | None = None,
    reply_topic: str | None = None,
) -> None:
    """Empty the queues. After a failure they hold what was not acknowledged.

    A gateway names its own partition of `reply_topic`. Records for one that does not exist are dropped.
    """
    while queues:
        sent, time = [], now_ms()
        for (topic, partition), records in list(queues.items()):
            batch = producer.create_batch()
            fill(batch.append, time, records)
            try:
                future = await producer.send_batch(batch, topic, partition=partition)
            except AssertionError:  # aiokafka's way to say that it knows no such partition
                if topic != reply_topic:
                    raise
                if not await _has_partition(producer, topic, partition):
                    del queues[topic, partition]
                continue
            future.add_done_callback(_mark_seen)
            sent.append((topic, partition, batch.record_count(), future))
        for topic, partition, count, future in sent:
            stored = await future  # unlike `producer.flush()`, this raises on a failed write
            records = queues.pop((topic, partition))
            if count < len(records):
                records, queues[topic, partition] = records[:count], records[count:]
            if on_written is not None and stored.offset >= 0:
                on_written(partition, stored.offset, stored.timestamp, records)


async def _has_partition(producer: AIOKafkaProducer, topic: str, partition: int) -> bool:
    """Asks the broker, since the partition may be newer than what the producer knows."""
    if not await producer.client.force_metadata_update():
        raise errors.KafkaConnectionError
    return partition in await producer.partitions_for(topic)


async def abandon(producer: AIOKafkaProducer | None) -> None:
    """Stop a producer, without waiting for a broker that may be gone."""
    if producer is not None:
        with contextlib.suppress(errors.KafkaError, TimeoutError):
            async with asyncio.timeout(2):
                await producer.stop()
        await producer.client.close()


def _mark_seen(future: asyncio.Future[Any]) -> None:
    """Only the first failure of a round is raised; asyncio would log each of the others."""
    if not future.cancelled():
        future.exception()
