"""Judges a cluster's journal again from its start, writing nothing."""

from collections.abc import AsyncIterator

from aiokafka import TopicPartition

from guardstream.agents.engine import Engine
from guardstream.agents.outbox import Item
from guardstream.streams.kafka import journal
from guardstream.streams.kafka.broker import Broker, read_until
from guardstream.streams.kafka.layout import ensure_topics
from guardstream.streams.runner import log, log_faults


async def rejudge(broker: Broker, key: bytes) -> AsyncIterator[list[Item]]:
    """The journal holds the policies, switches and ticks too, so these are the events that went out."""
    for number in range((await ensure_topics(broker, create=False)).partitions):
        tp, engine = TopicPartition(broker.topics["journal"], number), Engine(number, key)
        async with broker.reader(tp) as reader:
            if start := await reader.position(tp):
                log.warning("Partition %d starts at offset %d: what came before is unknown.", number, start)
            async for records in read_until(reader, await reader.end_offsets([tp])):
                engine.apply(journal.entries(records))
                log_faults(engine.out)
                yield engine.out.take()
