"""What a change of policy does to sessions' state. An idle session is adjusted only when it comes back."""

from typing import Any

import msgspec

from guardstream.agents.engine.checkpoints import Adjustment
from guardstream.agents.engine.compiled_policy import CompiledPolicy
from guardstream.agents.engine.state import Session


def between(before: CompiledPolicy, after: CompiledPolicy) -> dict[str, Any]:
    """What each agent must do to a session, by the agent's name, and as it will be after a restore."""
    asked = {kind.__name__: agent.adjustment(before) for kind, agent in after.agents.items()}
    needed = {name: what for name, what in asked.items() if what}
    return msgspec.json.decode(msgspec.json.encode(needed), type=dict[str, Any])


def adjust(session: Session, by_agent: dict[str, Any], policy: CompiledPolicy) -> bool:
    """Returns whether the session changed."""
    is_changed = False
    for kind, agent in policy.agents.items():
        if what := by_agent.get(kind.__name__):
            is_changed |= agent.adjust(session, what)
    return is_changed


class Adjustments:
    """The changes of policy, numbered, so that a session that comes back can go through those that it missed."""

    def __init__(self) -> None:
        self.kept: list[Adjustment] = []
        """Those that an idle session may have missed, and the last one."""

    @property
    def last(self) -> int:
        return self.kept[-1].number if self.kept else 0

    def add(self, by_agent: dict[str, Any], now: int, oldest: int) -> None:
        """`oldest` is the earliest time at which an idle session had its last event."""
        new = Adjustment(self.last + 1, now, by_agent)
        self.kept = [*(one for one in self.kept if one.time >= oldest), new]

    def catch_up(self, session: Session, number: int, policy: CompiledPolicy) -> None:
        for one in self.kept:
            if one.number > number:
                adjust(session, one.by_agent, policy)
