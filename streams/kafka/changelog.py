"""One partition's stored state, written in transactions that only its latest owner can commit."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from aiokafka import AIOKafkaProducer, TopicPartition

from guardstream.agents.engine.checkpoints import PART
from guardstream.agents.engine.partition import StoredRow
from guardstream.agents.engine.snapshot import Snapshot
from guardstream.schemas.errors import GuardstreamError
from guardstream.streams.idle.sqlite_store import SqliteStore
from guardstream.streams.journal.encoding import RECORD_BYTES_MAX
from guardstream.streams.kafka.broker import Broker, read_until
from guardstream.streams.kafka.framing import Damaged
from guardstream.streams.kafka.sink import abandon, write

_FETCH_BYTES = 2 << 20  # All of a worker's partitions may be restored at once, and each holds a fetch.


class Changelog:
    def __init__(self, broker: Broker, partition: int) -> None:
        self._broker = broker
        self._tp = TopicPartition(broker.topics["state"], partition)
        self._producer: AIOKafkaProducer | None = None
        self._parts = Parts()

    async def take_over(self, folder: Path | None = None) -> Snapshot:
        """Fence the last owner, which aborts what it had open, and then read what it committed.

        Idle sessions go to a temporary file, in `folder` if that can be written.
        """
        self._producer = await self._broker.producer(
            transactional_id=f"{self._tp.topic}-{self._tp.partition}"
        )
        snapshot = Snapshot(lambda: SqliteStore(folder))
        async with self._broker.reader(
            self._tp, isolation_level="read_committed", max_partition_fetch_bytes=_FETCH_BYTES
        ) as reader:
            async for records in read_until(reader, await reader.end_offsets([self._tp])):
                for record in records:
                    if type(record) is Damaged:
                        place = f"{record.topic} partition {record.partition} offset {record.offset}"
                        raise GuardstreamError(f"{place}: {record.fault} Sessions' state cannot be restored.")
                snapshot.add((record.key, record.value) for record in records)
        self._parts.join(snapshot.rows)
        return snapshot

    async def commit(self, rows: list[StoredRow], offsets: dict[TopicPartition, int]) -> None:
        """Store the rows and the group's offsets together, or raise."""
        producer = self._producer
        assert producer is not None
        await producer.begin_transaction()
        await write(producer, {self._tp: list(self._parts.split(rows))})
        await producer.send_offsets_to_transaction(offsets, self._broker.topics.group)
        await producer.commit_transaction()

    async def close(self) -> None:
        await abandon(self._producer)


class Parts:
    """Stores a row that is too large for one record as several.

    Such a row holds several large policies, or a session from before sessions had a budget of bytes.
    Its first part has the row's own key. The others have `PART`, their number and that key.
    """

    def __init__(self) -> None:
        self._extra: dict[bytes, int] = {}
        """How many further parts each such row has in the changelog."""

    def split(self, rows: Iterable[StoredRow]) -> Iterator[StoredRow]:
        for key, value in rows:
            before, extra = self._extra.pop(key, 0), 0
            yield key, value and value[:RECORD_BYTES_MAX]
            for start in range(RECORD_BYTES_MAX, len(value or b""), RECORD_BYTES_MAX):
                extra = self._extra[key] = extra + 1
                yield _part_key(key, extra), value and value[start : start + RECORD_BYTES_MAX]
            for number in range(extra + 1, before + 1):
                yield _part_key(key, number), None

    def join(self, rows: dict[bytes, bytes]) -> dict[bytes, bytes]:
        self._extra = {}
        for part in sorted(key for key in rows if key.startswith(PART)):
            key = part[len(PART) + 2 :]
            rows[key] += rows.pop(part)
            self._extra[key] = self._extra.get(key, 0) + 1
        return rows


def _part_key(key: bytes, number: int) -> bytes:
    return PART + number.to_bytes(2) + key
