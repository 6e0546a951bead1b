"""Reads the items of a file as events. An item may be an event, a message, or a logged request."""

import contextlib
import io
import itertools
import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

from guardstream.schemas.chat.bodies import Completion
from guardstream.schemas.chat.openai_responses import is_item
from guardstream.schemas.errors import GuardstreamError
from guardstream.schemas.events import NAME_CHARS_MAX, Event
from guardstream.schemas.journal import Unreadable
from guardstream.schemas.reading import EVENT_TYPES
from guardstream.schemas.splitting import Item, split
from guardstream.streams.journal.events import read_submitted
from guardstream.streams.replay.exchanges import Exchange, read_exchange
from guardstream.streams.replay.transcripts import PlacedEvents, Transcript

_CONTINUABLE_MAX = 5_000
_SHORT_BYTES = 1024


class Located(msgspec.Struct, gc=False):
    where: str
    record: Event | Unreadable


class Finished(NamedTuple):
    """Marks the end of a transcript's session, whose state can then be dropped."""

    key: bytes


def read_recording(items: Iterable[Item], name: str) -> Iterator[Located | Finished]:
    reader = _Reader(name)
    yield from reader.read(items)
    for key in reader.continuable:
        yield Finished(key)


class _Reader:
    def __init__(self, name: str) -> None:
        self._name = name
        self.continuable: dict[bytes, tuple[Transcript, str]] = {}
        """Transcripts that a later Responses request may continue, oldest first, each with the id that does so."""
        self._keys: dict[str, bytes] = {}

    def read(self, items: Iterable[Item], nested: bool = False) -> Iterator[Located | Finished]:
        loose: Transcript | None = None  # For messages that are items of the file themselves.
        for line, raw in items:
            where = f"{self._name}:{line}"
            if not raw:
                yield from _finish(loose)
                loose = None
                continue
            if _has_type(raw) and not isinstance(event := read_submitted(raw, where), Unreadable):
                yield Located(where, event)
                continue
            value = _parsed(raw)
            fields = (
                value if isinstance(value, dict) and str(value.get("type")).lower() not in EVENT_TYPES else {}
            )
            if not is_item(fields) and (exchange := read_exchange(fields)):
                given = fields.get("session") or fields.get("id") or fields.get("custom_id")
                yield from self._exchange(
                    exchange, str(given if isinstance(given, str | int) else where), where
                )
            elif "role" in fields or is_item(fields):
                loose = loose or Transcript(where[-NAME_CHARS_MAX:])
                yield from _located(loose.add(fields, where))
            elif isinstance(value, list) and value and not nested:
                yield from self.read(_items_of(raw, line), nested=True)
            else:
                yield Located(where, read_submitted(raw, where))
        yield from _finish(loose)

    def _exchange(self, exchange: Exchange, session: str, where: str) -> Iterator[Located | Finished]:
        transcript = self._take(self._keys.get(exchange.continues or exchange.conversation or ""))
        if transcript is None:
            transcript = Transcript(session[-NAME_CHARS_MAX:])
            yield from _finish(self._take(transcript.key))
            if exchange.continues:
                problem = "`previous_response_id` names no conversation's latest response in this file."
                yield from _located(transcript.refuse(f"{problem} It is judged without its history.", where))
        # All are read before the first is judged, which keeps each job's code and tables in the CPU's cache.
        yield from list(_located(_events(transcript, exchange, where)))
        if link := exchange.conversation or exchange.response:
            yield from _finish(self._take(self._keys.get(link)))
            self.continuable[transcript.key], self._keys[link] = (transcript, link), transcript.key
            if len(self.continuable) > _CONTINUABLE_MAX:
                yield from _finish(self._take(next(iter(self.continuable))))
        else:
            yield from _finish(transcript)

    def _take(self, key: bytes | None) -> Transcript | None:
        if key is None or key not in self.continuable:
            return None
        transcript, link = self.continuable.pop(key)
        del self._keys[link]
        return transcript


def _events(transcript: Transcript, exchange: Exchange, where: str) -> PlacedEvents:
    if exchange.system:
        yield from transcript.add_system(exchange.system, where)
    for messages, usage in (Completion(exchange.messages), *exchange.replies):
        for message in messages:
            yield from transcript.add(message, where, usage)
        yield from transcript.end_turn()
    for problem in exchange.problems:
        yield from transcript.refuse(problem, where)


class _Typed(msgspec.Struct):
    type: Any = None


def _has_type(raw: bytes) -> bool:
    """False for what is surely no event. Trying to read a transcript as one would take several times as long."""
    try:
        return len(raw) < _SHORT_BYTES or msgspec.json.decode(raw, type=_Typed).type is not None
    except (ValueError, RecursionError):
        return True


def _parsed(raw: bytes) -> Any:
    """Only the slower parser takes the unpaired surrogates and the NaN that logs may hold."""
    for parse in (msgspec.json.decode, json.loads):
        with contextlib.suppress(ValueError, RecursionError):
            return parse(raw)
    return None


def _items_of(raw: bytes, first_line: int) -> Iterator[Item]:
    try:
        for line, item in split(io.BytesIO(raw).read):
            yield Item(first_line + line - 1, item)
    except GuardstreamError:
        yield Item(first_line, raw)


def _located(found: PlacedEvents) -> Iterator[Located]:
    return itertools.starmap(Located, found)


def _finish(transcript: Transcript | None) -> Iterator[Located | Finished]:
    if transcript is not None:
        yield from _located(transcript.end_turn())
        yield Finished(transcript.key)
