"""How far a reader of verdicts and chunks has come, so that it can resume and skip repeats."""

import re
from typing import Literal, NamedTuple

import msgspec

from guardstream.schemas.errors import GuardstreamError
from guardstream.schemas.verdicts import Chunk, Verdict

Kind = Literal["verdict", "chunk"]
KINDS: tuple[Kind, ...] = "verdict", "chunk"
_MARK = re.compile(r"(\d{1,9})-(\d{1,18})-(\d{1,9})(?:@(\d{1,18}))?", re.ASCII)
decode_out = msgspec.json.Decoder(Verdict | Chunk).decode


class Stored(NamedTuple):
    """An encoded verdict or chunk. `place` is its offset in the topic or log that holds it, if known."""

    place: int | None
    value: bytes


class Mark(NamedTuple):
    """The last verdict or chunk that was read: the parts of its id, and its offset in its topic."""

    partition: int
    order: tuple[int, int]
    place: int | None


class Cursor:
    """Verdicts and chunks travel in two topics, so a reader's position is one mark in each."""

    def __init__(self, text: str = "") -> None:
        self.marks: dict[Kind, Mark] = {}
        self._highest: dict[tuple[Kind, int], tuple[int, int]] = {}
        parts = text.split("_") if "_" in text else [text, text]  # A single id applies to both kinds.
        if len(parts) != len(KINDS) or not all(_MARK.fullmatch(part) for part in parts if part):
            raise GuardstreamError("`Last-Event-ID` is not an id that this stream has sent.")
        for kind, part in zip(KINDS, parts, strict=True):
            if found := _MARK.fullmatch(part):
                self._move(kind, found[0].partition("@")[0], int(found[4]) if found[4] else None)

    def __str__(self) -> str:
        return "_".join(_format(self.marks.get(kind)) for kind in KINDS)

    def advance(self, out: Verdict | Chunk, place: int | None) -> bool:
        """Move past this event. Returns False for a duplicate, which a worker may send after a crash."""
        return self._move("verdict" if type(out) is Verdict else "chunk", out.id, place)

    def _move(self, kind: Kind, out_id: str, place: int | None) -> bool:
        partition, offset, index = map(int, out_id.split("-"))
        if (offset, index) <= self._highest.get((kind, partition), (-1, 0)):
            return False
        self._highest[kind, partition] = offset, index
        self.marks[kind] = Mark(partition, (offset, index), place)
        return True


def _format(mark: Mark | None) -> str:
    if mark is None:
        return ""
    return f"{mark.partition}-{mark.order[0]}-{mark.order[1]}" + (
        "" if mark.place is None else f"@{mark.place}"
    )
