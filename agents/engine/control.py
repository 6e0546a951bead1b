"""Control records: the journal's entries that are not events. Stream agents handle most of them."""

from guardstream.agents.engine import expiry, judging, ordering, removal
from guardstream.agents.engine.partition import Partition
from guardstream.agents.engine.state import Session
from guardstream.schemas.events import session_key
from guardstream.schemas.journal import (
    Control,
    Erase,
    PolicyQuery,
    Review,
    Score,
    SessionQuery,
    Tick,
    Unreadable,
    key_of,
)
from guardstream.schemas.reports import PolicyState


def serve(partition: Partition, record: Control) -> object:
    """The agents' handlers run first. Returns the data of the reply, which is under 4 MB as JSON."""
    # A refusal also needs its session in memory, since a runner notes there where the verdict is stored.
    if isinstance(record, Review | Score | Unreadable) and (session := partition.find(key_of(record) or b"")):
        partition.catch_up(session)
    data = None
    for handler in partition.policy.on_record[type(record)]:
        answer = handler(partition, record)
        data = data if answer is None else answer
    match record:
        case Unreadable():
            judging.refuse_unreadable(partition, record)
        case Score(tenant, name, event_id, score):
            if session := partition.find(session_key(tenant, name)):
                partition.wake(session)
                ordering.take_score(partition, session, event_id, score)
                partition.settle(session)
        case Tick():  # with a ticket, it asks whether this partition is ready
            removal.go_on(partition)
            return partition.policy_fault.message if partition.policy_fault else None
        case SessionQuery(tenant, name):
            session = partition.find(session_key(tenant, name))
            return (session.since, session.first_offset) if session else (0, 0)
        case PolicyQuery():
            state = PolicyState(partition.policy.version, [], partition.candidate_version)
            partition.policy.notify("describe_policy", state)
            return state
        case Erase():
            return _erase(partition, record)
    return data


def sessions_to_erase(partition: Partition, order: Erase) -> list[Session]:
    """Those in memory. The others have nothing under way."""
    meant = (one for one in partition.sessions.of_tenant(order.tenant) if order.covers(one.tenant, one.name))
    return sorted(meant, key=lambda session: session.key)


def _erase(partition: Partition, order: Erase) -> int:
    """Returns the number of sessions."""
    if (usage := partition.sessions.usage.get(order.tenant)) is None:
        return 0
    before = usage.count
    for session in sessions_to_erase(partition, order):
        if session.has_deadlines:
            expiry.close(partition, session)
            partition.forget(session)
    if order.session is None:
        removal.erase(partition, order.tenant)
        return before
    partition.forget_key(session_key(order.tenant, order.session))
    return before - usage.count
