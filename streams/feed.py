"""Hands verdicts and chunks to live readers, and knows how far each reader has come."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Literal, NamedTuple

import msgspec

from guardstream.schemas.errors import GuardstreamError, Unavailable
from guardstream.schemas.verdicts import Chunk, Verdict

Kind = Literal["verdict", "chunk"]
KINDS: tuple[Kind, ...] = "verdict", "chunk"

BACKLOG_BYTES_MAX = 32 << 20

_MARK = re.compile(r"(\d{1,9})-(\d{1,18})-(\d{1,9})(?:@(\d{1,18}))?", re.ASCII)

decode_out = msgspec.json.Decoder(Verdict | Chunk).decode


class Stored(NamedTuple):
    """An event out, still encoded, with its place in the topic that holds it."""

    place: int
    value: bytes


class Mark(NamedTuple):
    partition: int
    order: tuple[int, int]
    place: int | None


class Cursor:
    """Verdicts and chunks travel in two topics, so a reader's position is one mark in each."""

    def __init__(self, text: str = "") -> None:
        self.marks: dict[Kind, Mark] = {}
        self._highest: dict[tuple[Kind, int], tuple[int, int]] = {}
        parts = text.split("_") if "_" in text else [text, text]  # a bare id marks both
        if len(parts) != len(KINDS) or not all(_MARK.fullmatch(part) for part in parts if part):
            raise GuardstreamError("`Last-Event-ID` is not an id that this stream has sent.")
        for kind, part in zip(KINDS, parts, strict=True):
            if found := _MARK.fullmatch(part):
                self._move(kind, found[0].partition("@")[0], int(found[4]) if found[4] else None)

    def __str__(self) -> str:
        return "_".join(_format(self.marks.get(kind)) for kind in KINDS)

    def advance(self, out: Verdict | Chunk, place: int) -> bool:
        """Move past this event. False if it is a repeat, as comes after a worker's crash."""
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


class Subscription:
    def __init__(self) -> None:
        self._waiting: list[Stored] = []
        self._bytes = 0
        self._ended: str | None = None
        self._wake = asyncio.Event()

    def put(self, stored: Stored) -> None:
        self._bytes += len(stored.value)
        if self._bytes > BACKLOG_BYTES_MAX:
            self._waiting.clear()
            self.end("The reader fell too far behind.")
        elif self._ended is None:
            self._waiting.append(stored)
            self._wake.set()

    def end(self, why: str) -> None:
        self._ended = why
        self._wake.set()

    async def take(self, seconds: float) -> list[Stored]:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._wake.wait()
        if self._ended is not None:
            raise Unavailable(self._ended)
        self._wake.clear()
        waiting, self._waiting, self._bytes = self._waiting, [], 0
        return waiting


class Feed:
    """Readers ask for a session by its key, a tenant by its name, or everything by an empty key."""

    def __init__(self) -> None:
        self.readers: dict[bytes, set[Subscription]] = defaultdict(set)
        self.has_ended = False

    @contextmanager
    def subscribe(self, key: bytes) -> Iterator[Subscription]:
        subscription = Subscription()
        self.readers[key].add(subscription)
        try:
            yield subscription
        finally:
            self.readers[key].discard(subscription)
            if not self.readers[key]:
                del self.readers[key]

    def publish(self, kind: Kind, key: bytes, place: int, value: bytes) -> None:
        for wanted in (key, key.partition(b"/")[0], b"") if kind == "verdict" else (key,):
            for subscription in self.readers.get(wanted, ()):
                subscription.put(Stored(place, value))

    def end(self, why: str, for_good: bool = True) -> None:
        self.has_ended |= for_good
        for subscriptions in self.readers.values():
            for subscription in subscriptions:
                subscription.end(why)
