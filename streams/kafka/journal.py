"""How records are laid out in the journal topic."""

import struct
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec
from aiokafka.partitioner import murmur2

from guardstream.schemas.journal import Entry, Record, Stamp
from guardstream.schemas.reading import read_record
from guardstream.schemas.topics import INGRESS

STAMP_HEADER, TICKET_HEADER = "from", "ticket"
CONTROL_KEY = b"control"

_SOURCES = (*INGRESS, "switches", "policies")
_STAMP = struct.Struct(">qqq")

_HASHES_KEPT = 1 << 18

encode = msgspec.json.Encoder().encode
_hashes: dict[bytes, int] = {}

Outgoing = tuple[bytes, Record, Stamp | None, str | None]
"""A journal record before it has an offset: key, record, stamp and ticket."""


def source_number(name: str, partition: int = 0) -> int:
    return _SOURCES.index(name) << 24 | partition


def key_hash(key: bytes) -> int:
    """Modulo the number of partitions, this is where Java's default partitioner puts the key."""
    if (found := _hashes.get(key)) is None:
        if len(_hashes) >= _HASHES_KEPT:
            _hashes.clear()
        found = _hashes[key] = murmur2(key) & 0x7FFFFFFF
    return found


def fill(append: Callable[..., Any], time: int, records: list[Outgoing]) -> None:
    pack = _STAMP.pack
    for key, record, stamp, ticket in records:
        headers = [(STAMP_HEADER, pack(*stamp))] if stamp else []
        if ticket is not None:
            headers.append((TICKET_HEADER, ticket.encode()))
        if append(timestamp=time, key=key, value=encode(record), headers=headers) is None:
            return


def entries(records: Iterable[Any]) -> Iterator[Entry]:
    for record in records:
        stamp = ticket = None
        for name, value in record.headers:
            if name == STAMP_HEADER and value and len(value) == _STAMP.size:
                stamp = _STAMP.unpack(value)
            elif name == TICKET_HEADER and value:
                ticket = value.decode(errors="replace")
        yield record.offset, record.timestamp, read_record(record.value or b""), stamp, ticket
