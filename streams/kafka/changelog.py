"""One partition's stored state, written in transactions that only its latest owner can commit."""

from aiokafka import AIOKafkaProducer, TopicPartition

from guardstream.agents.engine import Row
from guardstream.streams.kafka.broker import Broker, read_until
from guardstream.streams.kafka.sink import abandon, write

_FETCH_BYTES = 16 << 20


class Changelog:
    def __init__(self, broker: Broker, partition: int) -> None:
        self._broker = broker
        self._tp = TopicPartition(broker.topics["state"], partition)
        self._producer: AIOKafkaProducer | None = None

    async def take_over(self) -> dict[bytes, bytes]:
        """Fence the last owner, which aborts what it had open, and then read what it committed."""
        self._producer = await self._broker.producer(
            transactional_id=f"{self._tp.topic}-{self._tp.partition}"
        )
        rows: dict[bytes, bytes] = {}
        async with self._broker.reader(
            self._tp, isolation_level="read_committed", max_partition_fetch_bytes=_FETCH_BYTES
        ) as reader:
            async for records in read_until(reader, await reader.end_offsets([self._tp])):
                for record in records:
                    if record.value is None:
                        rows.pop(record.key, None)
                    else:
                        rows[record.key] = record.value
        return rows

    async def commit(self, rows: list[Row], offsets: dict[TopicPartition, int]) -> None:
        """Store the rows and the group's offsets together, or raise."""
        producer = self._producer
        assert producer is not None
        await producer.begin_transaction()
        await write(producer, {self._tp: rows})
        await producer.send_offsets_to_transaction(offsets, self._broker.topics.group)
        await producer.commit_transaction()

    async def close(self) -> None:
        await abandon(self._producer)
