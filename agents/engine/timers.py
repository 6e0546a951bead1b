"""When a session next needs attention, and a partition's queue of those times. `expiry.py` acts on them.

Waits and streams keep their deadlines in working time: the journal's time less the partition's `paused_ms`. So an
outage postpones them all without touching a session. Agents' timers run on, so that no token outlives its term.
"""

import heapq
from collections.abc import Collection

from guardstream.agents.engine.state import NEVER, Session, Stream, Waiting


def stream_due(stream: Stream) -> int:
    return min(early.due for early in stream.early.values()) if stream.early else stream.due


def shifted(due: int, by_ms: int) -> int:
    return due if due == NEVER else due + by_ms


def next_deadline(session: Session, paused_ms: int) -> int:
    """When a wait, a stream or an agent's timer next runs out, in the journal's time."""
    first_wait = min(
        (
            *(queue[0].due for queue in session.waiting.values()),
            *map(stream_due, session.streams.values()),
            session.scoring.due if session.scoring else NEVER,
        )
    )
    return min((shifted(first_wait, paused_ms), *session.timers.values()))


def idle_deadline(session: Session, idle_ms: int) -> int:
    """When the session is forgotten, unless something happens in it first."""
    return session.now + idle_ms if session.now else NEVER


def next_due(session: Session, idle_ms: int, paused_ms: int) -> int:
    idle = idle_deadline(session, idle_ms)
    return min(idle, next_deadline(session, paused_ms)) if session.has_deadlines else idle


def to_working_time(session: Session, paused_ms: int) -> None:
    """Migrates a session from a checkpoint before format 4, which had all deadlines in the journal's time."""
    streams = session.streams.values()
    waits = [waiting for queue in session.waiting.values() for waiting in queue]
    waits += [early for stream in streams for early in stream.early.values()]
    deadlines: list[Stream | Waiting] = [*streams, *waits, *filter(None, [session.scoring])]
    for timed in deadlines:
        timed.due = shifted(timed.due, -paused_ms)


class TimerQueue:
    """An entry is not removed when its session changes. It is out of date once its time differs from `Session.due`."""

    def __init__(self) -> None:
        self._heap: list[tuple[int, bytes]] = []

    @property
    def earliest(self) -> int:
        return self._heap[0][0] if self._heap else NEVER

    def push(self, session: Session) -> None:
        heapq.heappush(self._heap, (session.due, session.key))

    def pop(self) -> tuple[int, bytes]:
        return heapq.heappop(self._heap)

    def prune(self, sessions: Collection[Session]) -> None:
        """Keep only the entries of these sessions, if most are of others or out of date."""
        if len(self._heap) > 3 * len(sessions):
            self._heap = [(session.due, session.key) for session in sessions]
            heapq.heapify(self._heap)

    def clear(self) -> None:
        self._heap.clear()
