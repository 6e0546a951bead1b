"""Readers that are busy elsewhere while their topic is deleted, created again and filled."""

import asyncio
import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest
from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete

from guardstream.agents.engine.outbox import RECEIPT_KEY
from guardstream.client.transports.kafka import KafkaTransport
from guardstream.schemas.events import Step, session_key
from guardstream.schemas.journal import Receipt
from guardstream.schemas.verdicts import Verdict
from guardstream.streams.kafka.follower import tailing
from guardstream.streams.kafka.layout import TopicOptions, ensure_topics, topic_admin
from guardstream.streams.kafka.remote import Remote

from support.cluster import Cluster
from support.processes import eventually

SESSION = session_key("default", "s")
SECONDS = 60


@pytest.fixture
async def cluster(kafka, tmp_path):
    """With no worker: the tests write what one would."""
    cluster = Cluster(kafka, tmp_path, partitions=1)
    await ensure_topics(cluster.broker, TopicOptions(1))
    return cluster


def verdict(place, event):
    return SESSION, Verdict(f"0-{place}-0", event, "default", "s", None, None, "allow", (), "p")


async def write(cluster, name, *records):
    producer = await cluster.broker.producer()
    try:
        for key, item in records:
            await producer.send_and_wait(cluster.broker.topics[name], msgspec.json.encode(item), key, 0)
    finally:
        await producer.stop()


def replace_unseen(cluster, name, *records):
    """Blocks this event loop meanwhile, so that its readers never see the new topic while it is short."""

    async def replace():
        await cluster.admin("delete_topics", [cluster.broker.topics[name]])
        async with topic_admin(cluster.broker) as admin, asyncio.timeout(60):
            while name in await admin.partition_counts():
                await asyncio.sleep(0.05)
        await ensure_topics(cluster.broker, TopicOptions(1))
        await write(cluster, name, *records)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(asyncio.run, replace()).result()


@pytest.mark.parametrize("later", [0, 1], ids=["as long as the old", "longer"])
async def test_a_client_gets_a_verdict_from_before_its_old_offset(cluster, later):
    await write(cluster, "verdicts", verdict(1, "old"))
    transport = KafkaTransport(cluster.broker, SECONDS)
    await transport.start()
    try:
        await transport.current_view()
        names = ["first", "second"][: 1 + later]
        waiting = [transport.send(Step(id=name, session="s")) for name in names]
        await eventually(lambda: transport._keys)
        replace_unseen(cluster, "verdicts", *(verdict(place, name) for place, name in enumerate(names, 2)))
        assert [one.decision for one in await asyncio.gather(*waiting)] == ["allow"] * len(names)
    finally:
        await transport.close()


async def test_a_wait_for_approval_outlasts_the_topic(cluster):
    await write(cluster, "verdicts", verdict(1, "old"))
    transport = KafkaTransport(cluster.broker, SECONDS)
    async with (
        contextlib.aclosing(transport._follow("default", "s", "0-1-0")) as outs,
        asyncio.timeout(SECONDS),
    ):
        transport._connected = asyncio.Event()
        events = (out.event async for out in outs if out)
        assert await anext(events) == "old"
        replace_unseen(cluster, "verdicts", verdict(2, "new"))
        assert await anext(events) == "new"


async def test_a_gateway_reads_replaced_replies_and_verdicts_from_their_starts(cluster):
    await write(cluster, "replies", (b"other", {}))
    await write(cluster, "verdicts", verdict(1, "old"))
    async with Remote(cluster.broker) as gateway:
        with gateway.feed.subscribe(b"default") as live:
            await gateway.start_feed()
            replace_unseen(cluster, "replies", (RECEIPT_KEY, Receipt(0, 0, True, 1, [], [])))
            replace_unseen(cluster, "verdicts", verdict(2, "new"))
            assert {json.loads(one.value)["event"] for one in await live.take(SECONDS)} == {"new"}
            await eventually(lambda: gateway._receipts, SECONDS)


async def test_retention_does_not_make_a_reader_start_over(cluster):
    tp = TopicPartition(cluster.broker.topics["verdicts"], 0)
    for place in range(3):
        await write(cluster, "verdicts", verdict(place, "old"))
    async with cluster.broker.reader(tp) as reader, tailing(reader) as tail:
        await tail._rewind_replaced()
        await cluster.admin("delete_records", {tp: RecordsToDelete(1)})
        await tail._rewind_replaced()
        assert await reader.position(tp) == 3
