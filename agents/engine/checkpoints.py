"""The layout of a partition's checkpoint: rows of bytes, which every runner stores as they are.

A session's row has the session's key, which is UTF-8, and holds a `Session` or an `IdleRow`.
Every other key begins with a byte that never occurs in UTF-8:
0xf9 to 0xfe are taken, and a new store uses 0xff followed by its name.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol, TypedDict

import msgspec

from guardstream.agents.engine.slots import Slot
from guardstream.agents.engine.state import Call, Member, Note, Recent, Run, Session, Stream
from guardstream.schemas.errors import GuardstreamError
from guardstream.schemas.journal import PolicyChange, Stamp

CHECKPOINT_FORMAT = 4
"""Format 3 had no deadlines in working time. Format 2 also had no idle sessions, and another row for a switch's
sweep. For format 1, see `Migration`."""

HEAD, SETTINGS = b"\xffhead", b"\xffsettings"
PART = b"\xfa"
"""For a runner that must store a large row in parts."""
CANDIDATE = b"\xfe"
"""Before each key of the engine that runs a policy in shadow."""
_FIRST_RESERVED = b"\xf9"

dump = msgspec.json.Encoder().encode
dump_session = msgspec.msgpack.Encoder().encode


class Erasure(msgspec.Struct):
    """The erasure of a tenant, while some of its sessions are still stored."""

    offset: int
    """Its place in the journal. Sessions that began later are spared."""
    after: bytes
    """The key of the last session that it has come to."""


class Backlog(msgspec.Struct):
    """The sessions that have yet to be removed: see `removal.py`."""

    erasures: dict[str, Erasure] = {}
    """By tenant."""
    has_expired: bool = False

    def __bool__(self) -> bool:
        return self.has_expired or bool(self.erasures)


class Head(msgspec.Struct):
    format: int = CHECKPOINT_FORMAT
    position: int = 0
    clock: int = 0
    marks: dict[int, Stamp] = {}
    """How far each source of copied records has been applied."""
    paused_ms: int = 0
    paused_until: int = 0
    copied_until: bytes | None = None
    """While a candidate is being given its sessions, the key of the last one: see `copying.py`."""
    backlog: Backlog = msgspec.field(default_factory=Backlog)


class Adjustment(msgspec.Struct):
    """What one change of policy does to sessions: see `adjustments.py`."""

    number: int
    time: int
    by_agent: dict[str, Any]
    """By the name of the agent's class."""


class StoredPolicies(msgspec.Struct):
    policies: list[PolicyChange]
    adjustments: list[Adjustment] = []


class Migration(Protocol):
    """Reads what an earlier release stored. Sessions are rewritten as they change, so formats mix for a while."""

    def upgrade_head(self, head: bytes) -> dict[bytes, bytes]:
        """The rows that take the place of a head of format 1."""

    def upgrade_session(self, row: bytes) -> bytes:
        """Raises for a row that is not of format 1."""


class Codec:
    """Reads rows, with each slot's value as the type that its agent declared."""

    def __init__(self, slots: Iterable[Slot[Any, Any]], migration: Migration) -> None:
        self._migration = migration
        self._decode: Callable[[bytes], Session] = msgspec.msgpack.Decoder(_session_type(list(slots))).decode

    def split(self, rows: Mapping[bytes, bytes]) -> tuple[Head, dict[bytes, bytes], dict[bytes, bytes]]:
        """A checkpoint's head, its sessions' rows, and all its other rows."""
        sessions = {key: row for key, row in rows.items() if is_session_key(key)}
        others = {key: row for key, row in rows.items() if key not in sessions}
        if not rows:
            return Head(), sessions, others
        if (stored := msgspec.json.decode(rows[HEAD])["format"]) == 1:
            others |= self._migration.upgrade_head(rows[HEAD])
        elif stored not in range(2, CHECKPOINT_FORMAT + 1):
            raise GuardstreamError(
                f"The stored state has format {stored}; this release reads 1 to {CHECKPOINT_FORMAT}."
            )
        return msgspec.json.decode(others[HEAD], type=Head), sessions, others

    def load_session(self, row: bytes) -> Session:
        try:
            return self._decode(row)
        except msgspec.ValidationError:  # a row begins with its format, so an older one fails at once
            return self._decode(self._migration.upgrade_session(row))

    def session_from_row(self, key: bytes, row: bytes, now: int, faults: list[Exception]) -> Session:
        try:
            return self.load_session(row)
        except Exception as error:
            faults.append(error)
            return _lost_session(key, now)


def session_row(session: Session, faults: list[Exception]) -> bytes:
    """One session that cannot be written must not cost the others their checkpoint."""
    try:
        return dump_session(session)
    except Exception as error:
        faults.append(error)
        return dump_session(_lost_session(session.key, session.now))


def is_session_key(key: bytes) -> bool:
    return key < _FIRST_RESERVED


def under(prefix: bytes, rows: Mapping[bytes, bytes]) -> dict[bytes, bytes]:
    """The rows whose keys have this prefix, by the rest of the key."""
    return {key[len(prefix) :]: value for key, value in rows.items() if key.startswith(prefix)}


def _lost_session(key: bytes, now: int) -> Session:
    """Starting it afresh would forget its taint, its budgets and the writes that it has made."""
    tenant, _, name = key.decode(errors="replace").partition("/")
    return Session(key, tenant, name, now, now, is_lost=True)


def _session_type(slots: list[Slot[Any, Any]]) -> Any:
    """A subclass of `Session` in which every `states`, at any depth, has the types of these slots."""

    def typed(row: type[msgspec.Struct], **parts: Any) -> Any:
        if "states" in row.__struct_fields__:
            kinds = {slot.name: slot.kind for slot in slots if slot.owner is row}
            parts["states"] = TypedDict(f"{row.__name__}States", kinds, total=False)  # type: ignore[operator]
        fields = [
            (one.name, parts[one.name], msgspec.field(default_factory=one.default_factory))
            for one in msgspec.structs.fields(row)
            if one.name in parts
        ]
        return msgspec.defstruct(row.__name__, fields, bases=(row,))

    def by(key: type, value: type) -> Any:
        return dict[key, value]  # type: ignore[valid-type]

    return typed(
        Session,
        recent=typed(Recent, notes=by(bytes, typed(Note))),
        runs=by(str, typed(Run, members=by(str, typed(Member)))),
        calls=by(str, typed(Call)),
        streams=by(str, typed(Stream)),
    )
