"""One journal partition: its sessions, clock, switches and policy, as a function of its entries.

The same entries always give the same events out, whether or not a checkpoint and a restore came
between them. Every runner relies on that, and nothing else, to recover from a crash.
"""

import heapq
from collections.abc import Iterable

import msgspec

from guardstream.agents.judge import Judge
from guardstream.agents.outbox import RECEIPT_KEY
from guardstream.agents.rules import Rules
from guardstream.agents.state import NEVER, Session, dump_session, load_session
from guardstream.agents.sweep import sweep
from guardstream.agents.switches import Switches, is_expired
from guardstream.schemas.errors import GuardstreamError
from guardstream.schemas.events import Event, session_key
from guardstream.schemas.journal import (
    Control,
    Entry,
    PolicyChange,
    Receipt,
    SessionQuery,
    Stamp,
    SwitchChange,
    Tick,
    Unreadable,
)
from guardstream.schemas.policy import Policy
from guardstream.schemas.verdicts import Kill, Reason

STATE_FORMAT = 1

# A session's key holds a slash, and these do not.
_HEAD, _SETTINGS = b"head", b"settings"

Row = tuple[bytes, bytes | None]
"""A key of the stored state, with its value or None for a deletion."""


class _Head(msgspec.Struct):
    format: int
    position: int = 0
    clock: int = 0
    marks: dict[int, Stamp] = {}


class _Settings(msgspec.Struct):
    switches: dict[str, Kill]
    policies: list[PolicyChange]
    """Those that open streams still use, and last the one in force."""


class Engine:
    def __init__(self, partition: int, key: bytes, rows: dict[bytes, bytes] | None = None) -> None:
        self._key = key
        self.judge = Judge(partition, Rules(Policy(), key))
        self.out = self.judge.out
        self.position = 0
        self.clock = 0
        self.sessions: dict[bytes, Session] = {}
        self._marks: dict[int, Stamp] = {}
        self._policies: list[PolicyChange] = []
        self._broken_policy: Reason | None = None
        self._timers: list[tuple[int, bytes]] = []
        self._dirty: set[bytes] = set()
        if rows:
            self._restore(rows)

    @property
    def next_due(self) -> int:
        """No deadline falls before this time. The runner appends a tick when it has come."""
        return self._timers[0][0] if self._timers else NEVER

    def apply(self, entries: Iterable[Entry]) -> None:
        """Judge the entries from `position` on. What they cause collects in `out`."""
        out, marks = self.out, self._marks
        for offset, time, record, stamp, ticket in entries:
            if offset < self.position:
                continue
            self.position = offset + 1
            if stamp is not None:
                # Copies are made at least once. A later time with an earlier offset is a recreated topic.
                mark = marks.get(stamp[0])
                if mark is None or stamp[2] > mark[2]:
                    marks[stamp[0]] = stamp
                elif stamp[1] > mark[1]:
                    marks[stamp[0]] = stamp[0], stamp[1], mark[2]
                else:
                    continue
            out.offset, out.index = offset, 0
            if time > self.clock:
                self._advance(time, resumed=type(record) is Tick and record.resumed)
            if isinstance(record, Control):
                self._control(record, stamp, ticket)
            else:
                self._event(record, ticket)

    def checkpoint(self) -> list[Row]:
        """The rows that changed since the last call. They must be stored all together or not at all."""
        dirty, self._dirty = self._dirty, set()
        rows: list[Row] = []
        if _SETTINGS in dirty:
            dirty.remove(_SETTINGS)
            rows.append(
                (_SETTINGS, msgspec.json.encode(_Settings(self.judge.switches.by_key, self._policies)))
            )
        sessions = self.sessions
        rows += [(key, dump_session(sessions[key]) if key in sessions else None) for key in dirty]
        rows.append((_HEAD, msgspec.json.encode(_Head(STATE_FORMAT, self.position, self.clock, self._marks))))
        return rows

    def _restore(self, rows: dict[bytes, bytes]) -> None:
        head = msgspec.json.decode(rows.pop(_HEAD), type=_Head)
        if head.format != STATE_FORMAT:
            raise GuardstreamError(
                f"The stored state has format {head.format}; this release reads {STATE_FORMAT}."
            )
        self.position, self.clock, self._marks = head.position, head.clock, head.marks
        if stored := rows.pop(_SETTINGS, None):
            settings = msgspec.json.decode(stored, type=_Settings)
            self.judge.switches = Switches(settings.switches)
            for change in settings.policies:
                self._adopt(change)
        self.sessions = {key: load_session(value) for key, value in rows.items()}
        self._arm_all()

    def _event(self, event: Event, ticket: str | None) -> None:
        key = session_key(event.tenant, event.session)
        session = self.sessions.get(key)
        if self._broken_policy is not None:
            self.judge.refuse(event, self._broken_policy, ticket)
            return
        if session is None:
            limit = self.judge.rules.policy.sessions.per_partition
            if len(self.sessions) >= limit:
                full = f"This partition holds {limit:,} live sessions (`sessions.per_partition`)."
                self.judge.refuse(event, Reason("event.capacity", "error", full), ticket)
                return
            session = self.sessions[key] = Session(key, event.tenant, event.session, self.clock, self.clock)
            self._arm(session)
        session.now, due = self.clock, session.due
        self.judge.accept(session, event, ticket)
        self._dirty.add(key)
        if session.due < due:
            heapq.heappush(self._timers, (session.due, key))

    def _control(self, record: Control, stamp: Stamp | None, ticket: str | None) -> None:
        if type(record) is Unreadable:
            self.judge.refuse_unreadable(record, ticket)
            return
        since = None
        if type(record) is SwitchChange:
            self._change_switch(record, stamp[1] if stamp else 0)
        elif type(record) is PolicyChange:
            self._change_policy(record)
        elif type(record) is SessionQuery:
            session = self.sessions.get(session_key(record.tenant, record.session))
            since = session.since if session else None
        if ticket is not None:
            self.out.reply(ticket, len(self.out.items), since)

    def _change_switch(self, change: SwitchChange, source_offset: int) -> None:
        self.judge.switches.change(change)
        self._dirty.add(_SETTINGS)
        receipt = Receipt(source_offset, self.out.partition, False, 0, [], [])
        if change.kill is not None and not is_expired(change.kill, self.clock):
            for session in sweep(self.judge, self.sessions.values(), change.kill, receipt):
                self._dirty.add(session.key)
                self._arm(session)
        self.out.items.append((RECEIPT_KEY, receipt))

    def _change_policy(self, change: PolicyChange) -> None:
        in_use = {stream.policy for session in self.sessions.values() for stream in session.streams.values()}
        for old in self._policies:
            if old.version not in in_use:
                self.judge.versions.pop(old.version, None)
        self._policies = [old for old in self._policies if old.version in in_use - {change.version}]
        self._adopt(change)
        self._dirty.add(_SETTINGS)
        self._arm_all()

    def _adopt(self, change: PolicyChange) -> None:
        self._policies.append(change)
        try:
            rules = Rules(msgspec.convert(change.document, Policy), self._key, change.version)
        except ValueError as error:
            self.out.faults.append(error)
            message = f"Policy {change.version} cannot be loaded by this worker, so nothing is allowed."
            self._broken_policy = Reason("event.policy", "critical", message)
            rules = Rules(Policy(), self._key, change.version)
        else:
            self._broken_policy = None
        self.judge.rules = self.judge.versions[change.version] = rules

    def _advance(self, time: int, resumed: bool) -> None:
        if resumed:
            self._postpone(time - self.clock)
        self.clock = time
        timers = self._timers
        while timers and timers[0][0] <= time:
            due, key = heapq.heappop(timers)
            session = self.sessions.get(key)
            if session is None or session.due != due:
                continue
            # A timer may be early. Acting only on an exact one keeps the order the same after a restore.
            if self._true_due(session) == due:
                self._dirty.add(key)
                if due == session.now + self.judge.rules.idle_ms:
                    self.judge.fire(session, NEVER)
                    del self.sessions[key]
                    continue
                self.judge.fire(session, due)
            self._arm(session)

    def _postpone(self, outage_ms: int) -> None:
        for session in self.sessions.values():
            if session.waiting or session.streams:
                self._dirty.add(session.key)
                for stream in session.streams.values():
                    stream.due += outage_ms
                for held in (
                    *session.waiting.values(),
                    *(s.early.values() for s in session.streams.values()),
                ):
                    for early in held:
                        early.due += outage_ms

    def _true_due(self, session: Session) -> int:
        idle = session.now + self.judge.rules.idle_ms
        return min(idle, self.judge.next_due(session)) if session.waiting or session.streams else idle

    def _arm(self, session: Session) -> None:
        session.due = self._true_due(session)
        heapq.heappush(self._timers, (session.due, session.key))

    def _arm_all(self) -> None:
        self._timers.clear()
        for session in self.sessions.values():
            self._arm(session)
