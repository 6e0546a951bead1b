"""Notes when each session had verdicts and chunks, so that a reader can go straight to them in their topics.

The topics' offsets are no use for that, since after a crash a worker writes some records again. But the first
copies of the records are in the order of their ids. So a span is the journal offsets of the ids to read, and a time
near which they begin. The worker stamps no record earlier than that, but a broker that does the stamping may.

A session keeps its latest spans, for each kind, in one flat list: `[earlier, time, start, end, time, ...]`. A list
that grows long is stored in the journal, and `earlier` is the offset of that record. So the state stays small,
and it moves, expires and is erased with its session.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from guardstream.agents.engine.engine import Engine
from guardstream.agents.engine.state import Session
from guardstream.schemas.events import session_key
from guardstream.schemas.journal import EarlierSpans
from guardstream.streams.environment.clock import now_ms
from guardstream.streams.feed.cursor import KINDS, Kind

NO_EARLIER = -1
CLOCK_SKEW_MS = 60_000
"""How far the clocks of workers and brokers may differ."""
WINDOW_RECORDS = 4096
"""A span grows only within one window of the journal. Reading through that costs as much as a few seeks."""
SPANS_KEPT = 32


class Span(NamedTuple):
    time: int
    start: int
    end: int


def spans_in(flat: list[int]) -> list[Span]:
    return list(map(Span, flat[1::3], flat[2::3], flat[3::3]))


def time_reached(engine: Engine) -> int:
    """The time of a span that starts at the engine's position."""
    return min(engine.partition.clock, now_ms())


class SpanKeeper:
    """For one partition's engine, from its restore on."""

    def __init__(self, engine: Engine, append: Callable[[EarlierSpans, bytes], None]) -> None:
        """`append` writes to the partition's journal."""
        self._engine = engine
        self._append = append
        self._restored_at = engine.position
        self.begin_batch()

    def begin_batch(self) -> None:
        self._time, self._start = time_reached(self._engine), self._engine.position

    def note(self, kind: Kind, keys: Iterable[bytes]) -> None:
        """The batch that has just been judged had outputs for these sessions."""
        partition, end = self._engine.partition, self._engine.position
        sessions, window_start, long = partition.sessions.by_key, end - end % WINDOW_RECORDS, 3 * SPANS_KEPT
        for key in keys:
            if (session := sessions.get(key)) is None:
                continue
            partition.changed.add(key)
            if (spans := session.output_spans) is None:
                spans = session.output_spans = self.of(session)
            if (flat := spans[kind])[-1] >= window_start and len(flat) > 1:
                flat[-1] = end
            else:
                flat += self._time, self._start, end
                if len(flat) % long == 4 and len(flat) > long:
                    self._append(EarlierSpans(session.tenant, session.name, kind, flat[:-3]), key)

    def take_stored(self, offset: int, record: EarlierSpans) -> None:
        """The list is shortened only now that the journal has it, so a crash loses no span."""
        partition, count = self._engine.partition, len(record.spans)
        session = partition.sessions.by_key.get(session_key(record.tenant, record.session))
        if session is not None and session.output_spans is not None:
            flat = session.output_spans.get(record.kind, [])
            if count % 3 == 1 and count < len(flat) and flat[:count] == record.spans:
                flat[:count] = [offset]
                partition.changed.add(session.key)

    def of(self, session: Session) -> dict[str, list[int]]:
        if session.output_spans is not None:
            return session.output_spans
        if session.first_offset >= self._restored_at:
            return {kind: [NO_EARLIER] for kind in KINDS}
        # Release 0.1.0 kept no spans, so its outputs may be anywhere since the session began.
        span = Span(session.since - CLOCK_SKEW_MS, session.first_offset, self._restored_at)
        return {kind: [NO_EARLIER, *span] for kind in KINDS}
