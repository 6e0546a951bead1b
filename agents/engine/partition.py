"""The state of one journal partition, as the engine's parts and the stream agents share it."""

import heapq
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from guardstream.agents.engine import timers
from guardstream.agents.engine.checkpoints import Backlog, session_row
from guardstream.agents.engine.compiled_policy import CompiledPolicy
from guardstream.agents.engine.idle import IdleSessions
from guardstream.agents.engine.idle_store import tenant_of
from guardstream.agents.engine.outbox import Outbox
from guardstream.agents.engine.sessions import SessionTable
from guardstream.agents.engine.state import Session
from guardstream.schemas.verdicts import Reason

StoredRow = tuple[bytes, bytes | None]
"""A key of a checkpoint, with its value or None for a deletion."""


class Store:
    """What a stream agent keeps for a whole partition, beyond any one session.

    It is made from the last checkpoint's rows, and notes in `changed` those that the next one must write.
    `checkpoints.py` says which keys are free.
    """

    def __init__(self, out: Outbox, rows: Mapping[bytes, bytes]) -> None:
        self.changed: dict[bytes, bytes | None] = {}

    @property
    def wants_tick(self) -> bool:
        """Whether it has work left, which it goes on with at the next `Tick`."""
        return False

    def checkpoint(self) -> Iterable[StoredRow]:
        changed, self.changed = self.changed, {}
        return changed.items()


AnyStore = TypeVar("AnyStore", bound=Store)


class Partition:
    def __init__(
        self,
        number: int,
        policy: CompiledPolicy,
        idle: IdleSessions,
        rows: Mapping[bytes, bytes] | None = None,
    ) -> None:
        self.out = Outbox(number, policy.key)
        self.policy = policy
        self.policies = {policy.version: policy}
        """The one in force, and older ones that open streams began with."""
        self.policy_fault: Reason | None = None
        """Set while the policy in force cannot be loaded. Every event is then refused with it."""
        self.candidate_version: str | None = None
        self.clock = 0
        self.paused_ms = 0
        """How long the guard has been away or behind, in all."""
        self.source_offset = 0
        """Where the current record was copied from, if it was."""
        self.sessions = SessionTable()
        self.idle = idle
        for _, key, size in idle.store.by_age():
            self.sessions.charge(tenant_of(key), 1, size)
        self.backlog = Backlog()
        self.timers = timers.TimerQueue()
        self.changed: set[bytes] = set()
        """The sessions that the next checkpoint must write or delete."""
        self.timed: set[bytes] = set()
        """The sessions that may have an agent's timer."""
        self.judged_chunks: list[str] = []
        """Ids of chunks that other events may be waiting for. `ordering.release` empties it."""
        self.stores: dict[type, Any] = {
            kind: kind(self.out, rows or {}) for agent in policy.agents.values() for kind in agent.stores
        }

    def store(self, kind: type[AnyStore]) -> AnyStore:
        found: AnyStore = self.stores[kind]
        return found

    def find(self, key: bytes) -> Session | None:
        """The session with this key, in memory. One that has expired or been erased is removed instead."""
        if (session := self.sessions.by_key.get(key) or self.bring_back(key)) is None:
            return None
        erasure = self.backlog.erasures.get(session.tenant)
        if (erasure and session.first_offset < erasure.offset) or (
            0 < session.now <= self.clock - self.policy.idle_ms and not session.has_deadlines
        ):
            self.forget(session)
            return None
        return session

    def bring_back(self, key: bytes) -> Session | None:
        """The session with this key, which is brought back into memory if it has moved out."""
        if (session := self.sessions.by_key.get(key)) is None and (row := self.idle.take(key)):
            session = self.idle.unpack(key, row, self.policy, self.out.batch.faults)
            self.idle.pauses[key] = self.clock - row.now
            self.sessions.move_in(session)
            self.settle(session)
        return session

    def next_keys(self, after: bytes, most: int) -> list[bytes]:
        """In order, whether the sessions are in memory or not."""
        in_memory = (key for key in self.sessions.by_key if key > after)
        return heapq.nsmallest(most, [*in_memory, *self.idle.store.next_keys(after, most)])

    def copy_of(self, key: bytes) -> Session | None:
        """A copy of the session with this key, which stays where it is."""
        faults = self.out.batch.faults
        if session := self.sessions.by_key.get(key):
            return self.idle.codec.session_from_row(key, session_row(session, faults), self.clock, faults)
        row = self.idle.store.get(key)
        return self.idle.unpack(key, row, self.policy, faults) if row else None

    def move_out(self, keys: Iterable[bytes]) -> None:
        """Move these sessions out of memory, as far as they may be. It changes no event out."""
        by_key = self.sessions.by_key
        for session in self.idle.put(filter(None, map(by_key.get, keys)), self.policy):
            self.sessions.move_out(session)
            self.timed.discard(session.key)
            self.changed.discard(session.key)
        self.timers.prune(by_key.values())

    def catch_up(self, session: Session) -> None:
        """Call this before anything is judged in a session, so that the stores' unfinished work reaches it first."""
        self.policy.notify("catch_up", self, session)

    def wake(self, session: Session) -> None:
        """Bring the session up to the partition's clock, before it is worked on."""
        session.now, session.paused_ms = self.clock, self.paused_ms
        session.size_limit = self.sessions.size_limit(session, self.policy.sessions)

    def working_deadline(self, session: Session, delay_ms: int) -> int:
        """As `Session.deadline`, but in working time, for a wait or a stream: see `timers.py`."""
        return timers.shifted(session.deadline(delay_ms), -self.paused_ms)

    def settle(self, session: Session) -> None:
        """Call this after changing a session outside an event's or a deadline's handler."""
        self.changed.add(session.key)
        self.sessions.recount(session)
        self.schedule(session)

    def schedule(self, session: Session) -> None:
        session.due = timers.next_due(session, self.policy.idle_ms, self.paused_ms)
        self.timers.push(session)
        if session.timers:
            self.timed.add(session.key)

    def forget(self, session: Session) -> None:
        self.sessions.remove(session)
        self.timed.discard(session.key)
        self.changed.add(session.key)

    def forget_key(self, key: bytes) -> None:
        """As `forget`, wherever the session is, and without unpacking it."""
        if session := self.sessions.by_key.get(key):
            self.forget(session)
        elif row := self.idle.take(key):
            self.sessions.charge(tenant_of(key), -1, -row.size)
            self.changed.add(key)

    def sessions_with_timers(self) -> list[Session]:
        """In no fixed order."""
        by_key = self.sessions.by_key
        self.timed = {key for key in self.timed if by_key[key].timers}
        return [by_key[key] for key in self.timed]
