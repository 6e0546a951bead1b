"""The kill switches in force, and what they match. Gateways and clients refuse with this same code."""

from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase

from guardstream.agents.actions.registry import Registry
from guardstream.agents.actions.urls import host_matches, host_pattern
from guardstream.agents.actions.vetting import hosts_of
from guardstream.schemas.events import Action, Event, Input
from guardstream.schemas.journal import SwitchChange
from guardstream.schemas.verdicts import EVERY_TENANT, Decision, Kill, Reason

Name = tuple[str, str | None]
"""A scope, and what something is called in it."""

# These refuse one event and let the run go on.
NARROW_SCOPES = ("tool", "host", "source", "index")
_BY_PATTERN = ("host", "source")


class Switches:
    def __init__(self, by_key: dict[str, Kill] | None = None) -> None:
        self.by_key: dict[str, Kill] = {}
        self.on_change: list[Callable[[], None]] = []
        self._by_name: dict[Name, dict[str, Kill]] = {}
        for key, kill in sorted((by_key or {}).items()):
            self.change(SwitchChange(key, kill))

    def change(self, change: SwitchChange) -> None:
        if old := self.by_key.pop(change.key, None):
            peers = self._by_name[_filed_under(old)]
            del peers[change.key]
            if not peers:
                del self._by_name[_filed_under(old)]
        if change.kill is not None:
            self.by_key[change.key] = change.kill
            name = _filed_under(change.kill)
            peers = self._by_name.setdefault(name, {})
            last = next(reversed(peers), "")
            peers[change.key] = change.kill
            if change.key < last:  # kept in order, so that the same one of several answers after a restore
                self._by_name[name] = dict(sorted(peers.items()))
        for listener in self.on_change:
            listener()

    def in_force(self, now_ms: int) -> Iterator[tuple[str, Kill]]:
        return ((key, kill) for key, kill in self.by_key.items() if not is_expired(kill, now_ms))

    def expired(self, now_ms: int) -> list[str]:
        return [key for key, kill in self.by_key.items() if is_expired(kill, now_ms)]

    def revocation(self, now_ms: int, tenant: str, credential: str | None) -> Kill | None:
        """The switch that stops this credential, in every session."""
        for kill in self._by_name.get(("credential", credential), {}).values():
            if kill.mode == "stop" and reaches(kill, tenant, "") and not is_expired(kill, now_ms):
                return kill
        return None

    def judge(
        self, now_ms: int, event: Event, run: str | None, tools: Registry
    ) -> tuple[Decision, Reason, Kill] | None:
        """How the switches answer an event, or None if they let it be."""
        names: list[Name] = [("run", run), ("agent", event.agent), ("subject", event.subject)]
        names.append(("credential", event.credential))
        secrets, acts = [], False
        if type(event) is Action:
            tool = tools.rules_for(event.tool)
            secrets = [("credential", name) for name in (*tool.spec.secrets, tool.spec.audience) if name]
            acts = tool.spec.effect != "read"
            names.append(("tool", event.tool))
            if ("host", None) in self._by_name:
                names += [("host", host) for host in hosts_of(event, tool)]
        elif type(event) is Input:
            names += [("source", event.document), ("index", event.index_version)]
        if kill := self.match(now_ms, event.tenant, event.session, names, acts):
            return *ruling(kill), kill
        if secrets and (kill := self.match(now_ms, event.tenant, event.session, secrets, acts)):
            return "deny", ruling(kill)[1], kill
        return None

    def match(
        self, now_ms: int, tenant: str, session: str, names: Iterable[Name], acts: bool = False
    ) -> Kill | None:
        """The widest switch on any of these names. `acts` says that the thing writes or fetches."""
        found = None
        for scope, name in (("all", ""), ("tenant", tenant), ("session", session), *names):
            if name is None:
                continue
            for kill in self._by_name.get((scope, None if scope in _BY_PATTERN else name), {}).values():
                if (
                    reaches(kill, tenant, session)
                    and is_aimed_at(kill, name)
                    and not is_expired(kill, now_ms)
                ):
                    if kill.mode == "stop":
                        return kill
                    found = found or (kill if acts else None)
        return found


def reaches(kill: Kill, tenant: str, session: str) -> bool:
    return kill.tenant in (EVERY_TENANT, tenant) and kill.session in (None, session)


def is_aimed_at(kill: Kill, name: str) -> bool:
    """A switch on a host also covers its subdomains, and one on a source may be a pattern."""
    target = kill.target or ""
    if kill.scope == "host":
        pattern = host_pattern(target) or target
        return host_matches(name, pattern) or name.endswith(f".{pattern}")
    return kill.scope == "all" or name == target or (kill.scope == "source" and fnmatchcase(name, target))


def is_expired(kill: Kill, now_ms: int) -> bool:
    return kill.expires is not None and kill.expires.timestamp() * 1000 <= now_ms


def stops_runs(kill: Kill) -> bool:
    return kill.mode == "stop" and kill.scope not in NARROW_SCOPES


def ruling(kill: Kill) -> tuple[Decision, Reason]:
    what = "everything" if kill.scope == "all" else f"this {kill.scope}"
    kind = "kill" if kill.mode == "stop" else "read-only"
    message = f"A {kind} switch is set on {what}" + (f": {kill.reason}" if kill.reason else ".")
    return "stop" if stops_runs(kill) else "deny", Reason(f"kill.{kill.scope}", "critical", message)


def _filed_under(kill: Kill) -> Name:
    return kill.scope, None if kill.scope in _BY_PATTERN else "" if kill.scope == "all" else kill.target
