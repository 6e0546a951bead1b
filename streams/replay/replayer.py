"""Judges recorded events. Each session keeps its own clock, so files need not be in order of time."""

import asyncio
from datetime import UTC, datetime

from guardstream.agents.engine import expiry, judging, ordering
from guardstream.agents.engine.checkpoints import dump_session
from guardstream.agents.engine.compiled_policy import CompiledPolicy
from guardstream.agents.engine.idle import IdleSessions
from guardstream.agents.engine.idle_store import DictStore, IdleRow
from guardstream.agents.engine.outbox import Item, NoAudit
from guardstream.agents.engine.partition import Partition
from guardstream.agents.engine.state import Session
from guardstream.schemas.events import Event, session_key
from guardstream.schemas.journal import Unreadable
from guardstream.streams.environment.logs import log_guards
from guardstream.streams.idle.sqlite_store import SqliteStore
from guardstream.streams.models.stage import ModelStage
from guardstream.streams.policy.compiling import compiler_for

_SESSIONS_IN_MEMORY = 10_000


class Replayer:
    """Breakers, which count across sessions, do not run here."""

    def __init__(self, policy: CompiledPolicy) -> None:
        self._codec = compiler_for(policy.key).codec
        self._partition = Partition(0, policy, IdleSessions(DictStore(), self._codec))
        self._input = policy.settings.input
        self.out = self._partition.out
        self.out.audit = NoAudit()
        self._loop = asyncio.Runner()
        self._models = ModelStage() if self._input.model else None
        if self._models is not None:
            self._loop.run(self._models.prepare(self._input))
        self._sessions: dict[bytes, Session] = {}
        self._shelve_at = _SESSIONS_IN_MEMORY
        # A recording never says that a session is over, so quiet ones move to a temporary file.
        self._shelf: SqliteStore | None = None

    def feed(self, record: Event | Unreadable, where: str) -> None:
        self.out.begin(self.out.offset + 1)
        time = 0
        if not isinstance(record, Unreadable) and record.time:
            try:
                time = milliseconds(record.time)
            except ValueError:
                message = "Expected a time in RFC 3339, such as 2030-01-31T09:30:00Z - at `$.time`."
                record = Unreadable(record.tenant, record.session, record.id, where, "event.invalid", message)
        if isinstance(record, Unreadable):
            judging.refuse_unreadable(self._partition, record)
            return
        key = session_key(record.tenant, record.session)
        session = self._sessions.get(key) or self._unshelve(key)
        if session is not None and time > session.now and not expiry.advance(self._partition, session, time):
            del self._sessions[key]
            session = None
        if session is None:
            self._make_room()
            session = self._sessions[key] = Session(key, record.tenant, record.session, time, time)
        session.now = max(session.now, time)
        self.out.time = session.now
        ordering.accept(self._partition, session, record)
        while self.out.batch.to_score and self._models is not None:
            _, event = self.out.batch.to_score.pop(0)
            score = self._loop.run(self._models.score(event, self._input))
            ordering.take_score(self._partition, session, score.event, score.score)

    def take(self) -> list[Item]:
        """The events out so far."""
        batch = self.out.drain()
        log_guards(batch)
        return batch.items

    def finish(self, key: bytes | None = None) -> None:
        """End one session, or all: whatever still waits is refused, and open streams are cut."""
        for ending in list(self._sessions) if key is None else [key]:
            if (session := self._sessions.pop(ending, None)) is not None:
                expiry.close(self._partition, session)

    def close(self) -> None:
        if self._shelf is not None:
            self._shelf.close()
        if self._models is not None:
            self._loop.run(self._models.close())
        self._loop.close()

    def _unshelve(self, key: bytes) -> Session | None:
        if self._shelf is None or (row := self._shelf.take(key)) is None:
            return None
        self._make_room()
        session = self._sessions[key] = self._codec.load_session(row.session)
        return session

    def _make_room(self) -> None:
        if len(self._sessions) < self._shelve_at:
            return
        self._shelf = self._shelf or SqliteStore()
        older = list(self._sessions.values())[: len(self._sessions) // 2]
        quiet = [self._sessions.pop(session.key) for session in older if not session.has_deadlines]
        # A replay has no switches, quotas or changes of policy, so the rows need nothing but the sessions.
        self._shelf.put((one.key, IdleRow(one.now, 0, 0, [], dump_session(one))) for one in quiet)
        self._shelve_at = max(_SESSIONS_IN_MEMORY, 2 * len(self._sessions))


def milliseconds(text: str) -> int:
    moment = datetime.fromisoformat(text.strip().upper())
    return max(1, int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000))
