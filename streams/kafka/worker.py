"""A worker: forwards and judges the partitions that its group assigns to it."""

import asyncio
import contextlib
import gc
import itertools
import signal
import sys
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from guardstream.agents.engine.engine import Engine
from guardstream.agents.policy import Policy
from guardstream.schemas.errors import GuardstreamError, PolicyError
from guardstream.schemas.events import session_key
from guardstream.schemas.journal import PolicyChange
from guardstream.streams.effects.side_effects import SideEffects
from guardstream.streams.environment import data_folder, keys
from guardstream.streams.environment.clock import now_ms
from guardstream.streams.environment.logs import log
from guardstream.streams.kafka import journal
from guardstream.streams.kafka.app import FaustApp
from guardstream.streams.kafka.broker import Broker
from guardstream.streams.kafka.control_topics import ControlTopics, open_control_topics
from guardstream.streams.kafka.forwarder import Forwarder
from guardstream.streams.kafka.layout import TopicOptions, ensure_topics
from guardstream.streams.kafka.partition import PartitionRunner, WorkerResources
from guardstream.streams.kafka.repairs import TopicRepairer
from guardstream.streams.kafka.shedding import Shedder
from guardstream.streams.kafka.sink import Sink, fill_bytes
from guardstream.streams.paging.pager import Pager
from guardstream.streams.policy.publishing import describe_report, policy_change, policy_offer

_TIMER_SECONDS = 0.05
_CANCEL_AGAIN_SECONDS = 2.5  # Longer than a partition takes to close, and shorter than its retry delay.
_QUIET_SECONDS = 30
_STALLED_SECONDS = 60
_LAST_CHECKPOINT_SECONDS = 5


@dataclass
class Worker:
    broker: Broker
    folder: Path = data_folder.DEFAULT_FOLDER
    policy: Policy | None = None
    wanted: TopicOptions = field(default_factory=TopicOptions)
    session_seconds: float = 6
    """How long a worker may be silent before its partitions move."""
    accept_loss: bool = False
    _owned: dict[int, tuple[PartitionRunner, asyncio.Task[None]]] = field(default_factory=dict, init=False)

    async def run(self) -> None:
        """Work until SIGTERM or SIGINT. Takes over the process: its signals and its garbage collector."""
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        # Faust fetches in a second thread, and by default Python hands over only every 5 ms.
        sys.setswitchinterval(0.0005)
        try:
            await self._work(stop)
        except* GuardstreamError as failures:
            raise failures.exceptions[0] from None

    async def _work(self, stop: asyncio.Event) -> None:
        broker, key = self.broker, keys.load_key(self.folder)
        layout = await ensure_topics(broker, self.wanted)
        journal_sink, outputs = Sink(broker, journal.fill, self._judge_written), Sink(broker, fill_bytes)
        effects = SideEffects(
            lambda score: self._shared.append(session_key(score.tenant, score.session), score),
            Pager(
                self.engines, lambda number, delivery: self._shared.append_to(number, delivery), self.folder
            ),
        )
        async with (
            open_control_topics(broker, layout.partitions) as control,
            broker.reader() as offsets,
            asyncio.TaskGroup() as self._tasks,
        ):
            await control.join(key, journal_sink)
            await self._settle_policy(control, effects)
            self._app = app = FaustApp(broker, layout.partitions, self.session_seconds, self)
            shedder = Shedder()
            self._forwarder = Forwarder(broker.topics, layout, app, offsets, journal_sink, shedder)
            self._shared = WorkerResources(
                broker,
                key,
                app,
                self._forwarder,
                offsets,
                journal_sink,
                outputs,
                effects,
                self.accept_loss,
                shedder,
                self.folder,
            )
            jobs = (
                journal_sink.run(), outputs.run(), control.run(), app.run(), self._run_timers(), self._watch(),
                _collect_garbage(self.engines), _check_new_policies(control, effects),
                TopicRepairer(broker, self.wanted, layout, control, self.engines).run(),
                _every(_TIMER_SECONDS, self._forwarder.unblock), _every(1, self._forwarder.report_losses),
                _every(1, self._forwarder.rewind_replaced),
            )  # fmt: skip
            running = [self._tasks.create_task(job) for job in jobs]
            await stop.wait()
            log.info("Stopping.")
            # Whatever was judged after the last checkpoint would be judged again, perhaps by other guards.
            for partition in self.owned:
                partition.is_stopping = True
            await self.on_revoked()
            for task in (*running, *(task for _, task in self._owned.values())):
                self._cancel(task)
            await effects.close()

    @property
    def owned(self) -> list[PartitionRunner]:
        return [partition for partition, _ in list(self._owned.values())]

    def engines(self) -> list[Engine]:
        """The engines of the restored partitions. Safe to call from another thread."""
        return [engine for partition in self.owned if (engine := partition.engine) is not None]

    async def _settle_policy(self, control: ControlTopics, effects: SideEffects) -> None:
        """Publish this worker's policy if it is new, and refuse to start if we could not enforce the one in force."""
        if self.policy is not None:
            await effects.prepare(self.policy)
            change = policy_change(self.policy, "worker", "Given at start-up")
            if (report := policy_offer(change, control.policies)).published:
                await control.publish(change)
            log.info("%s", describe_report(report))
        if control.policy is not None:
            await _prepare(control.policy, effects)

    async def on_revoked(self) -> None:
        """Partitions are kept until the next assignment, which mostly gives them back."""
        self._forwarder.owned = set()
        last = [self._tasks.create_task(partition.checkpoint()) for partition, _ in self._owned.values()]
        if last:
            _, late = await asyncio.wait(last, timeout=_LAST_CHECKPOINT_SECONDS)
            for task in late:
                task.cancel()

    async def on_assigned(self, assigned: set[TopicPartition], unbroken: bool) -> None:
        """`unbroken` says that no other worker can have had our partitions since the last assignment."""
        self._forwarder.assign(assigned)
        numbers = self._forwarder.owned
        for number in [number for number in self._owned if number not in numbers or not unbroken]:
            self._cancel(self._owned.pop(number)[1])
            self._forwarder.mergers[number].forget_offsets()
        for number in numbers - self._owned.keys():
            partition = PartitionRunner(number, self._shared)
            self._owned[number] = partition, self._tasks.create_task(partition.run())
        log.info("Assigned partitions: %s.", ", ".join(map(str, sorted(numbers))) or "none")

    def _cancel(self, task: asyncio.Task[None]) -> None:
        """Cancel the task repeatedly until it ends.

        aiokafka swallows a cancellation that comes while it closes a client, and a partition that kept
        running would keep fencing its new owner.
        """
        if task.cancel():
            asyncio.get_running_loop().call_later(_CANCEL_AGAIN_SECONDS, self._cancel, task)

    async def on_ingress(self) -> None:
        with contextlib.suppress(KafkaError):  # The records stay buffered, and `unblock` retries them.
            await self._forwarder.forward()
        await self._shared.outputs.throttle()

    async def on_journal(self) -> None:
        for tp, records in self._app.take(journal=True):
            if owned := self._owned.get(tp.partition):
                with contextlib.suppress(KafkaError):  # The next fetch finds the gap again.
                    await owned[0].judge_fetched(records)
                await self._shared.outputs.throttle()

    def _judge_written(self, partition: int, first: int, time: int, records: list[journal.Outgoing]) -> None:
        if owned := self._owned.get(partition):
            owned[0].judge_written(first, time, records)

    async def _run_timers(self) -> None:
        while True:
            await asyncio.sleep(_TIMER_SECONDS)
            now = now_ms()
            due = [p for p in self.owned if p.engine is not None and p.engine.next_due <= now]
            for partition in due:
                partition.tick()
            if due:
                await self._shared.journal.flush()

    async def _watch(self) -> None:
        """After a fatal group error Faust can stay alive and fetch nothing. Then we exit, to be restarted."""
        while True:
            await asyncio.sleep(_QUIET_SECONDS)
            partitions = self.owned
            fetched_at = self._app.fetched_at
            if not partitions or time.monotonic() - fetched_at < _QUIET_SECONDS:
                continue
            partitions[0].tick()
            await self._shared.journal.flush()
            await asyncio.sleep(_STALLED_SECONDS)
            unchanged = partitions == self.owned
            healthy = all(partition.engine for partition in partitions) and not self._shared.outputs.backlog
            if self._app.fetched_at == fetched_at and unchanged and healthy:
                raise GuardstreamError(
                    f"The broker takes records, but none was fetched for {_STALLED_SECONDS} s."
                )


async def _prepare(change: PolicyChange, effects: SideEffects) -> None:
    """Raise `PolicyError` if this worker lacks something that the policy needs."""
    try:
        await effects.prepare(msgspec.convert(change.document, Policy))
    except msgspec.ValidationError as error:
        # No other worker would do better, so this one stays, and refuses every event.
        log.critical("Policy %s is in force, and is not valid: %s", change.version, error)
    except PolicyError as error:
        raise PolicyError(f"Policy {change.version} is in force: {error}") from None


async def _check_new_policies(control: ControlTopics, effects: SideEffects) -> None:
    """The engines refuse events under a policy that they cannot load. This tells the operator why."""
    checked = control.policy
    while True:
        await asyncio.sleep(1)
        if (change := control.policy) is not None and change is not checked:
            checked = change
            try:
                await _prepare(change, effects)
            except PolicyError as error:
                log.critical("%s This worker refuses events until another is published.", error)


async def _every(seconds: float, job: Callable[[], Awaitable[None]]) -> None:
    while True:
        await asyncio.sleep(seconds)
        with contextlib.suppress(KafkaError):
            await job()


async def _collect_garbage(engines: Callable[[], list[Engine]]) -> None:
    """Collect garbage on a timer.

    A fetch makes many objects and no cycles, so automatic collection would waste a third of our time.
    """
    gc.disable()
    known: set[int] = set()
    for turn in itertools.count(1):
        await asyncio.sleep(2)
        before, known = known, set(map(id, engines()))
        if not known <= before:
            # Restored sessions are no garbage. This moves them to the oldest generation without walking them.
            gc.freeze()
            gc.unfreeze()
        gc.collect(1 if turn % 300 else 2)
