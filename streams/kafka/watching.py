"""A gateway's side of session streams: it gets the outputs of the sessions that it has readers of, and no others.

It asks the owner of a session's partition, in `relay.py`, where the stored verdicts and chunks are, and to send it
the later ones. If any of those may have been lost, it opens a new channel, and reads the gap between the two from
the topics. Its readers only see a pause.
"""

import asyncio
import contextlib
import itertools
import secrets
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from guardstream.schemas.errors import GuardstreamError, Unavailable
from guardstream.schemas.events import session_key
from guardstream.schemas.journal import Watch
from guardstream.schemas.verdicts import EVERY_TENANT
from guardstream.streams.environment.logs import log
from guardstream.streams.feed.cursor import Stored
from guardstream.streams.feed.subscriptions import BACKLOG_BYTES_MAX, FeedReader
from guardstream.streams.kafka.missed_outputs import MissedOutputs
from guardstream.streams.kafka.output_spans import Span
from guardstream.streams.kafka.relay import Relayed, Watching
from guardstream.streams.runner import Runner

RENEW_SECONDS = 1.0
_KEYS_AT_ONCE = 500


@dataclass(eq=False)
class _Channel:
    partition: int
    readers: Counter[bytes]
    reached: Watching | None
    """The readers have been given all outputs from before its position."""
    held: list[tuple[bytes, Stored]] | None
    """While there is a gap after `reached`, the copies that wait for it to be filled."""
    held_bytes: int = 0
    name: str = field(default_factory=lambda: secrets.token_hex(8))
    epoch: str | None = None
    received: int = 0
    dropped: set[bytes] = field(default_factory=set)
    """Sessions of which the worker has yet to hear that they have no reader."""
    renewing: asyncio.Task[None] | None = None


class SessionWatcher:
    def __init__(self, runner: Runner, missed: MissedOutputs) -> None:
        self._runner = runner
        self._missed = missed
        self._by_partition: dict[int, _Channel] = {}
        self._by_name: dict[str, _Channel] = {}
        self._numbers = itertools.count(1)

    @contextlib.asynccontextmanager
    async def watch(self, tenant: str, session: str) -> AsyncIterator[tuple[Watching, FeedReader]]:
        """Where the session's stored outputs are, and a reader of all that follow them."""
        key = session_key(tenant, session)
        partition = self._runner.partition_of(key)
        channel = self._by_partition.get(partition) or self._open(partition, Counter(), None)
        channel.readers[key] += 1
        channel.dropped.discard(key)
        try:
            with self._runner.feed.subscribe(key) as live:
                while not (found := await self._ask(channel, Watch(tenant, session))):
                    if self._runner.feed.has_ended:
                        raise Unavailable("The gateway is stopping.")
                    channel = self._by_partition[partition]
                yield found, live
        finally:
            channel = self._by_partition.get(partition, channel)
            channel.readers[key] -= 1
            if not channel.readers[key]:
                del channel.readers[key]
                channel.dropped.add(key)

    def take(self, copy: Relayed) -> None:
        channel = self._by_name.get(copy.channel)
        if channel and self._check(channel, copy.epoch, copy.number - 1) and copy.number > channel.received:
            channel.received, stored = copy.number, Stored(None, bytes(copy.value))
            if copy.key not in channel.readers:
                channel.dropped.add(copy.key)
            elif channel.held is None:
                self._runner.feed.deliver(copy.key, stored)
            else:
                channel.held.append((copy.key, stored))
                channel.held_bytes += len(stored.value)
                if channel.held_bytes > BACKLOG_BYTES_MAX:
                    self._give_up_gap(channel)

    def replace_all(self) -> None:
        for channel in list(self._by_name.values()):
            self._replace(channel)

    def close_all(self) -> None:
        """Call this once the feed has ended."""
        for channel in list(self._by_name.values()):
            self._close(channel)

    def _open(self, partition: int, readers: Counter[bytes], reached: Watching | None) -> _Channel:
        channel = _Channel(partition, readers, reached, held=[] if reached else None)
        self._by_partition[partition] = self._by_name[channel.name] = channel
        channel.renewing = asyncio.create_task(self._keep_renewing(channel))
        return channel

    def _close(self, channel: _Channel) -> None:
        del self._by_partition[channel.partition], self._by_name[channel.name]
        if channel.renewing is not None:
            channel.renewing.cancel()

    def _replace(self, channel: _Channel) -> None:
        self._close(channel)
        self._open(channel.partition, channel.readers, channel.reached)

    def _give_up_gap(self, channel: _Channel) -> None:
        """Its readers connect again, and go on from their last ids."""
        for key in channel.readers:
            self._runner.feed.drop(key)
        channel.reached = None
        self._replace(channel)

    async def _keep_renewing(self, channel: _Channel) -> None:
        """The answers also show whether the last records were lost, or the partition has a new owner."""
        while channel.held is not None and channel.readers and channel.name in self._by_name:
            try:
                await self._fill_gap(channel)
            except GuardstreamError as error:
                log.warning("The streams of partition %d are held up. %s", channel.partition, error)
                await asyncio.sleep(RENEW_SECONDS)
        channel.held = None
        while True:
            await asyncio.sleep(RENEW_SECONDS)
            if not (channel.readers or channel.dropped):
                return self._close(channel)
            dropped, channel.dropped = list(channel.dropped), set()
            with contextlib.suppress(GuardstreamError):  # Readers stay connected while no worker runs.
                await self._ask(channel, Watch(EVERY_TENANT, "", dropped=dropped))

    async def _fill_gap(self, channel: _Channel) -> None:
        keys, found, feed = list(channel.readers), None, self._runner.feed
        for at in range(0, len(keys), _KEYS_AT_ONCE):
            found = await self._ask(channel, Watch(EVERY_TENANT, "", added=keys[at : at + _KEYS_AT_ONCE]))
            if found is None:
                return
        assert found and channel.reached and channel.held is not None
        gap = Span(channel.reached.time, channel.reached.position, found.position)
        async with contextlib.aclosing(self._missed.read(channel.partition, channel.readers, gap)) as missed:
            async for key, stored in missed:
                feed.deliver(key, stored)
        for key, stored in channel.held:
            feed.deliver(key, stored)
        channel.reached, channel.held = found, None

    async def _ask(self, channel: _Channel, watch: Watch) -> Watching | None:
        """None if the channel has broken."""
        watch.channel, watch.number = channel.name, next(self._numbers)
        found = await self._runner.ask(watch, Watching, channel.partition)
        if not self._check(channel, found.epoch, found.sent):
            return None
        if channel.held is None:
            channel.reached = found
        return found

    def _check(self, channel: _Channel, epoch: str, sent: int) -> bool:
        """Whether the channel has had all that a worker has sent on it. If not, it is replaced."""
        if channel.name not in self._by_name:
            return False
        channel.epoch = channel.epoch or epoch
        if is_broken := epoch != channel.epoch or sent > channel.received:
            self._replace(channel)
        return not is_broken
