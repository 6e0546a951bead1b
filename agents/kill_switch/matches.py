"""Reports what a new switch matches, among the sessions in memory and those that have moved out."""

import difflib
import heapq
from collections.abc import Callable, Iterable
from itertools import islice

from guardstream.agents.action_gate.agent import ActionGate
from guardstream.agents.action_gate.registry import Registry
from guardstream.agents.engine.idle_store import Search
from guardstream.agents.engine.partition import Partition
from guardstream.agents.engine.state import Run, Session
from guardstream.agents.kill_switch.hosts import switch_target
from guardstream.agents.kill_switch.names import names_in_run, names_in_session, runs_of, search_for
from guardstream.agents.kill_switch.switches import is_aimed_at, is_pattern, stops_runs
from guardstream.schemas.journal import Receipt
from guardstream.schemas.verdicts import EVERY_TENANT, Kill

EXAMPLES = 5
_NAMES_RANKED_MAX = 5000
_NAMES_COMPARED_MAX = 10


def targets(kill: Kill, name: str) -> bool:
    return kill.scope == "all" or name == kill.target or (is_pattern(kill) and is_aimed_at(kill, name))


def targets_session(kill: Kill, session: Session) -> bool:
    return any(targets(kill, name) for name in names_in_session(session, kill.scope))


def runs_to_stop(kill: Kill, session: Session) -> list[Run]:
    runs = runs_of(session) if stops_runs(kill) else ()
    return [
        run for run in runs if any(targets(kill, name) for name in names_in_run(session, run, kill.scope))
    ]


def report(partition: Partition, kill: Kill, reached: list[Session], receipt: Receipt) -> None:
    """Call this before the switch is applied. With `kill.session`, all that it reaches must be in `reached`."""
    tools, store = partition.policy.agent(ActionGate).tools, None if kill.session else partition.idle.store
    live = [names_in_session(session, kill.scope) for session in reached]
    names = set(_named_by_policy(tools, kill)).union(*live)
    if kill.scope == "tenant":  # it is known even if all of its runs have ended
        usage = partition.sessions.usage
        names.update(usage.keys() if store and kill.tenant == EVERY_TENANT else ())
        names.update([kill.tenant] if kill.tenant in usage and (store or reached) else [])

    def applies(name: str) -> bool:
        return kill.scope != "tool" or kill.mode == "stop" or tools.rules_for(name).spec.effect != "read"

    def with_idle(search: Search, wanted: Callable[[str], bool], most: int) -> set[str]:
        idle = store.names(search) if store else ()
        return {*filter(wanted, names), *islice(filter(wanted, idle), most)}

    targeted = with_idle(search_for(kill), lambda name: targets(kill, name) and applies(name), EXAMPLES)
    matched = (session for session, own in zip(reached, live, strict=True) if not targeted.isdisjoint(own))
    receipt.runs = sum(run.stop is None for session in matched for run in runs_to_stop(kill, session))
    if store and stops_runs(kill):
        receipt.runs += store.total(search_for(kill))
    receipt.known = (
        bool(targeted) or kill.scope == "all" or (kill.scope == "host" and _is_plausible_host(kill))
    )
    if is_pattern(kill):
        receipt.names = heapq.nsmallest(EXAMPLES, targeted)
    if not receipt.known:
        target = kill.target or ""
        too_long = 3 * len(target)
        short = Search(kill.tenant or "", kill.scope, shorter_than=too_long)
        found = with_idle(short, lambda name: len(name) < too_long and applies(name), _NAMES_RANKED_MAX)
        receipt.similar = similar_names(target, found)


def _is_plausible_host(kill: Kill) -> bool:
    """We cannot know which hosts agents use, so any valid one counts. A single word is more likely a typo."""
    host = switch_target(kill.target or "") or ""
    return "." in host or ":" in host or host in ("*", "localhost")


def similar_names(target: str, names: set[str]) -> list[str]:
    """`difflib` can take milliseconds over one long name, so it sees only those that share most letter pairs."""
    pairs = list(dict.fromkeys(target[at : at + 2] for at in range(len(target) - 1)))[-32:]
    ranked = heapq.nsmallest(_NAMES_RANKED_MAX, (name for name in names if len(name) < 3 * len(target)))
    closest = heapq.nlargest(_NAMES_COMPARED_MAX, ranked, key=lambda name: sum(map(name.__contains__, pairs)))
    return difflib.get_close_matches(target, closest)


def _named_by_policy(registry: Registry, kill: Kill) -> Iterable[str]:
    tools = registry.listed()
    if kill.scope == "credential":
        return (name for tool in tools.values() for name in (*tool.secrets, tool.audience) if name)
    return tools if kill.scope == "tool" else ()
