"""The kill switches in force, and what they match. Gateways refuse with this same code."""

from collections.abc import Iterator

from guardstream.schemas.journal import SwitchChange
from guardstream.schemas.verdicts import EVERY_TENANT, Decision, Kill, Reason


class Switches:
    def __init__(self, by_key: dict[str, Kill] | None = None) -> None:
        self.by_key: dict[str, Kill] = {}
        self._by_target: dict[tuple[str, str | None], dict[str, Kill]] = {}
        for key, kill in (by_key or {}).items():
            self.change(SwitchChange(key, kill))

    def change(self, change: SwitchChange) -> None:
        if old := self.by_key.pop(change.key, None):
            peers = self._by_target[_target(old)]
            del peers[change.key]
            if not peers:
                del self._by_target[_target(old)]
        if change.kill is not None:
            self.by_key[change.key] = change.kill
            self._by_target.setdefault(_target(change.kill), {})[change.key] = change.kill

    def in_force(self, now_ms: int) -> Iterator[tuple[str, Kill]]:
        return ((key, kill) for key, kill in self.by_key.items() if not is_expired(kill, now_ms))

    def match(
        self, now_ms: int, tenant: str, session: str, run: str | None, agent: str | None, tool: str | None
    ) -> Kill | None:
        """The widest switch that covers an event."""
        names = {"all": None, "tenant": tenant, "session": session, "run": run, "agent": agent, "tool": tool}
        for target in names.items():
            if peers := self._by_target.get(target):
                for kill in peers.values():
                    if reaches(kill, tenant, session) and not is_expired(kill, now_ms):
                        return kill
        return None


def reaches(kill: Kill, tenant: str, session: str) -> bool:
    return kill.tenant in (EVERY_TENANT, tenant) and kill.session in (None, session)


def is_expired(kill: Kill, now_ms: int) -> bool:
    return kill.expires is not None and kill.expires.timestamp() * 1000 <= now_ms


def ruling(kill: Kill) -> tuple[Decision, Reason]:
    """A switch on a tool refuses that call and lets the run go on. Any other stops the run."""
    what = "everything" if kill.scope == "all" else f"this {kill.scope}"
    message = f"A kill switch is set on {what}" + (f": {kill.reason}" if kill.reason else ".")
    return "deny" if kill.scope == "tool" else "stop", Reason(f"kill.{kill.scope}", "critical", message)


def _target(kill: Kill) -> tuple[str, str | None]:
    return kill.scope, None if kill.scope == "all" else kill.target
