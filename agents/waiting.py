"""Holds events that came before what they follow, for a bounded time and in bounded space."""

import msgspec

from guardstream.agents.recent import was_judged
from guardstream.agents.state import NEVER, Session, Waiting
from guardstream.schemas.events import Event, Result
from guardstream.schemas.verdicts import Reason

WAIT_MS = 5000
EVENTS_MAX = 1024
BYTES_MAX = 4 << 20

NO_ROOM = Reason(
    "event.order",
    "error",
    f"This session already has {EVENTS_MAX} events or 4 MB waiting for earlier events that have not come.",
)

_decode = msgspec.json.Decoder(Event).decode


def awaited(session: Session, event: Event) -> str | None:
    """The id of an event that must be judged first and has not been."""
    if event.after is not None and not was_judged(session.recent, event.after):
        return event.after
    if type(event) is Result and event.action not in session.actions.calls:
        return None if was_judged(session.recent, event.action) else event.action
    return None


def never_came(event: Event, awaited_id: str) -> Reason:
    field = "after" if event.after == awaited_id else "action"
    return Reason("event.order", "error", f"The event that `{field}` names, {awaited_id!r}, did not come.")


def put_aside(session: Session, event: Event, ticket: str | None) -> Waiting | None:
    """Pack the event for its wait, or return None if there is no room."""
    packed = msgspec.json.encode(event)
    if session.waiting_count >= EVENTS_MAX or session.waiting_bytes + len(packed) > BYTES_MAX:
        return None
    session.waiting_count += 1
    session.waiting_bytes += len(packed)
    return Waiting(packed, session.deadline(WAIT_MS), ticket)


def take_up(session: Session, waiting: Waiting) -> Event:
    session.waiting_count -= 1
    session.waiting_bytes -= len(waiting.event)
    return peek(waiting)


def peek(waiting: Waiting) -> Event:
    event: Event = _decode(waiting.event)
    return event


def postpone(session: Session, outage_ms: int) -> None:
    """Approvals are not postponed: a token never lives longer than it says."""
    streams = session.streams.values()
    waits = [held for waits in session.waiting.values() for held in waits]
    waits += [early for stream in streams for early in stream.early.values()]
    for timed in (*streams, *waits, *filter(None, [session.scoring])):
        timed.due = min(timed.due + outage_ms, NEVER)
