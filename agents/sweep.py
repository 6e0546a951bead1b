"""Applies a new switch to what is live, and reports what it matched."""

import difflib
import itertools
from collections.abc import Collection, Iterable

from guardstream.agents.actions import holds, taint
from guardstream.agents.chunks import run_of
from guardstream.agents.sequencer import Sequencer
from guardstream.agents.state import Hold, Run, Session
from guardstream.agents.switches import Switches, is_aimed_at, reaches, ruling, stops_runs
from guardstream.schemas.journal import Receipt
from guardstream.schemas.verdicts import Kill

_EXAMPLES = 5
_NAMES_COMPARED_MAX = 5000


def sweep(
    judge: Sequencer, sessions: Iterable[Session], kill: Kill, receipt: Receipt, now: int
) -> list[Session]:
    """Stop runs, cut streams and void approvals. Returns the sessions that may have changed."""
    names, matched = set(_named_by_policy(judge, kill)), []
    for session in sessions:
        if reaches(kill, session.tenant, session.name):
            present = {name for run in _runs(session) for name in _names(session, run, kill)}
            present.update(_names(session, None, kill))
            names |= present
            if session.holds or any(is_aimed_at(kill, name) for name in present):
                matched.append(session)
    # Which hosts agents may turn to is not known, so any host counts as one.
    receipt.known = kill.scope in ("all", "host") or any(is_aimed_at(kill, name) for name in names)
    if not receipt.known:
        receipt.similar = difflib.get_close_matches(
            kill.target or "", itertools.islice(sorted(names), _NAMES_COMPARED_MAX)
        )
    # Sorted, because a restored partition holds its sessions in another order.
    matched.sort(key=lambda session: session.key)
    for session in matched:
        _apply(judge, session, kill, receipt, now)
    return matched


def _apply(judge: Sequencer, session: Session, kill: Kill, receipt: Receipt, now: int) -> None:
    _, reason = ruling(kill)
    if kill.scope in ("source", "index") and any(
        is_aimed_at(kill, name) for name in _names(session, None, kill)
    ):
        taint.raise_alarm(session, f"this session has read from a {kill.scope} that was then switched off")
    for run in _runs(session) if stops_runs(kill) else ():
        if any(is_aimed_at(kill, name) for name in _names(session, run, kill)):
            if run.stop is None:
                receipt.runs += 1
                if len(receipt.examples) < _EXAMPLES:
                    receipt.examples.append(run.name)
            judge.stop_by_switch(session, run, reason, kill)
    alone = Switches({"": kill})

    def is_covered(hold: Hold) -> bool:
        return alone.judge(now, holds.held_event(hold.event), hold.run, judge.rules.tools) is not None

    holds.void(session, reason, judge.rules.version, judge.out, is_covered)
    judge.release(session, [])


def _runs(session: Session) -> list[Run]:
    """The live runs, and those that have ended but still have a stream open."""
    ended = [run_of(stream) for stream in session.streams.values() if stream.run not in session.runs]
    return [*session.runs.values(), *ended]


def _names(session: Session, run: Run | None, kill: Kill) -> Collection[str]:
    """The names in a run, or in the session as a whole, that a switch of that scope could mean."""
    if kill.scope in ("all", "tenant", "session"):
        return (session.name if kill.scope == "session" else session.tenant,)
    if run is None:
        return [name for scope, name in session.touched if scope == kill.scope]
    if kill.scope == "run":
        return (run.name,)
    if kill.scope == "agent":
        return [name for name in run.agents if name]
    if kill.scope in ("subject", "credential"):
        return [name for party in run.parties if (name := party[kill.scope == "credential"])]
    return run.tools if kill.scope == "tool" else ()


def _named_by_policy(judge: Sequencer, kill: Kill) -> Iterable[str]:
    tools = judge.rules.policy.tools
    if kill.scope == "credential":
        return (name for tool in tools.values() for name in (*tool.secrets, tool.audience) if name)
    return tools if kill.scope == "tool" else ()
