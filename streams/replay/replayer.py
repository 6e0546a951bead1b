"""Judges recorded events. Each session keeps its own clock, so files need not be in order of time."""

import asyncio
import sqlite3
from datetime import UTC, datetime

from guardstream.agents.outbox import Item
from guardstream.agents.rules import Rules
from guardstream.agents.sequencer import Sequencer
from guardstream.agents.state import NEVER, Session, dump_session, load_session
from guardstream.schemas.events import Event, session_key
from guardstream.schemas.journal import Unreadable
from guardstream.streams.logs import log_guards
from guardstream.streams.scoring import ModelStage

_SESSIONS_IN_MEMORY = 10_000


class Replayer:
    """Breakers, which count across sessions, do not run here."""

    def __init__(self, rules: Rules) -> None:
        self._judge = Sequencer(0, rules)
        self.out = self._judge.out
        self._loop = asyncio.Runner()
        self._models = ModelStage() if rules.policy.input.model else None
        if self._models is not None:
            self._loop.run(self._models.prepare(rules.policy.input))
        self._sessions: dict[bytes, Session] = {}
        self._shelve_at = _SESSIONS_IN_MEMORY
        # A recording never says that a session is over, so quiet ones move to a temporary file.
        self._shelf: sqlite3.Connection | None = None

    def feed(self, record: Event | Unreadable, where: str) -> None:
        self.out.offset, self.out.index = self.out.offset + 1, 0
        time = 0
        if not isinstance(record, Unreadable) and record.time:
            try:
                time = _milliseconds(record.time)
            except ValueError:
                message = "Expected a time in RFC 3339, such as 2030-01-31T09:30:00Z - at `$.time`."
                record = Unreadable(record.tenant, record.session, record.id, where, "event.invalid", message)
        if isinstance(record, Unreadable):
            self._judge.refuse_unreadable(record)
            return
        key = session_key(record.tenant, record.session)
        session = self._sessions.get(key) or self._unshelve(key)
        if session is not None and time > session.now:
            last_active = session.now
            self._judge.fire(session, time)
            if last_active and time - last_active >= self._judge.rules.idle_ms:
                self.finish(key)
                session = None
        if session is None:
            self._make_room()
            session = self._sessions[key] = Session(key, record.tenant, record.session, time, time)
        session.now = max(session.now, time)
        self.out.audit.time = session.now
        self._judge.accept(session, record)
        while self.out.to_score and self._models is not None:
            _, event = self.out.to_score.pop(0)
            score = self._loop.run(self._models.score(event, self._judge.rules.policy.input))
            self._judge.scored(session, score.event, score.score)

    def take(self) -> list[Item]:
        """The events out so far."""
        items = self.out.take()
        log_guards(self.out)
        self.out.discard()
        return items

    def finish(self, key: bytes | None = None) -> None:
        """End one session, or all: whatever still waits is refused, and open streams are cut."""
        for ending in list(self._sessions) if key is None else [key]:
            if (session := self._sessions.pop(ending, None)) is not None:
                self._judge.fire(session, NEVER)

    def close(self) -> None:
        if self._shelf is not None:
            self._shelf.close()
        if self._models is not None:
            self._loop.run(self._models.close())
        self._loop.close()

    def _unshelve(self, key: bytes) -> Session | None:
        if self._shelf is None:
            return None
        rows = self._shelf.execute("DELETE FROM shelf WHERE key = ? RETURNING value", (key,)).fetchall()
        if not rows:
            return None
        self._make_room()
        session = self._sessions[key] = load_session(rows[0][0])
        return session

    def _make_room(self) -> None:
        if len(self._sessions) < self._shelve_at:
            return
        if self._shelf is None:
            self._shelf = sqlite3.connect("")
            self._shelf.execute("CREATE TABLE shelf (key BLOB PRIMARY KEY, value BLOB)")
        older = list(self._sessions.values())[: len(self._sessions) // 2]
        quiet = [session.key for session in older if not session.has_deadlines]
        rows = ((key, dump_session(self._sessions.pop(key))) for key in quiet)
        self._shelf.executemany("INSERT INTO shelf VALUES (?, ?)", rows)
        self._shelve_at = max(_SESSIONS_IN_MEMORY, 2 * len(self._sessions))


def _milliseconds(text: str) -> int:
    moment = datetime.fromisoformat(text.strip().upper())
    return max(1, int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000))
