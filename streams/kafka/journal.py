"""How records are laid out in the journal topic."""

import functools
import struct
from collections.abc import Iterable, Iterator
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

pack_stamp = _STAMP.pack
encode = msgspec.json.Encoder().encode

Outgoing = tuple[bytes, bytes | None, list[tuple[str, bytes]], Any]
"""A record to write: key, value, headers, and anything that its writer wants back once it is stored."""


def source_number(name: str, partition: int = 0) -> int:
    return _SOURCES.index(name) << 24 | partition


@functools.lru_cache(maxsize=1 << 17)
def key_hash(key: bytes) -> int:
    """Modulo the number of partitions, this is where Java's default partitioner puts the key."""
    return int(murmur2(key)) & 0x7FFFFFFF


def outgoing(key: bytes, record: Record, stamp: Stamp | None = None, ticket: str | None = None) -> Outgoing:
    headers = [(STAMP_HEADER, pack_stamp(*stamp))] if stamp else []
    if ticket is not None:
        headers.append((TICKET_HEADER, ticket.encode()))
    return key, encode(record), headers, (record, stamp, ticket)


def entries(records: Iterable[Any]) -> Iterator[Entry]:
    for record in records:
        stamp = ticket = None
        for name, value in record.headers:
            if name == STAMP_HEADER and value and len(value) == _STAMP.size:
                stamp = _STAMP.unpack(value)
            elif name == TICKET_HEADER and value:
                ticket = value.decode(errors="replace")
        yield record.offset, record.timestamp, read_record(record.value or b""), stamp, ticket
