"""Fires a session's deadlines, and ends a session that has been idle. Live engines and replay share this."""

from guardstream.agents.engine import boundary, ordering, streams, timers
from guardstream.agents.engine.partition import Partition
from guardstream.agents.engine.state import NEVER, Session


def advance(partition: Partition, session: Session, time: int) -> bool:
    """Deal with all that is due by `time`. Returns False if the session has expired, and must be forgotten."""
    idle_ms = partition.policy.idle_ms
    while (due := timers.next_due(session, idle_ms, partition.paused_ms)) <= time:
        if due == timers.idle_deadline(session, idle_ms):
            close(partition, session)
            return False
        _fire(partition, session, due)
    return True


def close(partition: Partition, session: Session) -> None:
    """No more events will come: refuse what waits, cut open streams, and fire every timer."""
    _fire(partition, session, NEVER)


def _fire(partition: Partition, session: Session, until: int) -> None:
    try:
        if session.has_deadlines:
            partition.catch_up(session)
        while session.has_deadlines and (due := timers.next_deadline(session, partition.paused_ms)) <= until:
            _fire_first(partition, session, due)
    except Exception as error:
        boundary.refuse_pending(partition, session, partition.out.fault(error))


def _fire_first(partition: Partition, session: Session, due: int) -> None:
    if due != NEVER:
        session.now = max(session.now, due)
    working = timers.shifted(due, -partition.paused_ms)
    if session.scoring and session.scoring.due == working:
        ordering.take_score(partition, session, None, None)
    elif awaited := next((name for name, queue in session.waiting.items() if queue[0].due == working), None):
        ordering.give_up(partition, session, awaited)
    elif name := next(
        (name for name, one in session.streams.items() if timers.stream_due(one) == working), None
    ):
        streams.time_out(partition, session, name)
        ordering.release(partition, session, [])
    else:
        timer = next(timer for timer, at in session.timers.items() if at == due)
        del session.timers[timer]
        deadline, _, key = timer.partition(":")
        for handler in partition.policy.on_deadline[deadline]:
            handler(partition, session, key)
