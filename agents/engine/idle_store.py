"""Where a partition keeps the sessions that have moved out of memory, and the form in which they are kept.

The engine does no I/O, so its runner gives it an `IdleStore`. A store is only a copy: the checkpoint has the
same rows, and a restore fills a new store from them.
"""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple, Protocol

import msgspec

from guardstream.agents.engine.state import Row
from guardstream.schemas.errors import Unavailable
from guardstream.schemas.verdicts import EVERY_TENANT

Label = tuple[str, str, int, bool]
"""A scope, a name by which a session can be found in it, a count that can be summed over sessions, and whether
the label is open: whoever finds the session by it may have something to change."""

Place = tuple[str, bytes]
"""A label's name and its session's key. Searches go in this order."""


class IdleRow(Row, tag="idle"):
    """A packed session, beside all that must be known of it without unpacking it."""

    now: int
    """The time of its latest event."""
    size: int
    """What its tenant has been charged for it."""
    adjusted: int
    """The number of the last change of policy that it was adjusted to."""
    labels: list[Label]
    session: bytes
    first_offset: int = 0


_decode = msgspec.msgpack.Decoder(IdleRow).decode
_TAG = msgspec.msgpack.encode("idle")


def read_idle(row: bytes) -> IdleRow | None:
    """None for any other row, or a damaged one."""
    try:
        return _decode(row) if row.startswith(_TAG, 1) else None
    except ValueError:
        return None


class Search(NamedTuple):
    """Which labels are meant."""

    tenant: str
    """One tenant, or `*`."""
    scope: str
    name: str | None = None
    pattern: str | None = None
    shorter_than: int | None = None
    only_open: bool = False


def fits(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


def tenant_of(key: bytes) -> str:
    return key.partition(b"/")[0].decode()


class StoreFailed(Unavailable):
    """The store cannot be read or written. Its engine must not be used again, and is restored."""


class IdleStore(Protocol):
    """Each method may raise `StoreFailed`. Do not change the store while reading from an iterator."""

    def put(self, rows: Iterable[tuple[bytes, IdleRow]]) -> None:
        """None of these keys is in the store yet."""

    def get(self, key: bytes) -> IdleRow | None: ...

    def take(self, key: bytes) -> IdleRow | None:
        """Remove a session, if it is there, and leave none of its text on disk."""

    def by_age(self) -> Iterator[tuple[int, bytes, int]]:
        """Each session's `now`, key and size, the oldest first."""

    def next_keys(self, after: bytes, most: int) -> list[bytes]:
        """In order."""

    def places(self, search: Search, after: Place) -> Iterator[Place]:
        """Those of the labels that are meant, in order."""

    def names(self, search: Search) -> Iterator[str]:
        """Those of the labels that are meant, in order, and each once."""

    def total(self, search: Search) -> int:
        """The sum of the labels' counts."""

    def index_some(self) -> bool:
        """Do a little of the work that a search would otherwise do first. Returns whether any is left."""

    def close(self) -> None: ...


class DictStore:
    """For an engine that keeps everything in memory anyway, as in a replay or a test."""

    def __init__(self) -> None:
        self._rows: dict[bytes, IdleRow] = {}

    def put(self, rows: Iterable[tuple[bytes, IdleRow]]) -> None:
        self._rows.update(rows)

    def get(self, key: bytes) -> IdleRow | None:
        return self._rows.get(key)

    def take(self, key: bytes) -> IdleRow | None:
        return self._rows.pop(key, None)

    def by_age(self) -> Iterator[tuple[int, bytes, int]]:
        return iter(sorted((row.now, key, row.size) for key, row in self._rows.items()))

    def next_keys(self, after: bytes, most: int) -> list[bytes]:
        return sorted(key for key in self._rows if key > after)[:most]

    def places(self, search: Search, after: Place) -> Iterator[Place]:
        return iter(sorted(place for place, _ in self._found(search) if place > after))

    def names(self, search: Search) -> Iterator[str]:
        return iter(sorted({name for (name, _), _ in self._found(search)}))

    def total(self, search: Search) -> int:
        return sum(count for _, count in self._found(search))

    def index_some(self) -> bool:
        return False

    def close(self) -> None:
        self._rows.clear()

    def _found(self, search: Search) -> Iterator[tuple[Place, int]]:
        for key, row in self._rows.items():
            for scope, name, count, is_open in row.labels:
                if (
                    search.tenant in (EVERY_TENANT, tenant_of(key))
                    and scope == search.scope
                    and search.name in (None, name)
                    and (search.pattern is None or fits(name, search.pattern))
                    and (search.shorter_than is None or len(name) < search.shorter_than)
                    and (is_open or not search.only_open)
                ):
                    yield (name, key), count
