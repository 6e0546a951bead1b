"""Tells events from transcripts among the items of a file."""

import io
import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from guardstream.schemas.errors import GuardstreamError
from guardstream.schemas.events import DEFAULT_TENANT, NAME_CHARS_MAX, Event, session_key
from guardstream.schemas.journal import Unreadable
from guardstream.schemas.reading import EVENT_TYPES, BadEvent, read_event, unreadable
from guardstream.schemas.splitting import Item, split
from guardstream.streams.replay.transcripts import Transcript
from guardstream.streams.runner import read


class Located(NamedTuple):
    where: str
    record: Event | Unreadable


class Finished(NamedTuple):
    """A transcript is one whole session, so nothing of it need be kept."""

    key: bytes


def read_recording(items: Iterable[Item], name: str, nested: bool = False) -> Iterator[Located | Finished]:
    loose: Transcript | None = None  # messages that stand in the file by themselves
    for line, raw in items:
        where = f"{name}:{line}"
        if not raw:
            yield from _finish(loose)
            loose = None
            continue
        try:
            yield Located(where, read_event(raw))
            continue
        except BadEvent as error:
            fault = error
        value = _parsed(raw)
        fields = (
            value if isinstance(value, dict) and str(value.get("type")).lower() not in EVENT_TYPES else {}
        )
        if isinstance(fields.get("messages"), list):
            given = fields.get("session") or fields.get("id")
            transcript = Transcript(str(given if isinstance(given, str | int) else where)[-NAME_CHARS_MAX:])
            for message in fields["messages"]:
                yield from _message(transcript, message, where)
            yield from _finish(transcript)
        elif "role" in fields:
            loose = loose or Transcript(where[-NAME_CHARS_MAX:])
            yield from _message(loose, fields, where)
        elif isinstance(value, list) and value and not nested:
            yield from read_recording(_items_of(raw, line), name, nested=True)
        else:
            yield Located(where, unreadable(raw, fault, where))
    yield from _finish(loose)


def _parsed(raw: bytes) -> Any:
    try:
        return json.loads(raw)
    except (ValueError, RecursionError):
        return None


def _items_of(raw: bytes, first_line: int) -> Iterator[Item]:
    try:
        for line, item in split(io.BytesIO(raw).read):
            yield Item(first_line + line - 1, item)
    except GuardstreamError:
        yield Item(first_line, raw)


def _message(transcript: Transcript, message: Any, where: str) -> Iterator[Located]:
    where = f"{where}, message {transcript.count + 1}"
    try:
        for event in transcript.events(message):
            yield Located(where, read(event, where))
    except BadEvent as error:
        yield Located(where, unreadable(b"", error, where, transcript.session))


def _finish(transcript: Transcript | None) -> Iterator[Finished]:
    if transcript is not None:
        yield Finished(session_key(DEFAULT_TENANT, transcript.session))
