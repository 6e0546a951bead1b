"""Applies a new switch to live runs, streams and approvals.

Stopping very many at once would hold up the partition, so a sweep takes some sessions at each tick. Those with
something under way come first. If an event comes for a session that it has not reached, that one goes next.
"""

import heapq
from itertools import islice

from guardstream.agents.action_gate.agent import ActionGate
from guardstream.agents.action_gate.flows.provenance import raise_alarm
from guardstream.agents.approvals import holds
from guardstream.agents.approvals.state import Hold
from guardstream.agents.engine import ordering, stops
from guardstream.agents.engine.idle_store import Place, Search
from guardstream.agents.engine.partition import Partition
from guardstream.agents.engine.state import Session
from guardstream.agents.kill_switch import matches
from guardstream.agents.kill_switch.names import names_in_session, search_for
from guardstream.agents.kill_switch.state import CAUGHT_UP, Sweep
from guardstream.agents.kill_switch.switches import Switches, reaches, refusal_by, stops_runs
from guardstream.schemas.journal import Receipt
from guardstream.schemas.verdicts import Kill

SESSIONS_AT_ONCE = 2000
SESSIONS_AT_A_TICK = 500
_START: Place = "", b""
_SCOPES_OF_READING = ("source", "index")
# A held call can match a switch in these scopes even if its run does not.
_SCOPES_OF_CALLS = ("tool", "host", "credential", "subject", *_SCOPES_OF_READING)


def start(partition: Partition, key: str, kill: Kill, receipt: Receipt) -> Sweep:
    """Report what the switch matches, and apply it to the first sessions."""
    if kill.session is not None:  # a tenant has one such session, so all can be brought into memory
        named = Search(kill.tenant or "", "session", kill.session)
        for _, session_key in list(partition.idle.store.places(named, _START)):
            partition.find(session_key)
    reached = [
        one for one in partition.sessions.of_tenant(kill.tenant) if reaches(kill, one.tenant, one.name)
    ]
    matches.report(partition, kill, reached, receipt)
    # Sorted, because a restored partition holds its sessions in another order.
    first = sorted(one.key for one in reached if (kill.session or one.has_deadlines) and _concerns(kill, one))
    changes_others = kill.session is None and (stops_runs(kill) or kill.scope in _SCOPES_OF_READING)
    sweep = Sweep(
        key, kill, (partition.clock, partition.out.offset), first, _START if changes_others else None
    )
    _take_next(partition, sweep, SESSIONS_AT_ONCE, receipt)
    if receipt.known:
        receipt.similar = []
    return sweep


def go_on(partition: Partition, sweep: Sweep) -> None:
    _take_next(partition, sweep, SESSIONS_AT_A_TICK, None)


def _take_next(partition: Partition, sweep: Sweep, most: int, receipt: Receipt | None) -> None:
    keys, sweep.first = sweep.first[:most], sweep.first[most:]
    if sweep.after is not None and (room := most - len(keys)):
        places = _next_places(partition, sweep.kill, sweep.after, room + 1)
        keys += [key for _, key in places[:room]]
        sweep.after = places[room - 1] if len(places) > room else None
    _apply_to_all(partition, sweep, keys, receipt)


def finish_first(partition: Partition, sweep: Sweep) -> None:
    """The switch is being lifted, so it will no longer refuse what these sessions have under way."""
    keys, sweep.first = sweep.first, []
    _apply_to_all(partition, sweep, keys, None)


def catch_up(partition: Partition, session: Session, sweeps: list[Sweep]) -> None:
    """Apply the unfinished sweeps, in their order, to a session that is about to take an event."""
    for sweep in sweeps:
        if _is_due(sweep, session):
            if reaches(sweep.kill, session.tenant, session.name) and _concerns(sweep.kill, session):
                _apply(partition, session, Switches({"": sweep.kill}), None)
                partition.settle(session)
            CAUGHT_UP.put(session, sweep.since)


def _is_due(sweep: Sweep, session: Session) -> bool:
    """A sweep must not stop a run that began after it, since its switch may be gone by now."""
    return (CAUGHT_UP.peek(session) or (0, 0)) < sweep.since


def _next_places(partition: Partition, kill: Kill, after: Place, most: int) -> list[Place]:
    """Of the sessions that have nothing under way, whether they are in memory or not."""
    places = {
        (name, session.key)
        for session in partition.sessions.of_tenant(kill.tenant)
        if not session.has_deadlines
        for name in names_in_session(session, kill.scope)
        if (name, session.key) > after and matches.targets(kill, name)
    }
    idle = partition.idle.store.places(search_for(kill), after)
    places.update(islice((place for place in idle if matches.targets(kill, place[0])), most))
    return heapq.nsmallest(most, places)


def _apply_to_all(partition: Partition, sweep: Sweep, keys: list[bytes], receipt: Receipt | None) -> None:
    """Sessions that must be brought into memory for it move out again."""
    only_this, idle = Switches({"": sweep.kill}), set(keys).difference(partition.sessions.by_key)
    for session in filter(None, map(partition.find, sorted(set(keys)))):
        if _is_due(sweep, session):
            try:
                _apply(partition, session, only_this, receipt)
            finally:
                partition.settle(session)
    partition.move_out(idle)


def _apply(partition: Partition, session: Session, only_this: Switches, receipt: Receipt | None) -> None:
    kill = only_this.by_key[""]
    refusal, tools = refusal_by(kill), partition.policy.agent(ActionGate).tools
    if kill.scope in _SCOPES_OF_READING and matches.targets_session(kill, session):
        raise_alarm(session, f"this session has read from a {kill.scope} that was then switched off")
    for run in matches.runs_to_stop(kill, session):
        if receipt and run.stop is None and len(receipt.examples) < matches.EXAMPLES:
            receipt.examples.append(run.name)
        stops.stop_run(partition, session, run, refusal, may_answer=False)

    def is_covered(hold: Hold) -> bool:
        covered = only_this.judge(partition.clock, holds.held_event(hold.event), hold.run, tools) is not None
        if receipt and covered:
            receipt.known = True
        return covered

    holds.void(partition, session, refusal.reason, is_covered)
    ordering.release(partition, session, [])


def _concerns(kill: Kill, session: Session) -> bool:
    """A held call can match although no live run does. Reading held calls is costly, so that is only guessed."""
    return matches.targets_session(kill, session) or any(
        kill.scope in _SCOPES_OF_CALLS or hold.run not in session.runs
        for hold in holds.holds_in(session).values()
    )
