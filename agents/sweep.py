"""Applies a new switch to the runs that are live, and reports what it matched."""

import difflib
import itertools
from collections.abc import Collection, Iterable

from guardstream.agents.judge import Judge
from guardstream.agents.state import Session
from guardstream.agents.switches import reaches, ruling
from guardstream.schemas.journal import Receipt
from guardstream.schemas.verdicts import Kill

_EXAMPLES = 5
_NAMES_COMPARED_MAX = 5000


def sweep(judge: Judge, sessions: Iterable[Session], kill: Kill, receipt: Receipt) -> list[Session]:
    """Stop what the switch covers. Returns the sessions that changed."""
    names = set(judge.rules.policy.tools) if kill.scope == "tool" else set()
    matched = []
    for session in sessions:
        if not reaches(kill, session.tenant, session.name):
            continue
        present = _names(session, kill)
        names.update(present)
        if kill.scope == "all" or kill.target in present:
            matched.append(session)
    receipt.known = bool(matched) or kill.scope == "all" or kill.target in names
    if not receipt.known:
        candidates = itertools.islice(sorted(names), _NAMES_COMPARED_MAX)
        receipt.similar = difflib.get_close_matches(kill.target or "", candidates)
    if kill.scope == "tool":
        return []
    # Sorted, because a restored partition holds its sessions in another order.
    matched.sort(key=lambda session: session.key)
    _, reason = ruling(kill)
    for session in matched:
        for run in session.runs.values():
            if (kill.scope == "run" and run.name != kill.target) or (
                kill.scope == "agent" and kill.target not in run.agents
            ):
                continue
            if run.stop is None:
                receipt.runs += 1
                if len(receipt.examples) < _EXAMPLES:
                    receipt.examples.append(run.name)
            judge.stop_by_switch(session, run, reason, kill)
        judge.release(session, [])
    return matched


def _names(session: Session, kill: Kill) -> Collection[str]:
    """The names in this session that a switch of that scope could mean."""
    match kill.scope:
        case "all" | "tenant":
            return (session.tenant,)
        case "session":
            return (session.name,)
        case "run":
            return session.runs
        case "agent":
            return [name for run in session.runs.values() for name in run.agents if name]
        case "tool":
            return [name for run in session.runs.values() for name in run.tools]
