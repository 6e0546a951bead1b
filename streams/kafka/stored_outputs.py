"""Reads one session's stored verdicts and chunks by their spans, which `output_spans.py` explains."""

import contextlib
from collections import deque
from collections.abc import AsyncGenerator, Iterable
from typing import TypeVar

from aiokafka import TopicPartition

from guardstream.schemas.journal import EarlierSpans
from guardstream.schemas.topics import Topics
from guardstream.schemas.verdicts import out_order
from guardstream.streams.feed.cursor import KINDS, Cursor, Kind, Stored
from guardstream.streams.kafka import journal
from guardstream.streams.kafka.output_spans import CLOCK_SKEW_MS, NO_EARLIER, Span, spans_in
from guardstream.streams.kafka.outputs import read_output
from guardstream.streams.kafka.relay import Watching
from guardstream.streams.kafka.search import TopicSearch

T = TypeVar("T")
Page = list[tuple[tuple[int, int], T]]
"""Outputs, each after the order of its id."""


async def merged(sources: Iterable[AsyncGenerator[Page[T]]]) -> AsyncGenerator[T]:
    """Verdicts and chunks together, in the order in which they were made. No page may be empty."""
    async with contextlib.AsyncExitStack() as stack:
        queues: dict[AsyncGenerator[Page[T]], deque[tuple[tuple[int, int], T]]] = {
            await stack.enter_async_context(contextlib.aclosing(pages)): deque() for pages in sources
        }
        while True:
            for pages in [pages for pages, queue in queues.items() if not queue]:
                queues[pages] += await anext(pages, [])
                if not queues[pages]:
                    del queues[pages]
            if not queues:
                return
            while all(queues.values()):
                yield min(queues.values(), key=lambda queue: queue[0][0]).popleft()[1]


class StoredOutputs:
    def __init__(
        self, search: TopicSearch, topics: Topics, partition: int, key: bytes, found: Watching
    ) -> None:
        self._search = search
        self._topics = topics
        self._partition = partition
        self._key = key
        self._found = found

    def read(self, cursor: Cursor) -> AsyncGenerator[Stored]:
        return merged(self._pages(kind, cursor) for kind in KINDS)

    async def _pages(self, kind: Kind, cursor: Cursor) -> AsyncGenerator[Page[Stored]]:
        mark = cursor.marks.get(kind)
        if not (spans := await self._spans_from(kind, mark.order[0] if mark else 0)):
            return
        # Kafka still has the records of a session that was erased, and they are not to be served.
        wanted = range(self._found.first_offset, spans[-1].end)
        tp = TopicPartition(self._topics[f"{kind}s"], self._partition)
        pages = self._search.read_outputs(tp, self._key, {self._key}, spans, mark.place if mark else None)
        async with contextlib.aclosing(pages):
            async for records in pages:
                outs = ((read_output(record.value), record) for record in records)
                page = [(out_order(out.id), Stored(one.offset, one.value)) for out, one in outs if out]
                if page := sorted(one for one in page if one[0][0] in wanted):
                    yield page

    async def _spans_from(self, kind: Kind, offset: int) -> list[Span]:
        """Those that may have outputs of the journal's records from this offset on."""
        flat = self._found.spans.get(kind, [NO_EARLIER])
        earlier, spans = flat[0], spans_in(flat)
        while earlier > offset and spans[0].end > offset:
            # If the journal has expired before the outputs have, they may be anywhere since the session began.
            anywhere = Span(self._found.since - CLOCK_SKEW_MS, self._found.first_offset, earlier)
            flat = await self._stored_at(earlier) or [NO_EARLIER, *anywhere]
            earlier, spans = flat[0], spans_in(flat) + spans
        return [span for span in spans if span.end > offset]

    async def _stored_at(self, offset: int) -> list[int] | None:
        tp = TopicPartition(self._topics["journal"], self._partition)
        pages = self._search.read_spans(tp, [range(offset, offset + 1)], self._key)
        found = [entry[2] async for records in pages for entry in journal.entries(records)]
        return found[0].spans if found and isinstance(found[0], EarlierSpans) else None
