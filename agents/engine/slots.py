"""How a stream agent keeps state and sets deadlines. The engine stores and restores all of it."""

from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar

from guardstream.agents.engine.state import Session


class _Owner(Protocol):
    states: dict[str, Any]


Owner = TypeVar("Owner", bound=_Owner)
Value = TypeVar("Value")


class Slot(Generic[Owner, Value]):
    """One piece of an agent's state, which lives as long as its owner.

    The owner is a `Session`, `Run`, `Member`, `Call`, `Stream` or `Note`, or an event's `Context`. The value
    is of any type that msgspec can store, and `name` is its key in a checkpoint. It draws on the session's
    budget of bytes, so give each collection in it a bound at which the agent gets stricter.
    """

    def __init__(
        self, owner: type[Owner], name: str, kind: type[Value], make: Callable[[], Value] | None = None
    ) -> None:
        self.owner, self.name, self.kind = owner, name, kind
        self._make = make or kind

    def of(self, owner: Owner) -> Value:
        """The value, which is made if there is none yet."""
        if (value := owner.states.get(self.name)) is None:
            value = owner.states[self.name] = self._make()
        return value

    def peek(self, owner: Owner) -> Value | None:
        return owner.states.get(self.name)

    def put(self, owner: Owner, value: Value) -> None:
        owner.states[self.name] = value

    def clear(self, owner: Owner) -> None:
        owner.states.pop(self.name, None)


class Deadline:
    """A kind of timer. A session can have many of one kind, told apart by `key`.

    It runs on the journal's clock, and goes on running while the guard is away.
    """

    def __init__(self, name: str) -> None:
        self.name = name

    def set(self, session: Session, key: str, seconds: float) -> int:
        """Start the timer, or move it. Returns when it is due."""
        return self.set_at(session, key, session.deadline(int(seconds * 1000)))

    def set_at(self, session: Session, key: str, due: int) -> int:
        session.timers[f"{self.name}:{key}"] = due
        session.due = min(session.due, due)
        return due

    def due(self, session: Session, key: str) -> int | None:
        return session.timers.get(f"{self.name}:{key}")

    def cancel(self, session: Session, key: str) -> None:
        session.timers.pop(f"{self.name}:{key}", None)
