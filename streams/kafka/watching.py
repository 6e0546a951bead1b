"""A gateway's side of session streams: it gets the outputs of the sessions that it has readers of, and no others.

It asks the owner of a session's partition, in `relay.py`, where the stored verdicts and chunks are, and to send it
the later ones. If any of those may have been lost, it interrupts the readers, and they ask again.
"""

import asyncio
import contextlib
import itertools
import secrets
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from guardstream.schemas.errors import GuardstreamError
from guardstream.schemas.events import session_key
from guardstream.schemas.journal import Watch
from guardstream.schemas.verdicts import EVERY_TENANT
from guardstream.streams.feed.cursor import Stored
from guardstream.streams.feed.subscriptions import FeedReader, Interrupted
from guardstream.streams.kafka.relay import Relayed, Watching
from guardstream.streams.runner import Runner

RENEW_SECONDS = 1.0


@dataclass(eq=False)
class _Channel:
    partition: int
    name: str = field(default_factory=lambda: secrets.token_hex(8))
    epoch: str | None = None
    received: int = 0
    readers: Counter[bytes] = field(default_factory=Counter)
    dropped: set[bytes] = field(default_factory=set)
    """Sessions of which the worker has yet to hear that they have no reader."""
    renewing: asyncio.Task[None] | None = None


class SessionWatcher:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._by_partition: dict[int, _Channel] = {}
        self._by_name: dict[str, _Channel] = {}
        self._numbers = itertools.count(1)

    @contextlib.asynccontextmanager
    async def watch(self, tenant: str, session: str) -> AsyncIterator[tuple[Watching, FeedReader]]:
        """Where the session's stored outputs are, and a reader of all that follow them."""
        key = session_key(tenant, session)
        partition = self._runner.partition_of(key)
        channel = self._by_partition.get(partition) or self._open(partition)
        channel.readers[key] += 1
        channel.dropped.discard(key)
        try:
            with self._runner.feed.subscribe(key) as live:
                watch = Watch(tenant, session, channel.name, next(self._numbers))
                found = await self._runner.ask(watch, Watching, partition)
                if not self._check(channel, found.epoch, found.sent):
                    raise Interrupted
                yield found, live
        finally:
            channel.readers[key] -= 1
            if not channel.readers[key]:
                del channel.readers[key]
                channel.dropped.add(key)

    def take(self, copy: Relayed) -> None:
        channel = self._by_name.get(copy.channel)
        if channel and self._check(channel, copy.epoch, copy.number - 1) and copy.number > channel.received:
            channel.received = copy.number
            if copy.key in channel.readers:
                self._runner.feed.deliver(copy.key, Stored(None, bytes(copy.value)))
            else:
                channel.dropped.add(copy.key)

    def close_all(self) -> None:
        """The readers ask again, unless the feed has ended."""
        for channel in list(self._by_name.values()):
            self._close(channel)

    def _open(self, partition: int) -> _Channel:
        channel = _Channel(partition)
        self._by_partition[partition] = self._by_name[channel.name] = channel
        channel.renewing = asyncio.create_task(self._keep_renewing(channel))
        return channel

    def _close(self, channel: _Channel) -> None:
        del self._by_partition[channel.partition], self._by_name[channel.name]
        for key in channel.readers:
            self._runner.feed.interrupt(key)
        if channel.renewing is not None:
            channel.renewing.cancel()

    async def _keep_renewing(self, channel: _Channel) -> None:
        """The answers also show whether the last records were lost, or the partition has a new owner."""
        while True:
            await asyncio.sleep(RENEW_SECONDS)
            if not (channel.readers or channel.dropped):
                return self._close(channel)
            dropped, channel.dropped = list(channel.dropped), set()
            watch = Watch(EVERY_TENANT, "", channel.name, next(self._numbers), dropped)
            with contextlib.suppress(GuardstreamError):  # Readers stay connected while no worker runs.
                found = await self._runner.ask(watch, Watching, channel.partition)
                self._check(channel, found.epoch, found.sent)

    def _check(self, channel: _Channel, epoch: str, sent: int) -> bool:
        """Whether the channel has had all that a worker has sent on it. If not, it is closed."""
        if channel.name not in self._by_name:
            return False
        channel.epoch = channel.epoch or epoch
        if is_broken := epoch != channel.epoch or sent > channel.received:
            self._close(channel)
        return not is_broken
