"""Follows verdicts and chunks: first those that are stored, then the live feed, without a gap."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from guardstream.schemas.errors import Unavailable
from guardstream.schemas.verdicts import Chunk, Verdict
from guardstream.streams.control.enforcer import CutStreams
from guardstream.streams.feed.cursor import Cursor, Stored, decode_out
from guardstream.streams.feed.subscriptions import FeedReader
from guardstream.streams.runner import Runner

_SILENCE_SECONDS = 10.0


async def follow(
    runner: Runner, tenant: str | None, session: str | None = None, cursor: Cursor | None = None
) -> AsyncGenerator[Verdict | Chunk | None]:
    """Yield a session's verdicts and chunks after `cursor`, and advance it. Without a session, only new verdicts.

    None is a heartbeat. The first one says that nothing which happens from then on can be missed.
    """
    cursor, cut = cursor or Cursor(), CutStreams()

    def unread(stored: Stored, is_live: bool) -> Verdict | Chunk | None:
        if not cursor.advance(out := decode_out(stored.value), stored.place):
            return None
        return runner.enforcer().pass_on(out, cut) if is_live and (cut or runner.switches.by_key) else out

    async def read(live: FeedReader) -> AsyncGenerator[Verdict | Chunk | None]:
        while True:
            if not (batch := await live.take(_SILENCE_SECONDS)):
                yield None
            for stored in batch:
                if out := unread(stored, is_live=True):
                    yield out

    if not (tenant and session):
        with runner.feed.subscribe((tenant or "").encode()) as live:
            await runner.start_feed()
            yield None
            async with aclosing(read(live)) as outs:
                async for out in outs:
                    yield out
        return
    if runner.feed.has_ended:
        raise Unavailable("The gateway is stopping.")
    async with runner.watch(tenant, session, cursor) as (history, live), aclosing(read(live)) as outs:
        yield None
        async for stored in history:
            if out := unread(stored, is_live=False):
                yield out
        async for out in outs:
            yield out
