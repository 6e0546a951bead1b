"""Flow control: limits how many bytes each tenant has in the journal that have not been judged yet.

The journal is first in, first out, so a tenant's flood must wait here in the gateway, where it delays
nobody else. Other tenants then wait for at most one window, which takes up to half a second to judge.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import takewhile

from msgspec import Raw

from guardstream.agents.engine.outbox import CONTROL_KEY
from guardstream.schemas.journal import Tick
from guardstream.streams.fairness.fair_queue import Backlog, Owner, weight
from guardstream.streams.kafka.sink import Sink

WINDOW_BYTES = 1 << 20
# An event that waits for another has no reply for a while, and must not hold the window. So a quiet
# partition is sent a tick: its reply shows that everything before it has been dealt with.
PROBE_SECONDS = 0.5
# After this long without a reply, a partition no longer holds up the owner's other partitions.
SILENCE_SECONDS = 3.0

_PROBE = "+"  # A tick's ticket is that of the last record before it, with this suffix.

EncodedRecord = tuple[bytes, bytes, str]
"""A journal record's key, value and ticket."""


@dataclass(eq=False)
class _Queue:
    """One owner's records for one partition."""

    owner: Owner
    partition: int
    waiting: deque[EncodedRecord] = field(default_factory=deque)
    unanswered: dict[str, int] = field(default_factory=dict)
    """The weight of each record that has been sent, by its ticket."""
    unanswered_bytes: int = 0
    heard_at: float = 0
    is_silent: bool = False
    """It gets nothing more until it answers, and meanwhile takes up none of the owner's window."""


class JournalWindow:
    def __init__(self, sink: Sink, topic: str, addressed: Callable[[str], str] = str) -> None:
        """`addressed` adds to a ticket where its reply is to go. That may change while a record waits here."""
        self.heard_at: dict[int, float] = {}
        """When each partition last answered."""
        self._addressed = addressed
        self._sink = sink
        self._topic = topic
        self._queues: dict[Owner, dict[int, _Queue]] = {}
        self._by_ticket: dict[str, _Queue] = {}
        self._backlog = Backlog()

    def put(self, records: dict[tuple[Owner, int], list[EncodedRecord]]) -> None:
        """Queue all the records, given by owner and partition, or raise `Overloaded` and queue none."""
        owners = {owner for owner, _ in records}
        for owner in owners:
            self._backlog.require_room(owner)
        for (owner, partition), more in records.items():
            queues = self._queues.setdefault(owner, {})
            if partition not in queues:
                queues[partition] = _Queue(owner, partition)
            queues[partition].waiting += more
            self._backlog.change(owner, sum(weight(raw) for _, raw, _ in more))
        self._send(owners)

    def answered(self, tickets: Iterable[str]) -> None:
        owners, now = set(), time.monotonic()
        for ticket in tickets:
            last = ticket.removesuffix(_PROBE)
            if queue := self._by_ticket.get(last):
                earlier = [] if last == ticket else list(takewhile(last.__ne__, queue.unanswered))
                for done in (*earlier, last):
                    del self._by_ticket[done]
                    queue.unanswered_bytes -= queue.unanswered.pop(done)
                queue.heard_at, queue.is_silent = now, False
                self.heard_at[queue.partition] = now
                owners.add(queue.owner)
        self._send(owners)

    async def run(self) -> None:
        while True:
            # While the broker is away this waits, so records stay here, where their size is bounded.
            await self._sink.flush()
            flushed_at = time.monotonic()
            await asyncio.sleep(PROBE_SECONDS)
            for queue in [queue for queues in self._queues.values() for queue in queues.values()]:
                if queue.unanswered and queue.heard_at < flushed_at:
                    ticket = self._addressed(next(reversed(queue.unanswered)) + _PROBE)
                    self._sink.put(self._topic, queue.partition, [(CONTROL_KEY, Tick(), None, ticket)], 0)
                    queue.is_silent = flushed_at - queue.heard_at >= SILENCE_SECONDS
            self._send(list(self._queues))

    def send_all(self) -> None:
        """Send everything, whatever the window. A gateway does this when it stops."""
        for queues in self._queues.values():
            for queue in queues.values():
                self._send_from(queue, 1 << 62, True)

    def _send(self, owners: Iterable[Owner]) -> None:
        for owner in owners:
            queues = self._queues[owner]
            in_flight = sum(queue.unanswered_bytes for queue in queues.values() if not queue.is_silent)
            is_first = True
            for queue in list(queues.values()):
                if queue.waiting and is_first and not queue.is_silent:
                    sent = self._send_from(queue, WINDOW_BYTES - in_flight, not in_flight)
                    in_flight += sent
                    # The partitions take turns. One whose next record does not fit yet keeps its place.
                    is_first = not queue.waiting
                    if sent:
                        queues[queue.partition] = queues.pop(queue.partition)
                if not (queue.waiting or queue.unanswered):
                    del queues[queue.partition]
            if not queues:
                del self._queues[owner]

    def _send_from(self, queue: _Queue, room: int, at_least_one: bool) -> int:
        """Returns the weight of what was sent."""
        records, sent = [], 0
        if not queue.unanswered:
            queue.heard_at = time.monotonic()
        while queue.waiting and (sent + weight(queue.waiting[0][1]) <= room or (at_least_one and not sent)):
            key, raw, ticket = queue.waiting.popleft()
            records.append((key, Raw(raw), None, self._addressed(ticket)))
            queue.unanswered[ticket], self._by_ticket[ticket] = weight(raw), queue
            sent += weight(raw)
        if records:
            queue.unanswered_bytes += sent
            self._backlog.change(queue.owner, -sent)
            self._sink.put(self._topic, queue.partition, records, sent)
        return sent
