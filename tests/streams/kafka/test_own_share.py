"""A gateway reads what it asked for, and not what the rest of the cluster does."""

import asyncio
import json
import math
import sys
from collections import Counter
from contextlib import AsyncExitStack, aclosing, asynccontextmanager

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import NewPartitions, RecordsToDelete

from guardstream.schemas.errors import Unavailable
from guardstream.schemas.journal import Erase, Tick
from guardstream.schemas.verdicts import Verdict, out_order
from guardstream.streams.feed.cursor import Cursor
from guardstream.streams.history import following
from guardstream.streams.history.following import follow
from guardstream.streams.kafka import (
    aiokafka_patches,
    journal,
    reply_partitions,
    search,
    stored_outputs,
    watching,
)
from guardstream.streams.kafka.broker import Broker
from guardstream.streams.kafka.remote import Remote

from support.cluster import Cluster, until
from support.processes import KEY, PATIENCE_SECONDS, eventually

ROOMY = {"limits": {"steps": 10**6}}
# A session's spans are then stored in the journal after a few hundred records, and not a hundred thousand.
SHORT_SPANS = (
    sys.executable,
    "-P",
    "-c",
    """
from guardstream.service.cli.main import main
from guardstream.streams.kafka import output_spans

output_spans.WINDOW_RECORDS, output_spans.SPANS_KEPT = 64, 2
main()
""",
)


@pytest.fixture(scope="module")
def cluster(kafka, tmp_path_factory):
    with Cluster(kafka, tmp_path_factory.mktemp("share"), ROOMY, partitions=1) as running:
        running.start_worker(program=SHORT_SPANS).wait_for("sessions, from offset")
        yield running


@pytest.fixture
async def gateway(cluster):
    async with Remote(cluster.broker, KEY.encode()) as running:
        yield running


@pytest.fixture
def fetched(monkeypatch):
    """How many records this process has parsed, by topic and partition."""
    counts, read_batches = Counter(), aiokafka_patches.read_batches

    def counting(tp, *arguments):
        for batch in read_batches(tp, *arguments):
            counts[tp.topic.partition(".")[2]] += len(batch.records)
            yield batch

    monkeypatch.setattr(aiokafka_patches, "read_batches", counting)
    return counts


def step(session):
    return {"type": "step", "session": session}


async def turn(gateway, session):
    """Returns the ids of a chunk and its verdict."""
    answer = await gateway.submit([{"type": "output", "session": session, "text": "Hello."}])
    return sorted((out.id for out in (*answer.chunks, *answer.verdicts)), key=out_order)


async def others(gateway, count):
    for start in range(0, count, 50):
        await gateway.submit([step(f"other-{number}") for number in range(start, start + 50)])


@asynccontextmanager
async def reading(gateway, session, cursor=None):
    """The ids that a reader of the session has got so far."""
    ids = []

    async def read():
        async for out in outs:
            ids.extend([out.id] if out else [])

    async with aclosing(follow(gateway, "default", session, cursor)) as outs:
        assert await anext(outs) is None
        task = asyncio.create_task(read())
        try:
            yield ids
        finally:
            task.cancel()
            await asyncio.wait([task])


@pytest.fixture
def losing_copies(gateway, monkeypatch):
    """The gateway gets no copy of what happens inside this context, and then leaves its channels."""
    monkeypatch.setattr(watching, "RENEW_SECONDS", 3600)

    @asynccontextmanager
    async def losing():
        with monkeypatch.context() as patch:
            patch.setattr(gateway._watcher, "take", lambda copy: None)
            yield
        await gateway._on_move()

    return losing


async def read_up_to_a_verdict(outs):
    found = []
    async with asyncio.timeout(PATIENCE_SECONDS):
        while not (found and type(found[-1]) is Verdict):
            found += filter(None, [await anext(outs)])
    return found


async def checkpoint_after(cluster, out_id):
    tp = TopicPartition(cluster.broker.topics["journal"], 0)
    async with cluster.broker.reader(group_id=cluster.broker.topics.group) as group:

        async def is_stored():
            return (await group.committed(tp) or 0) > out_order(out_id)[0]

        await until(is_stored, True)


async def until_read(ids, sent):
    await eventually(lambda: sent[-1] in ids)
    assert ids == sent


async def test_it_reads_neither_the_replies_nor_the_outputs_of_others(cluster, gateway, fetched, monkeypatch):
    monkeypatch.setattr(reply_partitions, "_RECENT_SECONDS", 3600)
    await gateway.submit([step("mine")] * 50)  # so that its partition is not the quietest
    async with reading(gateway, "watched") as ids, Remote(cluster.broker, KEY.encode()) as other:
        await others(other, 500)
        await until_read(ids, await turn(other, "watched"))
    assert gateway._reply_reader.foreign == other._reply_reader.foreign == 0
    assert fetched["verdicts"] == fetched["chunks"] == fetched["audit"] == 0 < fetched["replies"]


async def test_it_leaves_a_crowded_partition_for_a_new_one_and_loses_nothing(cluster, monkeypatch):
    monkeypatch.setattr(reply_partitions, "LOOK_SECONDS", 0.1)
    monkeypatch.setattr(reply_partitions, "CROWDED_RATE", math.inf)
    monkeypatch.setattr(reply_partitions, "_quietest", lambda counts: 1)
    async with (
        Remote(cluster.broker, KEY.encode()) as one,
        Remote(cluster.broker, KEY.encode()) as other,
        reading(one, "moving") as ids,
        asyncio.timeout(PATIENCE_SECONDS),
    ):
        replies, sent = cluster.broker.topics["replies"], []
        await cluster.admin("create_partitions", {replies: NewPartitions(4)})
        await cluster.wait_for_partitions({replies: 4})
        await one._reply_reader._offsets._client.force_metadata_update()
        other._reply_reader._better_partition = lambda _: asyncio.sleep(0)  # so it stays
        monkeypatch.setattr(reply_partitions, "_quietest", max)
        monkeypatch.setattr(reply_partitions, "CROWDED_RATE", 0)
        # Its verdict comes after the move, on the partition that it named.
        waiting = asyncio.create_task(one.submit([{**step("waiting"), "after": "later"}]))
        while one._reply_reader.partition != 3:
            sent += await turn(other, "moving")
        await one.submit([{**step("waiting"), "id": "later"}])
        assert len((await waiting).verdicts) == 1
        await until_read(ids, sent + await turn(other, "moving"))


async def test_a_ticket_of_the_release_is_answered_and_one_for_a_missing_partition_stalls_nothing(cluster):
    tp = TopicPartition(cluster.broker.topics["replies"], 0)
    async with (
        cluster.client() as client,
        cluster.broker.reader(tp) as reader,
        asyncio.timeout(PATIENCE_SECONDS),
    ):
        for ticket in (b"99.gone:1", b"123456789012:1"):
            headers = [(journal.TICKET_HEADER, ticket)]
            await client.publish(journal.encode(Tick()), "journal", "control", headers=headers)
        while (await reader.getone()).key != b"123456789012":
            pass


@pytest.mark.parametrize("count", [1, 2], ids=["the next copy shows it", "a renewal shows it"])
async def test_a_reader_goes_on_after_a_lost_copy(gateway, count):
    take, lost = gateway._watcher.take, []
    gateway._watcher.take = lambda copy: lost.append(copy) if len(lost) < count else take(copy)
    async with reading(gateway, f"lossy-{count}") as ids:
        await until_read(ids, await turn(gateway, f"lossy-{count}"))
    assert len(lost) == count


async def test_a_lost_refusal_is_read_though_it_made_no_session(gateway, losing_copies):
    async with reading(gateway, "refused") as ids:
        async with losing_copies():
            (refusal,) = (await gateway.submit([{**step("refused"), "agent": 5}])).verdicts
        await until_read(ids, [refusal.id, *await turn(gateway, "refused")])


@pytest.mark.parametrize("final", [False, True], ids=["while it streams", "after its end"])
async def test_a_lost_answer_of_an_erased_session_ends_without_its_text(gateway, losing_copies, final):
    session = f"erased-{final}"
    chunk = {"type": "output", "session": session, "stream": "a", "seq": 0, "final": final}
    async with aclosing(follow(gateway, "default", session)) as outs:
        assert await anext(outs) is None
        async with losing_copies():
            assert (await gateway.submit([{**chunk, "text": "Some private words. " * 9}])).chunks[0].text
            await gateway.ask(Erase("default", session, "me"), int)
        *chunks, verdict = await read_up_to_a_verdict(outs)
    assert {one.text for one in chunks} == {""}
    assert (chunks[-1].final, chunks[-1].reason, verdict.stream) == (True, "output.abandoned", "a")


async def test_a_lost_verdict_of_an_erased_session_does_not_pass_without_its_masked_text(
    gateway, losing_copies
):
    event = {"type": "output", "session": "masked", "text": "Write to odile@harbor.example."}
    async with aclosing(follow(gateway, "default", "masked")) as outs:
        assert await anext(outs) is None
        async with losing_copies():
            (given,) = (await gateway.submit([event])).verdicts
            await gateway.ask(Erase("default", "masked", "me"), int)
        *_, read = await read_up_to_a_verdict(outs)
    assert given.passes and given.text
    assert (read.id, read.decision, read.text) == (given.id, "deny", None)


async def test_readers_share_one_read_of_a_gap_and_get_heartbeats_meanwhile(
    gateway, losing_copies, monkeypatch
):
    opened, may_open, reader = [], asyncio.Event(), Broker.reader

    @asynccontextmanager
    async def held_reader(*arguments, **options):
        opened.append(arguments)
        await may_open.wait()
        async with reader(*arguments, **options) as consumer:
            yield consumer

    monkeypatch.setattr(watching, "_KEYS_AT_ONCE", 7)
    async with AsyncExitStack() as stack, aclosing(follow(gateway, "default", "many-0")) as outs:
        sessions = [f"many-{number}" for number in range(20)]
        read = {one: await stack.enter_async_context(reading(gateway, one)) for one in sessions}
        assert await anext(outs) is None
        monkeypatch.setattr(Broker, "reader", held_reader)
        async with losing_copies():
            sent = {one: await turn(gateway, one) for one in sessions}
        await eventually(lambda: opened)
        for one in sessions:
            sent[one] += await turn(gateway, one)
        monkeypatch.setattr(following, "_SILENCE_SECONDS", 0.01)
        assert await asyncio.wait_for(anext(outs), PATIENCE_SECONDS) is None
        may_open.set()
        for one in sessions:
            await until_read(read[one], sent[one])
    assert len(opened) < len(sessions) / 2


async def test_readers_are_disconnected_if_too_much_waits_behind_a_gap(gateway, monkeypatch):
    monkeypatch.setattr(watching, "BACKLOG_BYTES_MAX", 0)
    monkeypatch.setattr(gateway._search, "_limit", search.ConcurrencyLimit(0, 0))  # The gap is never read.
    async with aclosing(follow(gateway, "default", "flooded")) as outs:
        assert await anext(outs) is None
        await gateway._on_move()
        await turn(gateway, "flooded")
        await turn(gateway, "flooded")
        with pytest.raises(Unavailable, match="too far behind"):
            await read_up_to_a_verdict(outs)


async def test_outputs_are_found_where_a_broker_stamped_them_earlier(gateway, monkeypatch):
    def later_spans(flat):
        """With one broker, its clock cannot be put behind the journal's, so the journal's is put ahead."""
        return [span._replace(time=span.time + 3_600_000) for span in spans_in(flat)]

    session, sent, spans_in = "stamped", [], stored_outputs.spans_in
    for _ in range(2):
        await others(gateway, 100)
        sent += await turn(gateway, session)
    monkeypatch.setattr(stored_outputs, "spans_in", later_spans)
    monkeypatch.setattr(search, "_SMALL_FETCH_BYTES", 1)
    assert [
        json.loads(one.value)["id"] async for one in gateway.history("default", session, Cursor())
    ] == sent


async def test_without_the_history_it_reads_no_audit_and_says_why(gateway, fetched):
    gateway.read_model.is_kept = False
    await gateway.submit([step("audited")])
    with pytest.raises(Unavailable, match="--no-history"):
        await gateway.read_model.catch_up()
    assert not fetched["audit"]


async def test_streams_outlast_a_crash_and_open_without_a_scan(cluster, gateway, fetched, monkeypatch):
    monkeypatch.setattr(search, "_SMALL_FETCH_BYTES", 1)  # The broker then sends one batch.
    sent = []
    async with reading(gateway, "long") as ids:
        for number in range(8):
            sent += await turn(gateway, "long")
            await others(gateway, 1000)
            if number == 3:
                await checkpoint_after(cluster, (await turn(gateway, "other"))[-1])
                sent += await turn(gateway, "long")
                cluster.workers[-1].end()
                await asyncio.to_thread(cluster.start_worker(program=SHORT_SPANS).wait_for, "from offset")
        await until_read(ids, sent)

    async def stored(cursor):
        fetched.clear()
        outs = [json.loads(one.value)["id"] async for one in gateway.history("default", "long", cursor)]
        return list(dict.fromkeys(outs))

    assert await stored(Cursor()) == sent
    assert fetched["journal"], "the earlier spans were read from there"
    assert fetched["verdicts"] < 2500, "of 8,000"
    assert (await stored(Cursor(sent[-3])))[-2:] == sent[-2:]
    assert fetched["verdicts"] < 500

    tp = TopicPartition(cluster.broker.topics["journal"], 0)
    await cluster.admin("delete_records", {tp: RecordsToDelete(out_order(sent[-1])[0])})
    assert await stored(Cursor()) == sent, "without the earlier spans, they are searched for"
