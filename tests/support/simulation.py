"""A seeded simulation of two workers on one partition. It runs the real `Partition`, `Sink` and `Engine`
against a broker in memory, through crashes, zombies, lost acknowledgements, policy changes and clock jumps.
One tenant brings fuzzed control records and framing, and some of its queries and deadlines raise.

With visitors (see `visitors.py`), each worker also moves sessions out of memory at random, and all that the workers
send must be what one engine gives that keeps them there. `simulate_moving` makes that comparison alone, so it can
also vary limits, expiry and the policy in shadow. These two take far longer, so the command runs them for every
eleventh seed.

    python -m tests.support.simulation --seeds 10000
"""

import argparse
import asyncio
import contextlib
import gc
import json
import logging
import random
from collections import Counter, defaultdict
from types import SimpleNamespace
from unittest import mock

import msgspec
from aiokafka.errors import KafkaConnectionError, ProducerFenced

from guardstream.agents.approvals import holds
from guardstream.agents.engine import control, copying, removal
from guardstream.agents.engine.engine import Engine
from guardstream.agents.engine.idle_store import read_idle
from guardstream.agents.engine.snapshot import Snapshot
from guardstream.agents.kill_switch import merging, sweep
from guardstream.client.testing import KEY, START_MS, as_policy
from guardstream.schemas.journal import Tick, Watch
from guardstream.schemas.reading import read_record
from guardstream.schemas.topics import Topics
from guardstream.schemas.verdicts import Verdict
from guardstream.streams.idle import mover
from guardstream.streams.idle.sqlite_store import SqliteStore
from guardstream.streams.journal.encoding import encode_out, encode_record
from guardstream.streams.kafka import journal, partition, sink
from guardstream.streams.kafka.relay import Relayed
from guardstream.streams.policy.compiling import compiler_for
from guardstream.streams.policy.publishing import policy_change

from . import poison, visitors
from .witness import POLICY, Crowd, check

TOPICS = Topics()
JOURNAL = TOPICS["journal"]


class World:
    """The broker. It does what Kafka promises, and everything else that Kafka may do."""

    def __init__(self, seed, with_visitors):
        self.dice, self.now = random.Random(seed), START_MS
        self.logs, self.rows, self.epoch, self.idle_rows = defaultdict(list), {}, 0, 0
        self.with_visitors = with_visitors
        self.moving = with_visitors and self.dice.choice([0, 0.02, 0.3])
        """How often a worker moves sessions out of memory, besides those that it chooses itself."""

    async def lag(self):
        for _ in range(self.dice.choice([0, 0, 1, 2, 8])):
            await asyncio.sleep(0)

    def append(self, topic, records):
        log = self.logs[topic]
        log += [SimpleNamespace(offset=len(log) + n, timestamp=self.now, **r) for n, r in enumerate(records)]
        return len(log) - len(records)

    def write_journal(self, record, stamp=None):
        batch = Batch()
        journal.fill(batch.append, self.now, [(b"", record, stamp, None)])
        self.append(JOURNAL, batch.records)

    def write_poison(self, holds):
        """Returns the ticket under which it must be answered."""
        value, headers = poison.journal_record(self.dice, holds)
        ticket = f"poison:{len(self.logs[JOURNAL])}"
        self.append(
            JOURNAL, [{"key": None, "value": value, "headers": [*headers, ("ticket", ticket.encode())]}]
        )
        return ticket

    async def producer(self):
        return Producer(self)

    def changelog(self, broker, number):
        return Changelog(self)

    @contextlib.asynccontextmanager
    async def reader(self, **_):
        yield self

    async def committed(self, tp):
        return None

    async def beginning_offsets(self, tps):
        return dict.fromkeys(tps, 0)

    async def end_offsets(self, tps):
        return dict.fromkeys(tps, len(self.logs[JOURNAL]))


class Batch:
    def __init__(self):
        self.records = []

    def append(self, timestamp, key, value, headers=()):
        if len(self.records) == 7:
            return None
        self.records.append({"key": key, "value": value, "headers": headers})
        return True

    def record_count(self):
        return len(self.records)


class Producer:
    create_batch = Batch

    def __init__(self, world):
        self.world, self.client = world, self

    async def send_batch(self, batch, topic, partition):
        await self.world.lag()
        future, roll = asyncio.get_running_loop().create_future(), self.world.dice.random()
        offset = self.world.append(topic, batch.records) if roll > 0.02 else None
        if roll > 0.04:
            future.set_result(SimpleNamespace(offset=offset, timestamp=self.world.now))
        else:  # the batch was lost, or only its acknowledgement
            future.set_exception(KafkaConnectionError())
        await self.world.lag()
        return future

    async def stop(self):
        pass

    close = stop


class Changelog:
    def __init__(self, world):
        self.world = world

    async def take_over(self, folder):
        self.epoch = self.world.epoch = self.world.epoch + 1
        await self.world.lag()
        rows = self.world.dice.sample(sorted(self.world.rows.items()), len(self.world.rows))
        return Snapshot(SqliteStore).add(rows)

    async def commit(self, rows, offsets):
        await self.world.lag()
        if self.epoch != self.world.epoch:
            raise ProducerFenced
        roll = self.world.dice.random()
        if roll > 0.03:
            self.world.idle_rows += sum(read_idle(row or b"") is not None for _, row in rows)
            self.world.rows = {k: v for k, v in {**self.world.rows, **dict(rows)}.items() if v is not None}
        if roll < 0.06:
            raise KafkaConnectionError

    async def close(self):
        pass


class Worker:
    def __init__(self, world):
        self.world, self.position, self.tasks = world, 0, []
        broker = SimpleNamespace(topics=TOPICS, producer=world.producer, reader=world.reader)
        forwarder = SimpleNamespace(mergers=[None], owned={0}, offsets=lambda _: {}, sources=lambda _: [])
        sinks = (
            sink.Sink(broker, journal.fill, lambda _, *written: self.partition.judge_written(*written)),
            sink.Sink(broker, sink.fill_bytes),
        )
        effects = SimpleNamespace(perform=lambda *_: None)
        self.partition = partition.PartitionRunner(
            0, partition.WorkerResources(broker, KEY, self, forwarder, world, *sinks, effects, False)
        )
        self.sinks, self.has_failed_disk = sinks, None
        for job in (*(one.run() for one in sinks), self.partition.run(), self.fetch()):
            self.start(job)

    def start(self, job):
        self.tasks.append(asyncio.create_task(job))

    def seek(self, tp, offset):
        self.position = offset

    def highwater(self, tp):
        return None

    async def fetch(self):
        while True:
            records = self.world.logs[JOURNAL][self.position : self.position + self.world.dice.randint(1, 30)]
            self.position += len(records)
            await asyncio.sleep(0)
            engine, moving = self.partition.engine, self.world.moving
            if engine and moving and self.world.dice.random() < moving:
                self.move_out(engine)
            if records:
                await self.partition.judge_fetched(records)

    def move_out(self, engine):
        """Now and then the disk fails afterwards, and it is for the worker to find that out."""
        if engine is not self.has_failed_disk:
            _move_some_out(engine, self.world.dice)
            if self.world.dice.random() < 0.005:
                engine.partition.idle.store.close()
                self.has_failed_disk = engine

    @property
    def is_idle(self):
        engine = self.partition.engine
        return (
            engine
            and engine.position == len(self.world.logs[JOURNAL])
            and not any(one.backlog for one in self.sinks)
        )

    async def kill(self):
        for task in self.tasks:
            task.cancel()
        for outcome in await asyncio.gather(*self.tasks, return_exceptions=True):
            if isinstance(outcome, Exception):
                raise outcome


def _move_some_out(engine, dice):
    for one in filter(None, (engine, engine.candidate)):
        one.move_out([key for key in sorted(one.sessions) if dice.random() < 0.6])


def _sent(engine):
    """All that the engine has given since the last call, as it would be sent."""
    batch = engine.out.drain()
    return [encode_out(item) for _, item in batch.items] + [raw for _, raw in batch.audit]


def _uncopied(raw):
    return (
        bytes(msgspec.json.decode(raw, type=Relayed).value) if raw.startswith(b'{"type":"relayed"') else raw
    )


def _compare_with_one_engine(world):
    """A `Watch` is for the worker's relay, which answers it itself and then sends copies of events out."""
    engine, entries = Engine(0, compiler_for(KEY)), list(journal.entries(world.logs[JOURNAL]))
    engine.apply(entries)
    watches = {ticket for _, _, record, _, ticket in entries if type(record) is Watch and ticket}
    topics = "verdicts", "chunks", "kills", "rejected", "replies", "audit"
    sent = {_uncopied(record.value) for name in topics for record in world.logs[TOPICS[name]]}
    differing = [one for one in sent ^ {*_sent(engine)} if json.loads(one).get("ticket") not in watches]
    assert not differing, f"the workers differ from one engine: {sorted(differing)[:4]}"


async def _pause(seconds):
    """Stands in for the sleeps of a partition and a sink, so that time passes only by the dice."""
    for _ in range(int(seconds * 25)):
        await asyncio.sleep(0)


async def _run(world, steps):
    dice, crowd, workers, sent = world.dice, Crowd(world.dice), [Worker(world)], []
    world.write_journal(policy_change(as_policy(POLICY)))
    tickets, others = set(), visitors.Visitors(dice, alone=False)

    def outs(name, start=0):
        return [json.loads(record.value) for record in world.logs[TOPICS[name]][start:]]

    for _ in range(steps):
        roll = dice.random()
        if roll < 0.02:
            await workers.pop(dice.randrange(len(workers))).kill()
            workers.append(Worker(world))
        elif roll < 0.04:  # a rebalance that the old owner has not heard of
            workers.append(Worker(world))
            if len(workers) > 2:
                await workers.pop(0).kill()
        elif roll < 0.06 and sent:  # a forwarder starts again from an earlier offset
            for record, stamp in sent[-dice.randint(1, 10) :]:
                world.write_journal(record, stamp)
        elif roll < 0.07:
            world.now += dice.choice([-3000, 6000, 200_000, 1_000_000])
        elif roll < 0.11:
            world.write_journal(poison.event(dice))
        elif roll < 0.19:
            tickets.add(world.write_poison(poison.open_holds(outs("verdicts", -40))))
        else:
            world.now += dice.choice([0, 1, 30])
            for record in crowd.act(outs("verdicts", crowd.heard) if roll < 0.48 else []):
                sent.append((record, (1, len(sent), START_MS)))
                world.write_journal(*sent[-1])
        for record in others.act(world.now) if world.with_visitors and dice.random() < 0.3 else ():
            world.write_journal(record)
        await world.lag()
    while len(workers) > 1:
        await workers.pop(0).kill()
    for _ in range(3):  # each wait that ends may start another
        world.now += 2_000_000
        world.write_journal(Tick())
        while not workers[0].is_idle:
            assert not any(task.done() for task in workers[0].tasks), workers[0].tasks
            await asyncio.sleep(0)
    await workers[0].kill()
    audit = [(0, record.value) for record in world.logs[TOPICS["audit"]]]
    replies = {reply["ticket"]: reply for reply in outs("replies") if reply["type"] == "reply"}
    assert tickets <= replies.keys(), "a record was never answered"
    errors = Counter(errors=sum("error" in reply for reply in replies.values()))
    seen = errors + check(crowd, outs("verdicts") + outs("chunks") + outs("kills"), audit, KEY)
    if world.with_visitors:
        _compare_with_one_engine(world)
    if not world.moving:
        seen.update(chosen=world.idle_rows)
    return seen


def _failing(function, fails):
    """Stands in for a bug: the function does its work, or part of it, and then raises."""

    def wrapped(*arguments):
        result = function(*arguments)
        if fails(*arguments):
            raise RuntimeError
        return result

    return wrapped


def _sweeping(at_once):
    return mock.patch.multiple(sweep, SESSIONS_AT_ONCE=at_once, SESSIONS_AT_A_TICK=at_once)


def simulate(seed, steps=290, with_visitors=False):
    """Returns counts of what happened, or raises with the seed."""
    world = World(seed, with_visitors)
    paused = SimpleNamespace(**{**vars(asyncio), "sleep": _pause})
    serve = _failing(
        control.serve,
        lambda state, record: getattr(record, "tenant", "") == poison.TENANT and state.out.offset % 3 == 0,
    )
    answer = _failing(holds.answer, lambda _, session, *rest: session.tenant == poison.TENANT)
    with (
        mock.patch.object(control, "serve", serve),
        mock.patch.object(holds, "answer", answer),
        mock.patch.multiple(partition, Changelog=world.changelog, asyncio=paused, random=world.dice),
        mock.patch.object(partition, "Mover", lambda engine: mover.Mover(engine, lambda: world.now / 1000)),
        mock.patch.multiple(mover, IDLE_SECONDS=0.1 if seed % 3 else 300, _SEARCH_SECONDS=0.05),
        mock.patch.object(sink, "asyncio", paused),
        _sweeping(2 if seed % 2 else 2000),
    ):
        try:
            return asyncio.run(_run(world, steps))
        except Exception as error:
            raise AssertionError(f"seed {seed}: {type(error).__name__}: {error}") from error


def simulate_moving(seed, steps=300):
    """One engine moves sessions out, crashes and is restored, beside one that does none of that."""
    dice, seen = random.Random(seed), Counter()
    traffic, now = visitors.Visitors(dice, alone=True), START_MS
    plain, moving = Engine(0, compiler_for(KEY)), Engine(0, compiler_for(KEY), Snapshot(SqliteStore))
    log, changelog, records = [], [], [visitors.policy(dice)]
    with (
        _sweeping(dice.choice([1, 3, 2000])),
        mock.patch.object(copying, "SESSIONS_AT_ONCE", dice.choice([1, 3, 500])),
        mock.patch.object(removal, "SESSIONS_AT_ONCE", dice.choice([1, 2, 1000])),
        mock.patch.object(dice.choice([sweep, copying, removal]), "BYTES_AT_ONCE", dice.choice([900, 9000])),
        mock.patch.object(merging, "LIFTED_SWEEPS_MAX", dice.choice([1, 100])),
    ):
        for _ in range(steps):
            log += [(now, encode_record(record)) for record in records]
            plain.apply(_entries(log, plain.position))
            moving.apply(_entries(log, moving.position))
            traffic.hear(item for _, item in plain.out.batch.items if type(item) is Verdict)
            assert not plain.out.batch.faults, f"seed {seed}: {plain.out.batch.faults}"
            expected, sent = _sent(plain), _sent(moving)
            assert sent == expected, f"seed {seed}: {records} gave {sent}, and not {expected}"
            assert _charges(moving) == _charges(plain), f"seed {seed}: {records} left other charges"
            seen.update(idle=len(plain.sessions) - len(moving.sessions))
            if dice.random() < 0.4:
                _move_some_out(moving, dice)
            if dice.random() < 0.2:
                changelog.append(moving.checkpoint())
            if dice.random() < 0.04:
                moving.close()
                snapshot = Snapshot(SqliteStore)
                for rows in changelog:
                    snapshot.add(rows)
                moving = Engine(0, compiler_for(KEY), snapshot)
                moving.apply(_entries(log, moving.position))
                moving.out.drain()
            now += dice.choice([0] * 10 + [1, 900] * 10 + [7000, 7000, 50_000])
            records = traffic.act(now)
    changelog.append(moving.checkpoint())
    moving.close()
    stored = {key for key, row in dict(row for rows in changelog for row in rows).items() if row}
    assert stored == {key for key, row in plain.checkpoint() if row}, f"seed {seed}: other rows are stored"
    return seen


def _entries(log, start):
    return [
        (at, time, read_record(raw), None, f"test:{at}") for at, (time, raw) in enumerate(log[start:], start)
    ]


def _charges(engine):
    return {tenant: (usage.count, usage.size) for tenant, usage in engine.partition.sessions.usage.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0)
    options = parser.parse_args()
    logging.disable()
    seeds = range(options.first, options.first + options.seeds)
    gc.set_threshold(20_000)
    seen = Counter()
    for seed in seeds:
        seen += simulate(seed) if seed % 11 else simulate(seed, with_visitors=True) + simulate_moving(seed)
    print(f"{len(seeds)} seeds passed:", dict(seen))
