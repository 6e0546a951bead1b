"""The names in a session that a switch can mean, and the search for them among sessions that have moved out."""

from collections.abc import Collection, Iterable

from guardstream.agents.action_gate.state import TOOLS_USED
from guardstream.agents.engine.idle_store import Label, Search
from guardstream.agents.engine.observing import is_switch
from guardstream.agents.engine.runs import run_of_stream
from guardstream.agents.engine.state import Run, Session
from guardstream.agents.kill_switch.state import READ_SOURCES
from guardstream.agents.kill_switch.switches import is_pattern
from guardstream.schemas.credentials import names_in
from guardstream.schemas.verdicts import Kill

SCOPES_OF_READING = ("source", "index")
_SCOPES_OF_RUNS = ("run", "agent", "subject", "credential", "tool")


def runs_of(session: Session) -> Collection[Run]:
    """The live runs, and those that have ended but still have a stream open."""
    if not session.streams:
        return session.runs.values()
    ended = [run_of_stream(stream) for stream in session.streams.values() if stream.run not in session.runs]
    return [*session.runs.values(), *ended]


def names_in_session(session: Session, scope: str) -> Collection[str]:
    if scope in _SCOPES_OF_RUNS:
        return [name for run in runs_of(session) for name in names_in_run(session, run, scope)]
    if scope in ("all", "tenant"):
        return (session.tenant,) if session.runs or session.streams else ()
    if scope == "session":
        return (session.name,)
    return [name for kind, name in READ_SOURCES.peek(session) or () if kind == scope]


def names_in_run(session: Session, run: Run, scope: str) -> Iterable[str]:
    match scope:
        case "run":
            return (run.name,)
        case "agent":
            return filter(None, run.members)
        case "subject":
            return [subject for subject, _ in run.parties if subject]
        case "credential":
            return [name for _, full in run.parties for part in names_in(full) for name in names_in(part)]
        case "tool":
            return TOOLS_USED.peek(run) or ()
    return names_in_session(session, scope)


def _is_stopped_by_switch(run: Run) -> bool:
    """Whether another switch would find nothing to stop. After any other stop, it may take the closing answer."""
    return run.stop is not None and is_switch(run.stop) and not run.may_answer


def labels_of(session: Session) -> list[Label]:
    """Each of its names, with the number of runs that a switch on that name would newly stop."""
    are_open = set(READ_SOURCES.peek(session) or ())
    counts = dict.fromkeys([("session", session.name), *are_open], 0)
    for run in runs_of(session):
        names = {(scope, name) for scope in _SCOPES_OF_RUNS for name in names_in_run(session, run, scope)}
        names.update([("session", session.name), ("tenant", session.tenant)])
        for name in names:
            counts[name] = counts.get(name, 0) + (run.stop is None)
        if not _is_stopped_by_switch(run):
            are_open |= names
    return [(scope, name, count, (scope, name) in are_open) for (scope, name), count in counts.items()]


def open_names(session: Session, scope: str) -> Collection[str]:
    """The names of the labels in this scope that would be open."""
    if scope in SCOPES_OF_READING:
        return names_in_session(session, scope)
    runs = (run for run in runs_of(session) if not _is_stopped_by_switch(run))
    return [name for run in runs for name in names_in_run(session, run, scope)]


def search_for(kill: Kill) -> Search:
    """The labels that the switch is aimed at."""
    tenant, target = kill.tenant or "", kill.target or ""
    if kill.scope == "all":
        return Search(tenant, "tenant")
    if is_pattern(kill):
        return Search(tenant, kill.scope, pattern=target)
    return Search(tenant, kill.scope, target)
