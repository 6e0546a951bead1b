"""Applies one partition's journal entries in order, and checkpoints the state that they leave.

The same entries always give the same events out, whether or not a checkpoint and a restore came
between them, and whichever sessions were moved out of memory. Every runner relies on that, and nothing else,
to recover from a crash.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import get_args

import msgspec

from guardstream.agents.engine import (
    boundary,
    checkpoints,
    control,
    copying,
    expiry,
    ordering,
    removal,
    shadow,
    timers,
    waiting,
)
from guardstream.agents.engine.checkpoints import CANDIDATE, HEAD, SETTINGS, StoredPolicies, is_session_key
from guardstream.agents.engine.compiler import Compiler
from guardstream.agents.engine.idle import IdleSessions
from guardstream.agents.engine.idle_store import StoreFailed
from guardstream.agents.engine.partition import Partition, StoredRow
from guardstream.agents.engine.policies import Policies
from guardstream.agents.engine.snapshot import Snapshot
from guardstream.agents.engine.state import Session
from guardstream.schemas.events import BaseEvent, Event, Input, Result, session_key
from guardstream.schemas.journal import (
    Control,
    Entry,
    Erase,
    PolicyChange,
    Record,
    Score,
    Stamp,
    SwitchChange,
    Tick,
    key_of,
)
from guardstream.schemas.verdicts import Reason

_EVENTS = frozenset(get_args(Event))
_HOUR_MS = 3600 * 1000
_LOST = Reason("event.error", "critical", "This session's state could not be stored. Start a new session.")


class Engine:
    def __init__(
        self, number: int, compiler: Compiler, rows: Mapping[bytes, bytes] | Snapshot | None = None
    ) -> None:
        """`rows` are the last checkpoint, if there is one."""
        snapshot = rows if isinstance(rows, Snapshot) else Snapshot().add((rows or {}).items())
        self._head, session_rows, other_rows = compiler.codec.split(snapshot.rows)
        idle = IdleSessions(snapshot.idle_store(), compiler.codec)
        self.partition = Partition(number, compiler.compile(compiler.policy_type()), idle, other_rows)
        self.out = self.partition.out
        self.sessions = self.partition.sessions.by_key
        """Those in memory."""
        self.policies = Policies(self.partition, compiler)
        self.position = self._head.position
        """The offset of the next entry."""
        self.candidate: Engine | None = None
        """A second engine, with its own sessions, for the policy that runs in shadow."""
        self._compiler = compiler
        self._changed_rows: dict[bytes, bytes | None] = {}
        self._open_store = snapshot.open_store
        self._candidate_keys: set[bytes] = set()
        """Those of its rows in the checkpoint that are not sessions."""
        self._restore(session_rows, other_rows, snapshot)
        self._note_work_left()

    @property
    def next_due(self) -> int:
        """No deadline falls before this time. The runner appends a tick when it has come."""
        partition = self.partition
        if self._head.copied_until is not None or any(one.wants_tick for one in partition.stores.values()):
            return partition.clock
        if partition.backlog or (self.candidate and self.candidate.partition.backlog):
            return partition.clock
        return min(partition.timers.earliest, partition.idle.oldest + partition.policy.idle_ms)

    @property
    def has_moved_out(self) -> bool:
        """Whether sessions have moved out since the last checkpoint. The next should not wait for an entry."""
        return bool(self.partition.idle.unsaved or (self.candidate and self.candidate.has_moved_out))

    def apply(self, entries: Iterable[Entry]) -> None:
        """Judge the entries from `position` on. What they cause collects in `out`. May raise `StoreFailed`."""
        partition = self.partition
        for offset, time, record, stamp, ticket in entries:
            if offset < self.position:
                continue
            self.position = offset + 1
            if stamp is not None and not self._is_new(stamp):
                continue
            candidate, start = self.candidate, self.out.begin(offset)
            try:
                if type(record) is Tick and record.resumed:
                    self._credit_outage(time, record.since)
                if time > partition.clock:
                    self._advance(time)
                if type(record) in _EVENTS:  # several times as fast as `isinstance`
                    self._apply_event(record, ticket)  # type: ignore[arg-type]
                else:
                    self._apply_control(record, stamp, ticket)  # type: ignore[arg-type]
            except StoreFailed:
                raise
            except Exception as error:
                self._refuse_failed(record, ticket, start, error)
            if candidate is not None and candidate is self.candidate:
                self._try_candidate(candidate, offset, time, record, start)

    def checkpoint(self) -> list[StoredRow]:
        """The rows that changed since the last call. They must be stored all together or not at all."""
        partition, head, faults = self.partition, self._head, self.out.batch.faults
        rows: list[StoredRow] = [
            (key, checkpoints.session_row(self.sessions[key], faults) if key in self.sessions else None)
            for key in partition.changed
        ]
        rows += partition.idle.unsaved.items()
        rows += self._changed_rows.items()
        partition.changed, partition.idle.unsaved, self._changed_rows = set(), {}, {}
        for store in partition.stores.values():
            rows += store.checkpoint()
        for key, value in self.candidate.checkpoint() if self.candidate else ():
            rows.append((CANDIDATE + key, value))
            if not is_session_key(key):
                (self._candidate_keys.discard if value is None else self._candidate_keys.add)(key)
        head.position, head.clock, head.paused_ms = self.position, partition.clock, partition.paused_ms
        return [*rows, (HEAD, checkpoints.dump(head))]

    def move_out(self, keys: Collection[bytes]) -> None:
        """Move these sessions out of memory, if they have no deadline. The runner may do so at any time."""
        self.partition.move_out(keys)

    def close(self) -> None:
        """Drop the idle sessions' store. The engine cannot be used afterwards."""
        self.partition.idle.store.close()
        if self.candidate:
            self.candidate.close()

    def _restore(
        self, session_rows: dict[bytes, bytes], other_rows: dict[bytes, bytes], snapshot: Snapshot
    ) -> None:
        partition = self.partition
        partition.clock = self.out.time = self._head.clock
        partition.paused_ms, partition.backlog = self._head.paused_ms, self._head.backlog
        if SETTINGS in other_rows:
            stored = msgspec.json.decode(other_rows[SETTINGS], type=StoredPolicies)
            partition.idle.adjustments.kept = stored.adjustments
            for change in stored.policies:
                self.policies.adopt(change)
        if of_candidate := snapshot.of_candidate():
            self.candidate = Engine(self.out.partition, self._compiler, of_candidate)
            partition.candidate_version = self.candidate.partition.policy.version
            self._candidate_keys = {key for key in of_candidate.rows if not is_session_key(key)}
        self._load_sessions(session_rows.items())
        self._upgrade()
        for session in self.sessions.values():
            partition.schedule(session)
            if session.scoring and isinstance(event := waiting.peek(session.scoring), Input | Result):
                request = partition.policy.first_answer("score_request", partition, session, event)
                self.out.batch.to_score.append((session.key, request.part if request else event))

    def _upgrade(self) -> None:
        """The next checkpoint stores the migrated sessions together with the new format's number."""
        partition = self.partition
        if self._head.format < 4 and partition.paused_ms:
            for session in self.sessions.values():
                if session.has_deadlines:
                    timers.to_working_time(session, partition.paused_ms)
                    partition.changed.add(session.key)
        self._head.format = checkpoints.CHECKPOINT_FORMAT

    def _load_sessions(self, rows: Iterable[tuple[bytes, bytes]]) -> None:
        partition, codec = self.partition, self._compiler.codec
        for key, row in rows:
            partition.sessions.add(codec.session_from_row(key, row, partition.clock, self.out.batch.faults))

    def _is_new(self, stamp: Stamp) -> bool:
        """Records are copied into the journal at least once, so the same one may come again."""
        source, offset, time = stamp
        mark = self._head.marks.get(source)
        if mark is None or time > mark[2]:  # a later time with an earlier offset is a recreated topic
            self._head.marks[source] = stamp
        elif offset > mark[1]:
            self._head.marks[source] = source, offset, mark[2]
        else:
            return False
        return True

    def _apply_event(self, event: Event, ticket: str | None) -> None:
        partition, key = self.partition, session_key(event.tenant, event.session)
        if self._head.copied_until is not None and key > self._head.copied_until:
            self._copy_out_of_turn(key)
        session, denial = partition.find(key), partition.policy_fault
        if session is None:
            denial = denial or partition.sessions.refusal(event.tenant, partition.policy.sessions)
        elif session.is_lost:
            session.now, denial = partition.clock, _LOST
            partition.changed.add(key)
        if denial is not None:
            boundary.refuse_event(partition, event, ticket, denial)
            return
        if session is None:
            session = Session(key, event.tenant, event.session, partition.clock, partition.clock)
            session.first_offset = self.out.offset
            partition.sessions.add(session)
            partition.schedule(session)
        if self._has_work_left:
            partition.catch_up(session)
        partition.wake(session)
        due = session.due
        ordering.accept(partition, session, event, ticket)
        # As `Partition.settle`, but without working out the next deadline, which may be left early.
        partition.changed.add(key)
        if session.size != session.counted_size:
            partition.sessions.recount(session)
        if session.due < due:
            partition.timers.push(session)
        if session.timers:
            partition.timed.add(key)

    def _apply_control(self, record: Control, stamp: Stamp | None, ticket: str | None) -> None:
        self.partition.source_offset, start = stamp[1] if stamp else 0, len(self.out.batch.items)
        try:
            data = control.serve(self.partition, record)
        finally:
            self._note_work_left()
        if type(record) is PolicyChange:
            self._change_policy(record)
        if type(record) in (PolicyChange, Tick):
            self._go_on_copying()
        if ticket is not None:
            # Whoever asks a question gets its answer, and none of the sessions' events out.
            is_question = data is not None or type(record) is Tick
            self.out.reply(ticket, len(self.out.batch.items) if is_question else start, data)

    def _note_work_left(self) -> None:
        self._has_work_left = any(store.wants_tick for store in self.partition.stores.values())

    def _refuse_failed(self, record: Record, ticket: str | None, start: int, error: Exception) -> None:
        """The record raised. It gets its refusal, and the partition goes on: see `boundary.py`."""
        partition, reason = self.partition, self.out.fault(error)
        if session := partition.find(key_of(record) or b""):
            boundary.refuse_pending(partition, session, reason)
            partition.settle(session)
        elif isinstance(record, SwitchChange | PolicyChange | Erase):
            for session in self.sessions.values():  # it may have changed any of them before it failed
                partition.settle(session)
        if isinstance(record, BaseEvent):
            boundary.refuse_event(partition, record, ticket, reason, start)
        elif ticket is not None:
            self.out.reply_with_error(ticket, f"This could not be done. {reason.message}")

    def _advance(self, time: int) -> None:
        partition = self.partition
        if time // _HOUR_MS != partition.clock // _HOUR_MS:
            partition.policy.notify("on_hour", partition, time)
        partition.clock = self.out.time = time
        expired: dict[bytes, Session] = {}
        while partition.timers.earliest <= time:
            due, key = partition.timers.pop()
            session = self.sessions.get(key)
            if session is None or session.due != due:
                continue
            # An entry may be early. Acting only on an exact one keeps the order the same after a restore.
            if timers.next_due(session, partition.policy.idle_ms, partition.paused_ms) != due:
                partition.schedule(session)
            elif not session.has_deadlines:
                expired[key] = session
            elif expiry.advance(partition, session, due):
                partition.settle(session)
            else:
                partition.forget(session)
        has_expired = expired or partition.idle.oldest <= time - partition.policy.idle_ms
        if has_expired and not partition.backlog.has_expired:  # a backlog waits for ticks
            removal.expire(partition, expired.values())

    def _credit_outage(self, time: int, since: int | None) -> None:
        """The time in which no engine ran counts against no session."""
        partition = self.partition
        outage_ms = time - max(partition.clock if since is None else since, self._head.paused_until)
        if outage_ms > 0 and partition.clock:
            partition.paused_ms, self._head.paused_until = partition.paused_ms + outage_ms, time

    def _change_policy(self, change: PolicyChange) -> None:
        partition = self.partition
        if self.candidate and (change.shadow or change.version == partition.candidate_version):
            ended = self.candidate.partition
            keys = {*self._candidate_keys, *ended.sessions.by_key, *ended.changed}
            keys.update(key for _, key, _ in ended.idle.store.by_age())
            self._changed_rows.update((CANDIDATE + key, None) for key in keys)
            self.candidate.close()
            self.candidate, self._candidate_keys, partition.candidate_version = None, set(), None
            self._head.copied_until = None
        if change.shadow == "start":
            self._start_candidate(change)
        elif change.shadow is None:
            self.policies.change(change)
            stored = StoredPolicies(self.policies.kept, partition.idle.adjustments.kept)
            self._changed_rows[SETTINGS] = checkpoints.dump(stored)

    def _start_candidate(self, change: PolicyChange) -> None:
        """It begins from copies of the live sessions, so that it knows their calls, counts and taint."""
        live, faults, self._head.copied_until = self.partition, self.out.batch.faults, b""
        self.candidate = engine = Engine(self.out.partition, self._compiler, Snapshot(self._open_store))
        live.candidate_version = change.version
        engine.partition.clock, engine.partition.paused_ms = live.clock, live.paused_ms
        engine._head.paused_until = self._head.paused_until
        live.policy.notify("on_candidate", live, engine.partition)
        engine._note_work_left()
        for kept in self.policies.kept:
            engine.policies.adopt(kept)
        engine._load_sessions(
            (key, checkpoints.session_row(one, faults))
            for key, one in self.sessions.items()
            if one.has_deadlines
        )
        engine.partition.changed = set(engine.sessions)
        engine._change_policy(PolicyChange(change.version, change.document))

    def _go_on_copying(self) -> None:
        """It waits for the work that is left on the live sessions, which a copy would otherwise miss."""
        is_ready = not self._has_work_left and not self.partition.backlog
        if self.candidate and (after := self._head.copied_until) is not None and is_ready:
            self._head.copied_until = copying.go_on(self.partition, self.candidate.partition, after)

    def _copy_out_of_turn(self, key: bytes) -> None:
        if self.candidate and (session := self.partition.find(key)):
            self.partition.catch_up(session)
            copying.copy(self.partition, self.candidate.partition, key)

    def _try_candidate(self, candidate: "Engine", offset: int, time: int, record: Record, start: int) -> None:
        follows = not isinstance(record, Control) or isinstance(record, Tick | SwitchChange | Score | Erase)
        try:
            candidate.apply([(offset, time, record if follows else Tick(), None, None)])
            shadow.compare(self.out, self.out.batch.items[start:], candidate.out.batch.items)
        except StoreFailed:
            raise
        except Exception as error:  # a candidate decides nothing, so its failure refuses nothing
            self.out.batch.faults.append(error)
        candidate.out.drain()
