"""Has a session's events judged in order. One may first wait for an event that it follows, or for a model."""

from collections import deque

from guardstream.agents.engine import (
    boundary,
    deduplication,
    judging,
    observing,
    producers,
    runs,
    streams,
    waiting,
)
from guardstream.agents.engine.interface import ScoreRequest
from guardstream.agents.engine.partition import Partition
from guardstream.agents.engine.state import NEVER, Session, Waiting
from guardstream.schemas.events import Event, Input, Output, Result
from guardstream.schemas.verdicts import Reason

_SCORE = "\0score"  # what later events wait for while an earlier one is with the model
_SCORE_MARGIN_MS = 2000
_NO_SCORE = Reason("input.model", "critical", "The model that checks this text failed or timed out.")


def accept(partition: Partition, session: Session, event: Event, ticket: str | None = None) -> None:
    """Judge the event now, or when what it follows has come. `session.now` must be current."""
    if event.producer is not None:
        producers.separate(session.recent.producers, event)
    if event.id is None:
        event.id = partition.out.made_id()
    event.time = None  # a retry may be stamped anew, and is still the same event
    partition.out.event_offset = partition.out.offset
    if _judge_or_wait(partition, session, event, ticket) and session.waiting:
        release(partition, session, [event.id])


def take_score(partition: Partition, session: Session, event_id: str | None, score: float | None) -> None:
    """Judge the event that waits for the model. With no score, it is denied."""
    if (scoring := session.scoring) is None or event_id not in (None, waiting.peek(scoring).id):
        return
    event, session.scoring = _take_up(partition, session, scoring), None
    runs.forgive_wait(session, event.run or session.run or "")
    _judge(partition, session, event, scoring.ticket, _NO_SCORE if score is None else None, score)
    release(partition, session, [_SCORE, event.id or ""])


def release(partition: Partition, session: Session, judged: list[str]) -> None:
    """Judge whatever was waiting for these events or for chunks, and for those in turn."""
    queue = deque(judged)
    while queue or partition.judged_chunks:
        queue += partition.judged_chunks
        partition.judged_chunks.clear()
        for one in session.waiting.pop(queue.popleft(), ()):
            event = _take_up(partition, session, one)
            if _judge_or_wait(partition, session, event, one.ticket):
                queue.append(event.id or "")


def give_up(partition: Partition, session: Session, awaited_id: str) -> None:
    """Deny the first event that waits for this one, which has not come in time."""
    first = session.waiting[awaited_id].pop(0)
    if not session.waiting[awaited_id]:
        del session.waiting[awaited_id]
    event = _take_up(partition, session, first)
    _judge(partition, session, event, first.ticket, waiting.never_came(event, awaited_id), None)
    release(partition, session, [event.id or ""])


def _take_up(partition: Partition, session: Session, packed: Waiting) -> Event:
    partition.out.event_offset = packed.offset
    return waiting.take_up(session, packed)


def _judge_or_wait(partition: Partition, session: Session, event: Event, ticket: str | None) -> bool:
    """Returns whether the event was judged."""
    if partition.policy.may_observe and observing.applies(partition.policy, event):
        _judge(partition, session, event, ticket, None, None)  # to wait would delay it
        return True
    awaited = denial = request = None
    if session.scoring is not None:
        awaited = _SCORE
    elif event.after is not None or type(event) is Result:
        awaited = waiting.awaited(session, event)
        if awaited is not None and deduplication.was_judged(session.recent, event.id or ""):
            awaited = None
    if awaited is None and (type(event) is Input or type(event) is Result):
        request = _score_request(partition, session, event)
    if awaited is not None or request is not None:
        if (
            packed := waiting.put_aside(partition, session, event, ticket, partition.out.event_offset)
        ) is None:
            denial = waiting.NO_ROOM
        elif awaited is not None:
            packed.due = NEVER if awaited == _SCORE else packed.due
            session.waiting.setdefault(awaited, []).append(packed)
            return False
        elif request is not None:
            packed.due = partition.working_deadline(session, int(request.seconds * 1000) + _SCORE_MARGIN_MS)
            session.scoring = packed
            partition.out.batch.to_score.append((session.key, request.part))
            return False
    _judge(partition, session, event, ticket, denial, None)
    return True


def _score_request(partition: Partition, session: Session, event: Event) -> ScoreRequest | None:
    request: ScoreRequest | None = partition.policy.first_answer("score_request", partition, session, event)
    if request is None or deduplication.lookup(session.recent, deduplication.id_hash(event.id or "")):
        return None
    return request


def _judge(
    partition: Partition,
    session: Session,
    event: Event,
    ticket: str | None,
    denial: Reason | None,
    score: float | None,
) -> None:
    out = partition.out
    start = len(out.batch.items)
    try:
        if type(event) is not Output or event.stream is None:
            judging.judge_event(partition, session, event, denial, score)
            if ticket is not None:
                out.reply(ticket, start, first=event.id)
            return
        judging.judge_chunk(partition, session, event.stream, event, denial)
    except Exception as error:
        reason = out.fault(error)
        boundary.refuse_pending(partition, session, reason)
        boundary.refuse_event(partition, event, ticket, reason, start)
        return
    if ticket is not None:
        answer = out.reply(ticket, start)
        if not answer.verdicts and (closed := session.streams_closed.get(event.stream)):
            answer.verdicts.append(streams.closing_verdict(closed))
