"""Packs a partition's idle sessions into its store, and unpacks them again.

No event out may depend on which sessions are there. So a session with a deadline never moves out, its tenant
is still charged for one that has, and whatever concerns all sessions looks in the store too.
"""

from collections.abc import Iterable

from guardstream.agents.engine.adjustments import Adjustments
from guardstream.agents.engine.checkpoints import Codec, dump_session
from guardstream.agents.engine.compiled_policy import CompiledPolicy
from guardstream.agents.engine.idle_store import IdleRow, IdleStore
from guardstream.agents.engine.state import NEVER, SESSION_BYTES_MAX, Session


class IdleSessions:
    def __init__(self, store: IdleStore, codec: Codec) -> None:
        self.store = store
        self.adjustments = Adjustments()
        self.unsaved: dict[bytes, bytes] = {}
        """The rows of the sessions that have moved out since the last checkpoint."""
        self.pauses: dict[bytes, int] = {}
        """How long, in ms, each session that has come back was idle. Whoever moves sessions out empties this."""
        self.oldest = NEVER
        """No session in the store had its last event before this time."""
        self.codec = codec
        self.note_oldest()

    def put(self, sessions: Iterable[Session], policy: CompiledPolicy) -> list[Session]:
        """Store those that may move out, and return them."""
        packed = [(session, *forms) for session in sessions if (forms := self._pack(session, policy))]
        self.store.put((session.key, row) for session, row, _ in packed)
        for session, row, encoded in packed:
            self.unsaved[session.key] = encoded
            self.oldest = min(self.oldest, row.now)
        return [session for session, _, _ in packed]

    def take(self, key: bytes) -> IdleRow | None:
        if self.oldest == NEVER:
            return None
        self.unsaved.pop(key, None)
        return self.store.take(key)

    def unpack(self, key: bytes, row: IdleRow, policy: CompiledPolicy, faults: list[Exception]) -> Session:
        session = self.codec.session_from_row(key, row.session, row.now, faults)
        session.counted_size = row.size
        self.adjustments.catch_up(session, row.adjusted, policy)
        return session

    def note_oldest(self) -> None:
        self.oldest = next((now for now, _, _ in self.store.by_age()), NEVER)

    def _pack(self, session: Session, policy: CompiledPolicy) -> tuple[IdleRow, bytes] | None:
        """Its row for the store, and that row's bytes for the checkpoint."""
        if session.has_deadlines or not session.now:
            return None
        try:
            labels = [label for hook in policy.hooks["labels"] for label in hook(session)]
            row = IdleRow(
                session.now, session.counted_size, self.adjustments.last, labels, dump_session(session),
                session.first_offset,
            )  # fmt: skip
            # A larger row might be stored in parts, which a restore could not pass on one by one.
            return (row, encoded) if len(encoded := dump_session(row)) <= SESSION_BYTES_MAX else None
        except Exception:  # it stays in memory, and the checkpoint reports the fault
            return None
