"""Reads the verdicts and chunks that a broken channel may have lost, once for all of its sessions.

It goes by their keys and not by their spans, since a session that was refused, erased or expired has none.
"""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Container
from operator import itemgetter

from aiokafka import TopicPartition
from msgspec.structs import replace

from guardstream.schemas.journal import SessionQuery
from guardstream.schemas.topics import Topics
from guardstream.schemas.verdicts import Chunk, Verdict, out_order
from guardstream.streams.feed.cursor import KINDS, Kind, Stored
from guardstream.streams.journal.encoding import encode_out
from guardstream.streams.kafka.output_spans import Span
from guardstream.streams.kafka.outputs import read_output
from guardstream.streams.kafka.search import TopicSearch
from guardstream.streams.kafka.stored_outputs import Page, merged
from guardstream.streams.runner import Runner

_NO_TENANT = b""


class MissedOutputs:
    def __init__(self, runner: Runner, search: TopicSearch, topics: Topics) -> None:
        self._runner = runner
        self._search = search
        self._topics = topics

    def read(self, partition: int, keys: Container[bytes], gap: Span) -> AsyncGenerator[tuple[bytes, Stored]]:
        """Each with its key. Those of a session that is gone come without their content."""
        return merged(self._pages(kind, partition, keys, gap) for kind in KINDS)

    async def _pages(
        self, kind: Kind, partition: int, keys: Container[bytes], gap: Span
    ) -> AsyncGenerator[Page[tuple[bytes, Stored]]]:
        tp = TopicPartition(self._topics[f"{kind}s"], partition)
        async with contextlib.aclosing(self._search.read_outputs(tp, _NO_TENANT, keys, [gap], None)) as pages:
            async for records in pages:
                outs = [
                    (record.key, out)
                    for record in records
                    if (out := read_output(record.value)) and gap.start <= out_order(out.id)[0] < gap.end
                ]
                sessions = dict(outs)
                asked = (self._live_from(out, partition, gap) for out in sessions.values())
                live_from = dict(zip(sessions, await asyncio.gather(*asked), strict=True))
                page: Page[tuple[bytes, Stored]] = []
                for key, out in outs:
                    order = out_order(out.id)
                    shown = out if order[0] >= live_from[key] else without_content(out)
                    page.append((order, (key, Stored(None, encode_out(shown)))))
                if page:
                    yield sorted(page, key=itemgetter(0))

    async def _live_from(self, out: Verdict | Chunk, partition: int, gap: Span) -> int:
        """The journal offset at which the live session of this name began. Without one, the end of the gap."""
        query = SessionQuery(out.tenant, out.session)
        since, first_offset = await self._runner.ask(query, tuple[int, int], partition)
        return first_offset if since else gap.end


def without_content(out: Verdict | Chunk) -> Verdict | Chunk:
    """A stream then ends as one that was cut, so that its reader does not take it for whole."""
    if isinstance(out, Chunk):
        reason = out.reason or ("output.abandoned" if out.final else None)
        return replace(out, text="", masked=None, reason=reason)
    if (out.text, out.args, out.messages, out.thinking) == (None,) * 4:
        return out
    # If it still passed, its reader would go on with the content as it was before masking or editing.
    where = out.tenant, out.session, out.run, out.agent
    return Verdict(out.id, out.event, *where, "deny", out.reasons, out.policy, out.stream)
