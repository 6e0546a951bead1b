"""What a gateway or an application asks of the engine, wherever that runs."""

import asyncio
import json
import logging
import secrets
import time
import traceback
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Iterable, Mapping
from contextlib import aclosing
from typing import Any, Self

import msgspec

from guardstream.agents.outbox import Outbox
from guardstream.agents.switches import Switches
from guardstream.schemas.errors import Unavailable
from guardstream.schemas.events import BaseEvent, Event, session_key
from guardstream.schemas.journal import Answer, PolicyChange, Receipt, Record, Reply, SwitchChange, Unreadable
from guardstream.schemas.policy import Policy, policy_version
from guardstream.schemas.reading import BadEvent, read_event, unreadable
from guardstream.schemas.reports import KillReport, PolicyReport, ResumeReport
from guardstream.schemas.verdicts import EVERY_TENANT, Chunk, Kill, Verdict
from guardstream.streams.feed import Cursor, Feed, Stored, decode_out

# Longer than an event may wait for the two that it follows.
ANSWER_SECONDS = 15.0
_SILENCE_SECONDS = 10.0

log = logging.getLogger("guardstream")

Submitted = Event | Mapping[str, Any] | bytes


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def log_faults(out: Outbox) -> None:
    """Log where guards raised. An exception's message may quote guarded text, so it is left out."""
    for error in out.faults:
        frames = "".join(traceback.format_tb(error.__traceback__))
        log.error("A guard raised %s, and the event was refused:\n%s", type(error).__name__, frames)
    out.faults.clear()


def policy_offer(
    policy: Policy, published: list[str], again: bool = False
) -> tuple[PolicyChange | None, PolicyReport]:
    """What to publish, if anything: a process that restarts with an old file must not undo a later policy."""
    version = policy_version(policy)
    if version in published and not (again and version != published[-1]):
        return None, PolicyReport(version, published[-1], False)
    return PolicyChange(version, msgspec.to_builtins(policy, str_keys=True)), PolicyReport(
        version, version, True
    )


def describe(report: PolicyReport) -> str:
    if report.offered != report.in_force:
        return (
            f"Policy {report.offered} was published before, and replaced: {report.in_force} is in force. "
            "`guardstream policy push` brings it back."
        )
    return f"Policy {report.in_force} is {'now ' if report.published else ''}in force."


class Runner(ABC):
    """Use as an async context manager."""

    switches: Switches
    partitions: int

    def __init__(self) -> None:
        self.feed = Feed()
        self.answer_seconds = ANSWER_SECONDS
        self._name = secrets.token_hex(6)
        self._issued = 0
        self._tickets: dict[str, asyncio.Future[Reply]] = {}

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def submit(self, events: Iterable[Submitted], tenant: str | None = None) -> Answer:
        """Judge events in order. `tenant`, if given, replaces the one that they name.

        Raises `Unavailable` if no answer comes in time.
        """
        return await self.judge([read(event, f"event {n}", tenant) for n, event in enumerate(events, 1)])

    async def judge(self, records: list[Event | Unreadable]) -> Answer:
        return await self._gather(records)

    async def _gather(self, records: list[Event | Unreadable], seconds: float | None = None) -> Answer:
        replies = await self._ask(records, seconds)
        if len(replies) == 1:
            return replies[0].answer
        answers = [reply.answer for reply in replies]
        verdicts = {verdict.id: verdict for answer in answers for verdict in answer.verdicts}
        chunks = [chunk for answer in answers for chunk in answer.chunks]
        return Answer(list(verdicts.values()), chunks, [kill for answer in answers for kill in answer.kills])

    async def kill(self, kill: Kill) -> KillReport:
        """Set a switch, and report what it matched."""
        kill = msgspec.structs.replace(kill, id=secrets.token_hex(8))
        key = json.dumps((kill.scope, kill.tenant, kill.session, kill.target))
        receipts = await self._change_switches([SwitchChange(key, kill)])
        matched = any(receipt.known for receipt in receipts)
        return KillReport(
            switch=kill,
            matched=matched,
            runs_stopped=sum(receipt.runs for receipt in receipts),
            examples=sorted(name for receipt in receipts for name in receipt.examples)[:5],
            similar=[] if matched else sorted({name for receipt in receipts for name in receipt.similar})[:5],
            partitions=self.partitions,
            applied=sorted(receipt.partition for receipt in receipts),
        )

    async def resume(self, like: Kill) -> ResumeReport:
        """Lift every switch with this scope, tenant and target, whoever set it."""
        await self._refresh()
        lifted = {
            key: kill
            for key, kill in self.switches.by_key.items()
            if (kill.scope, kill.tenant) == (like.scope, like.tenant)
            and (kill.scope == "all" or kill.target == like.target)
            and like.session in (None, kill.session)
        }
        if lifted:
            await self._change_switches([SwitchChange(key) for key in lifted])
        return ResumeReport(list(lifted.values()), await self.kills())

    async def kills(self, tenant: str | None = None) -> list[Kill]:
        """The switches in force; with `tenant`, those that reach it."""
        await self._refresh()
        in_force = (kill for _, kill in self.switches.in_force(now_ms()))
        return [kill for kill in in_force if tenant is None or kill.tenant in (tenant, EVERY_TENANT)]

    async def publish_policy(self, policy: Policy, again: bool = False) -> PolicyReport:
        """Put a policy in force. One that was published before comes back only with `again`."""
        await self._refresh()
        change, report = policy_offer(policy, self._policy_versions(), again)
        if change is not None:
            await self._publish(change)
        return report

    async def follow(
        self, tenant: str | None, session: str | None = None, cursor: Cursor | None = None
    ) -> AsyncGenerator[Verdict | Chunk | None]:
        """A session's chunks and verdicts after `cursor`, which moves along; or, with no session, new
        verdicts. Yields None when nothing that happens from then on can be missed, and during silence.
        """
        cursor = cursor or Cursor()
        key = session_key(tenant, session) if tenant and session else (tenant or "").encode()
        with self.feed.subscribe(key) as live:
            await self._follow_live()
            yield None
            if tenant and session:
                async with aclosing(self._history(tenant, session, cursor)) as history:
                    async for stored in history:
                        if cursor.advance(out := decode_out(stored.value), stored.place):
                            yield out
            while True:
                if not (batch := await live.take(_SILENCE_SECONDS)):
                    yield None
                for stored in batch:
                    if cursor.advance(out := decode_out(stored.value), stored.place):
                        yield out

    async def _ask(self, records: Iterable[Record], seconds: float | None = None) -> list[Reply]:
        """Append records to the journal, and wait until each has been dealt with."""
        loop = asyncio.get_running_loop()
        ticketed = []
        for record in records:
            self._issued += 1
            ticketed.append((record, f"{self._name}:{self._issued}"))
        futures = {ticket: loop.create_future() for _, ticket in ticketed}
        self._tickets.update(futures)
        seconds = seconds or self.answer_seconds
        try:
            self._append(ticketed)
            async with asyncio.timeout(seconds):
                return [await future for future in futures.values()]
        except TimeoutError:
            raise Unavailable(f"No verdict came within {seconds:g} s. Is a worker running?") from None
        finally:
            for ticket, future in futures.items():
                del self._tickets[ticket]
                if future.done() and not future.cancelled():
                    future.exception()  # one failure has been raised for all

    def _deliver(self, reply: Reply) -> None:
        future = self._tickets.get(reply.ticket)
        if future is not None and not future.done():
            future.set_result(reply)

    @abstractmethod
    async def start(self) -> None: ...

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def not_ready(self) -> str | None:
        """Why events would not be answered now, or None if they would."""

    @abstractmethod
    def _append(self, records: list[tuple[Record, str]]) -> None: ...

    @abstractmethod
    async def _change_switches(self, changes: list[SwitchChange]) -> list[Receipt]:
        """Store the changes, and collect the partitions' receipts for the last of them."""

    @abstractmethod
    async def _publish(self, change: PolicyChange) -> None: ...

    @abstractmethod
    def _policy_versions(self) -> list[str]:
        """Every version published, and last the one in force."""

    @abstractmethod
    def _history(self, tenant: str, session: str, cursor: Cursor) -> AsyncGenerator[Stored]: ...

    async def _refresh(self) -> None:  # noqa: B027
        """Catch up with switches and policies that others have written."""

    async def _follow_live(self) -> None:  # noqa: B027
        """Return once `feed` gets everything that is emitted from now on."""


def read(event: Submitted, origin: str, tenant: str | None = None) -> Event | Unreadable:
    """Every way in goes through the one reader, so that all are held to the same limits."""
    record: Event | Unreadable
    raw = b""
    try:
        raw = event if isinstance(event, bytes) else _encode(event)
        record = read_event(raw)
    except BadEvent as error:
        record = unreadable(raw, error, origin)
    if tenant is not None:
        record.tenant = tenant
    return record


def _encode(event: BaseEvent | Mapping[str, Any]) -> bytes:
    try:
        try:
            return msgspec.json.encode(event)
        except UnicodeEncodeError:
            fields = msgspec.to_builtins(event) if isinstance(event, BaseEvent) else event
            return json.dumps(fields).encode()  # which can write half of a surrogate pair
    except (TypeError, ValueError, RecursionError) as error:
        raise BadEvent(
            "event.json", f"The event cannot be written as JSON ({type(error).__name__})."
        ) from None
