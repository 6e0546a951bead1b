"""Hands verdicts and chunks to live readers, and disconnects those that fall too far behind."""

import asyncio
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from guardstream.schemas.errors import Unavailable
from guardstream.streams.feed.cursor import Kind, Stored

# The unread bytes allowed for one reader, for a tenant's readers, and for all readers.
BACKLOG_BYTES_MAX = 32 << 20
TENANT_BACKLOG_BYTES_MAX = 64 << 20
TOTAL_BACKLOG_BYTES_MAX = 256 << 20
_BATCH_BYTES = 1 << 16
_ENTRY_BYTES = 128
"""What an event takes in memory beside its text."""

_BEHIND = "The reader fell too far behind."


class FeedReader:
    def __init__(self, tenant: bytes, backlogs: Counter[bytes | None]) -> None:
        """`backlogs` is shared: the bytes that wait for each tenant's readers and, under None, for all."""
        self.tenant = tenant
        self.backlog_bytes = 0
        self._backlogs = backlogs
        self._waiting: deque[Stored] = deque()
        self._ended: str | None = None
        self._wake = asyncio.Event()

    def put(self, stored: Stored) -> None:
        if self._ended is None:
            self._waiting.append(stored)
            self._count(len(stored.value) + _ENTRY_BYTES)
            self._wake.set()

    def end(self, why: str) -> None:
        self._ended = why
        self._waiting.clear()
        self._count(-self.backlog_bytes)
        self._wake.set()

    async def take(self, seconds: float) -> list[Stored]:
        """Wait up to `seconds` for events. The batch is small, since it no longer counts as backlog."""
        if not self._waiting and self._ended is None:
            self._wake.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._wake.wait()
        if self._ended is not None:
            raise Unavailable(self._ended)
        batch, size = [], 0
        while self._waiting and size < _BATCH_BYTES:
            batch.append(self._waiting.popleft())
            size += len(batch[-1].value) + _ENTRY_BYTES
        self._count(-size)
        return batch

    def _count(self, size: int) -> None:
        self.backlog_bytes += size
        for holder in (self.tenant, None):
            if total := self._backlogs.pop(holder, 0) + size:
                self._backlogs[holder] = total


def wide_keys(key: bytes) -> tuple[bytes, bytes]:
    """The keys of those who read this session's verdicts among others."""
    return key.partition(b"/")[0], b""


class Feed:
    """Readers ask for a session by its key, a tenant by its name, or everything by an empty key."""

    def __init__(self) -> None:
        self.readers: dict[bytes, set[FeedReader]] = defaultdict(set)
        self.has_ended = False
        self._wide_readers = 0
        self._backlogs: Counter[bytes | None] = Counter()

    @contextmanager
    def subscribe(self, key: bytes) -> Iterator[FeedReader]:
        subscription = FeedReader(key.partition(b"/")[0], self._backlogs)
        self.readers[key].add(subscription)
        self._wide_readers += b"/" not in key
        try:
            yield subscription
        finally:
            self._wide_readers -= b"/" not in key
            subscription.end("The reader has left.")
            self.readers[key].discard(subscription)
            if not self.readers[key]:
                del self.readers[key]

    @property
    def has_wide_readers(self) -> bool:
        """Whether anyone reads a whole tenant, or everything."""
        return self._wide_readers > 0

    def publish(self, kind: Kind, key: bytes, place: int, value: bytes) -> None:
        stored = Stored(place, value)
        for wanted in (key, *wide_keys(key)) if kind == "verdict" else (key,):
            if wanted in self.readers:
                self.deliver(wanted, stored)

    def deliver(self, wanted: bytes, stored: Stored) -> None:
        """Only to those who asked by this very key."""
        backlogs = self._backlogs
        for subscription in self.readers.get(wanted, ()):
            subscription.put(stored)
            if subscription.backlog_bytes > BACKLOG_BYTES_MAX:
                subscription.end(_BEHIND)
            elif backlogs[subscription.tenant] > TENANT_BACKLOG_BYTES_MAX:
                self._drop_slowest(subscription.tenant)
            elif backlogs[None] > TOTAL_BACKLOG_BYTES_MAX:
                self._drop_slowest(
                    max((one for one in backlogs if one is not None), key=backlogs.__getitem__)
                )

    def drop(self, wanted: bytes) -> None:
        """Disconnect those who asked by this very key."""
        for subscription in self.readers.get(wanted, ()):
            subscription.end(_BEHIND)

    def _drop_slowest(self, tenant: bytes) -> None:
        """Free half of the tenant's backlog, so that this search is seldom needed."""
        goal = self._backlogs[tenant] // 2
        theirs = (one for some in self.readers.values() for one in some if one.tenant == tenant)
        for subscription in sorted(theirs, key=lambda one: -one.backlog_bytes):
            if self._backlogs[tenant] <= goal:
                break
            subscription.end(_BEHIND)

    def end(self, why: str, for_good: bool = True) -> None:
        self.has_ended |= for_good
        for subscriptions in self.readers.values():
            for subscription in subscriptions:
                subscription.end(why)
