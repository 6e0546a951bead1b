"""The layout of a partition's checkpoint: rows of bytes, which every runner stores as they are."""

import msgspec

from guardstream.agents.breakers import Count
from guardstream.schemas.appeals import Appeal
from guardstream.schemas.errors import GuardstreamError
from guardstream.schemas.journal import PolicyChange, Stamp
from guardstream.schemas.verdicts import Kill

STATE_FORMAT = 1

# A session's row has the session's key, which is UTF-8. These bytes never occur in UTF-8.
HEAD, SETTINGS = b"\xffhead", b"\xffsettings"
SWITCH, COUNT, APPEAL, CANDIDATE = b"\xfb", b"\xfc", b"\xfd", b"\xfe"
FIRST_RESERVED = SWITCH

Row = tuple[bytes, bytes | None]
"""A key of the stored state, with its value or None for a deletion."""


class Head(msgspec.Struct):
    format: int = STATE_FORMAT
    position: int = 0
    clock: int = 0
    marks: dict[int, Stamp] = {}
    """How far each source of copied records has been applied."""
    paused_ms: int = 0
    paused_until: int = 0
    audit: tuple[int, str] = 0, ""
    signals_sent: int = 0
    signals_taken: dict[int, int] = {}


class Settings(msgspec.Struct):
    policies: list[PolicyChange]


dump = msgspec.json.Encoder().encode
dump_count = msgspec.msgpack.Encoder().encode
load_settings = msgspec.json.Decoder(Settings).decode
load_switch = msgspec.json.Decoder(Kill).decode
load_appeal = msgspec.json.Decoder(Appeal).decode
load_count = msgspec.msgpack.Decoder(Count).decode


def load_head(raw: bytes) -> Head:
    if (stored := msgspec.json.decode(raw)["format"]) != STATE_FORMAT:
        raise GuardstreamError(f"The stored state has format {stored}; this release reads {STATE_FORMAT}.")
    return msgspec.json.decode(raw, type=Head)


def under(prefix: bytes, rows: dict[bytes, bytes]) -> dict[bytes, bytes]:
    return {key[1:]: value for key, value in rows.items() if key[:1] == prefix}
