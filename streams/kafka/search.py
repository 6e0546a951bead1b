"""Reads stored records back from Kafka a page at a time, for timelines, the audit and backtests."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Container, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError

from guardstream.schemas.verdicts import Verdict, out_order
from guardstream.streams.fairness.concurrency import ConcurrencyLimit
from guardstream.streams.kafka.broker import Broker, read_until
from guardstream.streams.kafka.output_spans import Span
from guardstream.streams.kafka.outputs import read_output

CONSUMERS_MAX = 16
CONSUMERS_PER_TENANT_MAX = 4

_PAGE_BYTES = 4 << 20
_PAGE_SECONDS = 1.0
_VERDICT_SKEW_MS = 5000  # Missing a verdict here only leaves a timeline without its reasons.
_SMALL_FETCH_BYTES = 128 << 10
_LOOKUP_SECONDS = 60
_STEP_GROWTH = 8

Ranges = dict[TopicPartition, range]
"""The offsets that are still to be read."""


class TopicSearch:
    """A consumer is open only while a page is being read, so that a slow caller does not hold up others."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._limit = ConcurrencyLimit(CONSUMERS_PER_TENANT_MAX, CONSUMERS_MAX)

    async def read(self, partitions: list[TopicPartition], key: bytes | None) -> AsyncGenerator[list[Any]]:
        """Read each partition to its present end. With `key`, only that session's records."""
        tenant = (key or b"").partition(b"/")[0]
        left: Ranges | None = None
        while left is None or left:
            try:
                async with self._limit.taken(tenant), self._broker.reader(*(left or partitions)) as consumer:
                    left = left or dict(
                        zip(partitions, await held_offsets(consumer, partitions), strict=True)
                    )
                    page, left = await _read_page(consumer, left, key)
            except KafkaError as error:
                raise self._broker.unreachable(error) from None
            yield page

    async def read_spans(
        self, tp: TopicPartition, spans: Sequence[range], key: bytes | None
    ) -> AsyncGenerator[list[Any]]:
        """The records at these offsets, as far as the partition still holds them."""
        found: list[Any] = []
        async with self._seeking(tp, key) as (consumer, held):
            for span in spans:
                if wanted := range(max(span.start, held.start), min(span.stop, held.stop)):
                    consumer.seek(tp, wanted.start)
                    async for records in read_until(consumer, {tp: wanted.stop}):
                        found += [one for one in records if one.offset in wanted and key in (None, one.key)]
        yield found

    async def read_outputs(
        self,
        tp: TopicPartition,
        owner: bytes,
        keys: Container[bytes],
        spans: Sequence[Span],
        place: int | None,
    ) -> AsyncGenerator[list[Any]]:
        """Some sessions' verdicts or chunks in these spans, and perhaps others of theirs.

        None is before `place`. The consumers count against the tenant of the key `owner`.
        """
        left, position = deque(spans), place or 0
        while left:
            async with self._seeking(tp, owner) as (consumer, held):
                # A place beyond the end is of a topic that has since been made anew.
                consumer.seek(tp, position if held.start <= position <= held.stop else held.start)
                page = await _read_output_page(consumer, tp, keys, left, held.stop)
                position = await consumer.position(tp)
            yield page

    async def find_verdicts(self, tp: TopicPartition, key: bytes, times: Mapping[str, int]) -> list[Verdict]:
        """Goes to each verdict by its time, and reads on until a later id comes."""
        found: dict[str, Verdict] = {}
        left = sorted(times, key=out_order, reverse=True)
        async with self._seeking(tp, key) as (consumer, held):
            while left:
                near = (await consumer.offsets_for_times({tp: max(0, times[left[-1]] - _VERDICT_SKEW_MS)}))[
                    tp
                ]
                if near is None or await consumer.position(tp) >= held.stop:
                    break
                if near.offset > await consumer.position(tp):
                    consumer.seek(tp, near.offset)
                records = (await consumer.getmany(timeout_ms=100)).get(tp, [])
                for out in (read_output(one.value) for one in records if one.key == key):
                    if type(out) is Verdict and out.id in times:
                        found[out.id] = out
                last = read_output(records[-1].value) if records else None
                while last and left and out_order(left[-1]) <= out_order(last.id):
                    left.pop()
        return list(found.values())

    @asynccontextmanager
    async def _seeking(
        self, tp: TopicPartition, key: bytes | None
    ) -> AsyncIterator[tuple[AIOKafkaConsumer, range]]:
        """A consumer for a few records here and there, and the offsets that the partition holds."""
        options = {"max_partition_fetch_bytes": _SMALL_FETCH_BYTES, "fetch_max_wait_ms": 10}
        try:
            async with (
                asyncio.timeout(_LOOKUP_SECONDS),
                self._limit.taken((key or b"").partition(b"/")[0]),
                self._broker.reader(tp, **options) as consumer,
            ):
                yield consumer, (await held_offsets(consumer, [tp]))[0]
        except (KafkaError, TimeoutError) as error:
            raise self._broker.unreachable(error) from None


async def held_offsets(consumer: AIOKafkaConsumer, partitions: list[TopicPartition]) -> list[range]:
    starts, ends = await consumer.beginning_offsets(partitions), await consumer.end_offsets(partitions)
    return [range(starts[tp], ends[tp]) for tp in partitions]


async def _read_output_page(
    consumer: AIOKafkaConsumer, tp: TopicPartition, keys: Container[bytes], left: deque[Span], end: int
) -> list[Any]:
    """Takes the spans that it has read to their ends out of `left`."""
    page: list[Any] = []
    size, deadline, entered, has_read = 0, time.monotonic() + _PAGE_SECONDS, None, False
    while left and size < _PAGE_BYTES and not (has_read and time.monotonic() > deadline):
        records: list[Any] = []
        if entered != left[0]:
            entered = left[0]
            records = await _enter_span(consumer, tp, entered, end)
        if not (records := records or await _fetch(consumer, tp, end)):
            left.clear()
            break
        ours, has_read = [one for one in records if one.key in keys], True
        page += ours
        size += sum(len(one.value or b"") for one in ours)
        last = read_output(records[-1].value)
        while last and left and left[0].end <= out_order(last.id)[0]:
            left.popleft()
    return page


async def _enter_span(consumer: AIOKafkaConsumer, tp: TopicPartition, span: Span, end: int) -> list[Any]:
    """Skip ahead to a record before the span, and return those fetched from there, if it skipped any.

    The span's time is only a guess, since a broker whose clock is behind may have stamped the records.
    """
    position = await consumer.position(tp)
    near = (await consumer.offsets_for_times({tp: max(0, span.time)}))[tp]
    guess, step = min(near.offset, end) if near else end, 1
    while guess - step > position:
        consumer.seek(tp, guess - step)
        records = await _fetch(consumer, tp, end)
        if records and (first := read_output(records[0].value)) and out_order(first.id)[0] < span.start:
            return records
        step *= _STEP_GROWTH
    if step > 1:
        consumer.seek(tp, position)
    return []


async def _fetch(consumer: AIOKafkaConsumer, tp: TopicPartition, end: int) -> list[Any]:
    """The next records. There are none only at the end."""
    while await consumer.position(tp) < end:
        if records := (await consumer.getmany(timeout_ms=100)).get(tp):
            return list(records)
    return []


async def _read_page(
    consumer: AIOKafkaConsumer, ranges: Ranges, key: bytes | None
) -> tuple[list[Any], Ranges]:
    """Returns the page, and what is left after it."""
    for tp, offsets in ranges.items():
        consumer.seek(tp, offsets.start)
    page: list[Any] = []
    size, deadline = 0, time.monotonic() + _PAGE_SECONDS
    async for records in read_until(consumer, {tp: offsets.stop for tp, offsets in ranges.items()}):
        wanted = [record for record in records if key in (None, record.key)]
        page += wanted
        size += sum(len(record.value or b"") for record in wanted)
        if size >= _PAGE_BYTES or (records and time.monotonic() > deadline):
            break
    left = {tp: range(await consumer.position(tp), offsets.stop) for tp, offsets in ranges.items()}
    return page, {tp: offsets for tp, offsets in left.items() if offsets}
