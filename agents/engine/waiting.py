"""Holds events that came before what they follow, for a bounded time and in bounded space."""

import msgspec

from guardstream.agents.engine import byte_budget
from guardstream.agents.engine.deduplication import was_judged
from guardstream.agents.engine.partition import Partition
from guardstream.agents.engine.state import Session, Waiting
from guardstream.schemas.events import Event, Result
from guardstream.schemas.verdicts import Reason

WAIT_MS = 5000
EVENTS_MAX = 1024

NO_ROOM = Reason(
    "event.order",
    "error",
    f"This session has no room for more events that wait for earlier ones: {EVENTS_MAX} of them, or its "
    "budget of bytes.",
)

_decode = msgspec.json.Decoder(Event).decode


def awaited(session: Session, event: Event) -> str | None:
    """The id of an event that must be judged first and has not been."""
    if event.after is not None and not was_judged(session.recent, event.after):
        return event.after
    if type(event) is Result and event.ran and event.action not in session.calls:
        return None if was_judged(session.recent, event.action) else event.action
    return None


def never_came(event: Event, awaited_id: str) -> Reason:
    field = "after" if event.after == awaited_id else "action"
    return Reason("event.order", "error", f"The event that `{field}` names, {awaited_id!r}, did not come.")


def put_aside(
    partition: Partition, session: Session, event: Event, ticket: str | None, offset: int | None
) -> Waiting | None:
    """Pack the event for its wait, or return None if there is no room."""
    packed = msgspec.json.encode(event)
    if session.waiting_count >= EVENTS_MAX or not byte_budget.take(session, len(packed)):
        return None
    session.waiting_count += 1
    return Waiting(packed, partition.working_deadline(session, WAIT_MS), ticket, offset)


def take_up(session: Session, waiting: Waiting) -> Event:
    session.waiting_count -= 1
    byte_budget.give_back(session, len(waiting.event))
    return peek(waiting)


def peek(waiting: Waiting) -> Event:
    event: Event = _decode(waiting.event)
    return event
