"""What a partition's owner sends to gateways: replies, and copies of the outputs of the sessions that they watch.

A gateway has one channel to each partition of which it has readers. A channel lives only in the memory of the
owner, and the engine knows nothing of it. Its records are numbered, and it gets a new `epoch` whenever it is made.
So a gateway notices any loss, and reads what it missed from the topics: see `watching.py`.
"""

import secrets
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from operator import itemgetter

from msgspec import Raw, Struct, json

from guardstream.agents.engine.engine import Engine
from guardstream.agents.engine.outbox import Batch, reply_key
from guardstream.schemas.events import session_key
from guardstream.schemas.journal import Answer, EarlierSpans, Entry, Receipt, Record, Reply, Watch
from guardstream.schemas.verdicts import Chunk, Verdict
from guardstream.streams.environment.clock import now_ms
from guardstream.streams.journal.encoding import encode_out
from guardstream.streams.kafka.output_spans import CLOCK_SKEW_MS, SpanKeeper, time_reached
from guardstream.streams.kafka.reply_partitions import reply_partition
from guardstream.streams.kafka.sink import Sink

LEASE_MS = 30_000
"""A channel that is not renewed for this long is forgotten."""

Encoded = list[tuple[bytes, bytes]]
"""Keys and values."""

_key = itemgetter(0)


class Relayed(Struct, tag="relayed", tag_field="type", gc=False):
    """A copy of a verdict or a chunk."""

    channel: str
    epoch: str
    number: int
    key: bytes
    value: Raw


class Watching(Struct):
    """The answer to a `Watch`. All outputs from before `position` are in the topics by the time it arrives."""

    epoch: str
    sent: int
    """How many records the channel has had."""
    position: int
    time: int
    """With `position`, where a span of the outputs that follow would start."""
    first_offset: int = 0
    since: int = 0
    spans: dict[str, list[int]] = {}
    """See `output_spans.py`. There are none if the session is not live."""


@dataclass(eq=False)
class _Channel:
    name: str
    reply_key: bytes
    epoch: str = field(default_factory=lambda: secrets.token_hex(6))
    expires: int = 0
    sent: int = 0
    keys: dict[bytes, int] = field(default_factory=dict)
    """With the number of the `Watch` that asked for each."""


class Relay:
    """For one partition's engine, from its restore on."""

    def __init__(
        self, engine: Engine, outputs: Sink, topic: str, append: Callable[[int, Record, bytes], None]
    ) -> None:
        """`topic` is that of the replies, and `append` writes to a partition of the journal."""
        self._engine = engine
        self._number = engine.out.partition
        self._outputs = outputs
        self._topic = topic
        self._spans = SpanKeeper(engine, lambda record, key: append(self._number, record, key))
        self._requests: list[tuple[int, Watch | EarlierSpans, str | None]] = []
        self._channels: dict[str, _Channel] = {}
        self._watchers: dict[bytes, list[_Channel]] = {}
        self._next_expiry = 0

    def taking_requests(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        """Pass a batch on to the engine. It gets the relay's own records too, but does not answer a `Watch`."""
        self._spans.begin_batch()
        for entry in entries:
            record = entry[2]
            if type(record) is Watch or type(record) is EarlierSpans:
                offset, time, _, stamp, ticket = entry
                if offset >= self._engine.position:
                    self._requests.append((offset, record, ticket))
                yield offset, time, record, stamp, None if type(record) is Watch else ticket
            else:
                yield entry

    def send(self, batch: Batch, by_kind: Mapping[type, Encoded]) -> None:
        """Call this for each batch that has been judged, with its items encoded."""
        clock = self._engine.partition.clock
        # Spans rely on this. The limit is for a clock that once jumped ahead: Kafka refuses times in the future.
        self._outputs.stamp_from(min(clock, now_ms() + CLOCK_SKEW_MS))
        verdicts, chunks = by_kind.get(Verdict, []), by_kind.get(Chunk, [])
        self._spans.note("verdict", set(map(_key, verdicts)))
        self._spans.note("chunk", set(map(_key, chunks)))
        by_key: dict[bytes, Encoded] = defaultdict(list)
        for kind in (Reply, Receipt):
            for record in by_kind.get(kind, ()):
                by_key[record[0]].append(record)
        if self._watchers:
            for key, item in batch.items:
                if key in self._watchers and type(item) in (Verdict, Chunk):
                    self._copy(key, Raw(encode_out(item)), by_key)
        for key, records in by_key.items():
            size = sum([len(raw) for _, raw in records])
            self._outputs.put(self._topic, reply_partition(key, self._number), records, size)
        requests, self._requests = self._requests, []
        for offset, request, ticket in requests:
            if isinstance(request, EarlierSpans):
                self._spans.take_stored(offset, request)
            elif ticket is not None:
                self._answer(request, ticket)
        if clock >= self._next_expiry:
            self._expire(clock)

    def _copy(self, key: bytes, value: Raw, by_key: dict[bytes, Encoded]) -> None:
        for channel in self._watchers[key]:
            channel.sent += 1
            copy = Relayed(channel.name, channel.epoch, channel.sent, key, value)
            by_key[channel.reply_key].append((channel.reply_key, json.encode(copy)))

    def _answer(self, watch: Watch, ticket: str) -> None:
        key = reply_key(ticket)
        channel = self._channels.get(watch.channel) or _Channel(watch.channel, key)
        if watch.channel:
            self._renew(channel, watch)
        found = Watching(channel.epoch, channel.sent, self._engine.position, time_reached(self._engine))
        if session := self._engine.partition.sessions.by_key.get(session_key(watch.tenant, watch.session)):
            found.first_offset, found.since = session.first_offset, session.since
            found.spans = self._spans.of(session)
        reply = encode_out(Reply(ticket, Answer([], [], []), Raw(json.encode(found))))
        self._outputs.put_after_the_rest(self._topic, reply_partition(key, self._number), [(key, reply)])

    def _renew(self, channel: _Channel, watch: Watch) -> None:
        self._channels[channel.name], channel.expires = channel, self._engine.partition.clock + LEASE_MS
        for key in watch.dropped:
            if channel.keys.get(key, watch.number) < watch.number:  # or it has been asked for again since
                self._drop(channel, key)
        for key in [session_key(watch.tenant, watch.session)] if watch.session else watch.added:
            if key not in channel.keys:
                self._watchers.setdefault(key, []).append(channel)
            channel.keys[key] = max(watch.number, channel.keys.get(key, 0))

    def _expire(self, clock: int) -> None:
        self._next_expiry = clock + LEASE_MS // 10
        for channel in [one for one in self._channels.values() if one.expires < clock]:
            for key in list(channel.keys):
                self._drop(channel, key)
            del self._channels[channel.name]

    def _drop(self, channel: _Channel, key: bytes) -> None:
        del channel.keys[key]
        self._watchers[key].remove(channel)
        if not self._watchers[key]:
            del self._watchers[key]
