"""Gives each gateway process a partition of the replies topic, so that it does not read the others' replies.

A gateway sends each ticket as `PARTITION.TICKET`, and the worker replies on that partition. Nobody hands the
partitions out: a gateway picks a quiet one, and moves if it finds itself reading much that is not its own.
Sharing one costs time, but loses nothing. Partition 0 is for the receipts of switches, which every gateway reads.
"""

import asyncio
import contextlib
import random
from collections.abc import AsyncIterator, Awaitable, Callable

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError, TopicAuthorizationFailedError

from guardstream.agents.engine.outbox import RECEIPT_KEY
from guardstream.schemas.errors import Unavailable
from guardstream.streams.environment.clock import now_ms
from guardstream.streams.environment.logs import log
from guardstream.streams.kafka.broker import Broker
from guardstream.streams.kafka.follower import Tail, tailing

RECEIPTS_PARTITION = 0
CROWDED_RATE = 50
"""Others' replies a second, above which a gateway looks for a quieter partition."""
LOOK_SECONDS = 2.0

_RECENT_SECONDS = 5


def reply_partition(key: bytes, journal_partition: int) -> int:
    """Where a reply with this key goes. Gateways of release 0.1.0 name no partition, and read the journal's."""
    if key == RECEIPT_KEY:
        return RECEIPTS_PARTITION
    number, dot, _ = key.partition(b".")
    return int(number) if dot and number.isdigit() and len(number) < 9 else journal_partition


class ReplyReader:
    """Reads the replies to one process, and the receipts."""

    def __init__(
        self,
        broker: Broker,
        name: str,
        take: Callable[[list[bytes]], None],
        on_move: Callable[[], Awaitable[None]],
    ) -> None:
        """`on_move` is called when `partition` has changed. It returns once nothing more is due on the old one."""
        self.partition = RECEIPTS_PARTITION
        self.foreign = 0
        """How many records it has read that were for others."""
        self._broker = broker
        self._topic = broker.topics["replies"]
        self._name = name
        self._take = take
        self._on_move = on_move
        self._has_warned = False

    def addressed(self, ticket: str) -> str:
        return f"{self.partition}.{ticket}"

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """From now on no reply to an `addressed` ticket is missed. The caller keeps `run` going."""
        async with self._broker.reader() as self._offsets:
            if self._topic not in await self._offsets.topics():  # or it would time out
                raise self._broker.unreachable(TopicAuthorizationFailedError(self._topic))
            await self._enter(_quietest(await self._recent_counts()))
            try:
                yield
            finally:
                await self._stack.aclose()

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                reading = tasks.create_task(self._read(self._tail, self.partition))
                while True:
                    old_reading, old_stack = reading, self._stack
                    await self._move_when_crowded()
                    async with old_stack:
                        old_stack.callback(old_reading.cancel)
                        reading = tasks.create_task(self._read(self._tail, self.partition))
                        await self._on_move()
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def _enter(self, number: int) -> None:
        partitions = {TopicPartition(self._topic, one) for one in (number, RECEIPTS_PARTITION)}
        async with contextlib.AsyncExitStack() as stack:
            consumer = await stack.enter_async_context(self._broker.reader(*partitions))
            self._tail = await stack.enter_async_context(tailing(consumer))
            self.partition, self._stack = number, stack.pop_all()

    async def _read(self, tail: Tail, partition: int) -> None:
        wanted = f"{partition}.{self._name}".encode(), RECEIPT_KEY
        while True:
            for records in (await tail.read()).values():
                ours = [record.value or b"" for record in records if record.key in wanted]
                self.foreign += len(records) - len(ours)
                self._take(ours)

    async def _move_when_crowded(self) -> None:
        while True:
            # At random times, so that two gateways on one partition seldom leave it together.
            before, seconds = self.foreign, LOOK_SECONDS * random.uniform(0.5, 1.5)
            await asyncio.sleep(seconds)
            with contextlib.suppress(KafkaError, Unavailable):
                if (number := await self._better_partition((self.foreign - before) / seconds)) is not None:
                    return await self._enter(number)

    async def _better_partition(self, foreign_rate: float) -> int | None:
        existing = self._offsets.partitions_for_topic(self._topic)
        if existing and self.partition not in existing:  # The topic was made anew, with fewer partitions.
            return _quietest(await self._recent_counts())
        if foreign_rate <= CROWDED_RATE:
            return None
        counts = await self._recent_counts()
        # Ours counts as empty if this machine's clock is far ahead, and then so do all the others.
        if counts.pop(self.partition, 1) and counts:
            best = _quietest(counts)
            if counts[best] / _RECENT_SECONDS < foreign_rate / 2:
                return best
        if not self._has_warned:
            self._has_warned = True
            log.warning(
                "This gateway reads others' replies, since no partition of %s is free. Add partitions to it.",
                self._topic,
            )
        return None

    async def _recent_counts(self) -> dict[int, int]:
        """How many records each partition that a gateway may pick has got in the last few seconds."""
        offsets = self._offsets
        await offsets.end_offsets([TopicPartition(self._topic, 0)])  # This waits until the topic is known.
        numbers = set(offsets.partitions_for_topic(self._topic) or ()) - {RECEIPTS_PARTITION}
        partitions = [TopicPartition(self._topic, number) for number in numbers or {RECEIPTS_PARTITION}]
        since = now_ms() - _RECENT_SECONDS * 1000
        firsts = await offsets.offsets_for_times(dict.fromkeys(partitions, since))
        ends = await offsets.end_offsets(partitions)
        return {tp.partition: ends[tp] - first.offset if first else 0 for tp, first in firsts.items()}


def _quietest(counts: dict[int, int]) -> int:
    least = min(counts.values())
    return random.choice([number for number, count in counts.items() if count == least])
