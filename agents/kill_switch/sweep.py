"""Applies a new switch to live runs, streams and approvals.

Stopping very many at once would hold up the partition, so a sweep takes some sessions at each tick. Those with
something under way come first. If anything is to be judged in a session that it has not reached, that one goes next.
A sweep goes on when its switch is lifted, since a run that the switch has reached stays stopped.
"""

import heapq
from itertools import islice, takewhile

from guardstream.agents.action_gate.agent import ActionGate
from guardstream.agents.action_gate.flows.provenance import raise_alarm
from guardstream.agents.approvals import holds
from guardstream.agents.approvals.state import Hold
from guardstream.agents.engine import ordering, stops
from guardstream.agents.engine.idle_store import Place, Search
from guardstream.agents.engine.partition import Partition
from guardstream.agents.engine.state import Session
from guardstream.agents.kill_switch import matches
from guardstream.agents.kill_switch.names import SCOPES_OF_READING, open_names, search_for
from guardstream.agents.kill_switch.state import CAUGHT_UP, READ_SOURCES, START, Sweep, SwitchStore
from guardstream.agents.kill_switch.switches import Switches, reaches, refusal_by, stops_runs
from guardstream.schemas.journal import Receipt
from guardstream.schemas.verdicts import Kill

SESSIONS_AT_ONCE = 2000
SESSIONS_AT_A_TICK = 500
BYTES_AT_ONCE = 2 << 20
"""Of sessions with nothing under way, which may have to be unpacked."""
# A held call can match a switch in these scopes even if its run does not.
_SCOPES_OF_CALLS = ("tool", "host", "credential", "subject", *SCOPES_OF_READING)


def start(partition: Partition, key: str, kill: Kill, receipt: Receipt) -> None:
    """Report what the switch matches, and apply it to the first sessions."""
    if kill.session is not None:  # a tenant has one such session, so all can be brought into memory
        named = Search(kill.tenant or "", "session", kill.session)
        for _, session_key in list(partition.idle.store.places(named, START)):
            partition.bring_back(session_key)
    reached = [
        one for one in partition.sessions.of_tenant(kill.tenant) if reaches(kill, one.tenant, one.name)
    ]
    matches.report(partition, kill, reached, receipt)
    # Sorted, because a restored partition holds its sessions in another order.
    first = sorted(one.key for one in reached if (kill.session or one.has_deadlines) and _concerns(kill, one))
    changes_others = kill.session is None and (stops_runs(kill) or kill.scope in SCOPES_OF_READING)
    after = START if changes_others and receipt.known else None
    sweep = Sweep(key, kill, (partition.clock, partition.out.offset), first, after)
    partition.store(SwitchStore).note_progress(sweep)
    _take_next(partition, sweep, SESSIONS_AT_ONCE, receipt)
    if receipt.known:
        receipt.similar = []


def go_on(partition: Partition, sweep: Sweep) -> None:
    _take_next(partition, sweep, SESSIONS_AT_A_TICK, None)


def catch_up(partition: Partition, session: Session, receipt: Receipt | None = None) -> None:
    """Apply the unfinished sweeps to a session, in their order. The `receipt` is that of the newest."""
    pending = partition.store(SwitchStore).pending.values()
    if due := list(takewhile(lambda sweep: _is_due(sweep, session), reversed(pending))):
        for sweep in reversed(due):
            _apply(partition, session, sweep, receipt if sweep is due[0] else None)
        CAUGHT_UP.put(session, due[0].since)
        # Only now, since an event that has been waiting may start a run.
        ordering.release(partition, session, [])
        partition.settle(session)


def _is_due(sweep: Sweep, session: Session) -> bool:
    """A sweep must not stop a run that began after it, since its switch may be gone by now."""
    return (CAUGHT_UP.peek(session) or (0, 0)) < sweep.since


def _take_next(partition: Partition, sweep: Sweep, most: int, receipt: Receipt | None) -> None:
    keys, sweep.first = sweep.first[:most], sweep.first[most:]
    try:
        for key in keys:
            _visit(partition, sweep, key, receipt)
        if sweep.after is not None and len(keys) < most:
            _search_on(partition, sweep, sweep.after, most - len(keys), receipt)
    finally:
        partition.store(SwitchStore).note_progress(sweep)


def _search_on(partition: Partition, sweep: Sweep, after: Place, most: int, receipt: Receipt | None) -> None:
    places, room, visited = _next_places(partition, sweep, after, most + 1), BYTES_AT_ONCE, set()
    for place in places[:most]:
        sweep.after, key = place, place[1]
        if key not in visited:
            visited.add(key)
            if (room := room - _visit(partition, sweep, key, receipt)) <= 0:
                break
    if not places or (sweep.after == places[-1] and len(places) <= most):
        sweep.after = None


def _next_places(partition: Partition, sweep: Sweep, after: Place, most: int) -> list[Place]:
    """Of the sessions that have something to stop and nothing under way, whether they are in memory or not."""
    kill = sweep.kill
    quiet = (one for one in partition.sessions.of_tenant(kill.tenant) if not one.has_deadlines)
    if sweep.raises_alarm:  # a session may have no run, and still have read a source
        search, places = Search(kill.tenant or "", "session"), {(one.name, one.key) for one in quiet}
    else:
        search = search_for(kill)._replace(only_open=True)
        named = ((name, one.key) for one in quiet for name in open_names(one, kill.scope))
        places = {place for place in named if matches.targets(kill, place[0])}
    places.update(islice(partition.idle.store.places(search, after), most))
    return heapq.nsmallest(most, (place for place in places if place > after))


def _visit(partition: Partition, sweep: Sweep, key: bytes, receipt: Receipt | None) -> int:
    """Returns the session's size. One that must be brought into memory moves out again."""
    was_idle = key not in partition.sessions.by_key
    if (session := partition.bring_back(key)) is None:
        return 0
    size = session.counted_size
    if partition.find(key) and _is_due(sweep, session):
        try:
            if session.has_deadlines:
                catch_up(partition, session, receipt)
            else:
                _apply(partition, session, sweep, receipt)
        finally:
            partition.settle(session)
    if was_idle:
        partition.move_out([key])
    return size


def _apply(partition: Partition, session: Session, sweep: Sweep, receipt: Receipt | None) -> None:
    if not reaches(kill := sweep.kill, session.tenant, session.name):
        return
    if sweep.raises_alarm and READ_SOURCES.peek(session):
        raise_alarm(session, "this session may have read from a source that was then switched off")
    if not _concerns(kill, session):
        return
    refusal = refusal_by(kill)
    if kill.scope in SCOPES_OF_READING and matches.targets_session(kill, session):
        raise_alarm(session, f"this session has read from a {kill.scope} that was then switched off")
    for run in matches.runs_to_stop(kill, session):
        if receipt and run.stop is None and len(receipt.examples) < matches.EXAMPLES:
            receipt.examples.append(run.name)
        stops.stop_run(partition, session, run, refusal, may_answer=False)
    if session.timers:
        _void_holds(partition, session, kill, receipt)


def _void_holds(partition: Partition, session: Session, kill: Kill, receipt: Receipt | None) -> None:
    only_this, tools = Switches({"": kill}), partition.policy.agent(ActionGate).tools

    def is_covered(hold: Hold) -> bool:
        covered = only_this.judge(partition.clock, holds.held_event(hold.event), hold.run, tools) is not None
        if receipt and covered:
            receipt.known = True
        return covered

    holds.void(partition, session, refusal_by(kill).reason, is_covered)


def _concerns(kill: Kill, session: Session) -> bool:
    """A held call can match although no live run does. Reading held calls is costly, so that is only guessed."""
    return matches.targets_session(kill, session) or any(
        kill.scope in _SCOPES_OF_CALLS or hold.run not in session.runs
        for hold in holds.holds_in(session).values()
    )
