"""Faust's aiokafka driver, with the consumer settings that Faust does not expose.

This leans on the insides of Faust and of aiokafka, which is why both are pinned.
"""

import contextlib
from collections.abc import Callable
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.consumer import fetcher
from aiokafka.errors import IllegalStateError
from faust.transport.drivers import aiokafka as driver

from guardstream.streams.kafka.broker import Broker

FETCH_BYTES = 1 << 18
# While fetched records wait to be taken, aiokafka polls the idle partitions and nothing else, for this
# long. With Faust's 1.5 s a worker that has a backlog stands idle more than half of the time.
FETCH_WAIT_MS = 100


def _as_stored(key: bytes | None) -> bytes | None:
    return key


class _Records(fetcher.PartitionRecords):  # type: ignore[misc]
    """aiokafka copies each record into a dataclass, which costs more than reading the event in it.

    Our consumer, known by its key deserializer, gets the compiled records themselves.
    """

    def __iter__(self) -> Any:
        return self._records_iterator

    def _consumer_record(self, tp: TopicPartition, record: Any) -> Any:
        return record if self._key_deserializer is _as_stored else super()._consumer_record(tp, record)


fetcher.PartitionRecords = _Records


class _Thread(driver.AIOKafkaConsumerThread):
    logger = driver.logger

    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        session_ms = int(transport.session_seconds * 1000)
        return AIOKafkaConsumer(
            **{**transport.broker.options(), "request_timeout_ms": max(30_000, 2 * session_ms)},
            group_id=transport.broker.topics.group,
            # Without tables Faust would deal out round robin, and siblings would land on different workers.
            partition_assignment_strategy=[self.app.assignor],
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=min(1000, session_ms // 4),
            rebalance_timeout_ms=max(20_000, session_ms),
            key_deserializer=_as_stored,
            auto_offset_reset="earliest",
            enable_auto_commit=False,
            isolation_level="read_committed",
            fetch_max_wait_ms=FETCH_WAIT_MS,
            fetch_max_bytes=FETCH_BYTES,
        )

    def soon(self, action: Callable[[AIOKafkaConsumer], None]) -> None:
        def act() -> None:
            with contextlib.suppress(IllegalStateError, AssertionError):  # the partition is no longer ours
                action(self._ensure_consumer())

        self.thread_loop.call_soon_threadsafe(act)


class Consumer(driver.Consumer):
    """Steers the fetching thread without waiting for it."""

    logger = driver.logger

    def _new_consumer_thread(self) -> _Thread:
        self._fetching = _Thread(self, loop=self.loop, beacon=self.beacon)
        return self._fetching

    def move_to(self, tp: TopicPartition, offset: int) -> None:
        self._fetching.soon(lambda consumer: consumer.seek(tp, offset))

    def set_paused(self, tp: TopicPartition, paused: bool) -> None:
        self._fetching.soon(lambda consumer: consumer.pause(tp) if paused else consumer.resume(tp))


class Transport(driver.Transport):
    Consumer = Consumer

    def __init__(self, app: Any, broker: Broker, session_seconds: float) -> None:
        super().__init__(app.conf.broker, app)
        self.broker = broker
        self.session_seconds = session_seconds
