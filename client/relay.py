"""Guards the text in a stream of events, and keeps the other events in their places around it."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from guardstream.client.errors import local_verdict, refusal
from guardstream.client.streaming import UNREAD_MAX, Writer, too_slow
from guardstream.client.threads import pulled
from guardstream.client.watching import abandon
from guardstream.schemas.events import Output
from guardstream.schemas.verdicts import Verdict

if TYPE_CHECKING:
    from guardstream.client.session import Session

E = TypeVar("E")


@dataclass
class Text(Generic[E]):
    """A piece of the text called `key`: raw going in, clean coming out. `like` is its first event."""

    key: Hashable
    text: str | None
    like: E


@dataclass
class Close:
    """The text called `key` is complete. With no key, all are."""

    key: Hashable = None


@dataclass
class Closed:
    key: Hashable
    raw: str
    clean: str


@dataclass
class _Lane:
    first: Text[Any]
    writer: Writer
    raw: list[str]


_DONE = object()


async def relay(
    session: "Session",
    source: AsyncIterable[E],
    split: Callable[[E], Iterable[Text[E] | Close | E]],
    silence_seconds: float | None,
) -> AsyncGenerator[Text[E] | Closed | E]:
    """`split` says what each event is. One that comes in the middle of a text is passed on after it.

    The source is read by one task from start to end, as a library that uses cancel scopes needs.
    """
    with contextlib.ExitStack() as stack:
        watch = stack.enter_context(session.watching(session.event(Output)))
        queue: asyncio.Queue[Any] = watch.inbox
        pump = _Pump(session, queue, stack)
        if watch.refusal is not None:
            raise refusal(watch.refusal)
        task = asyncio.create_task(pump.run(aiter(source), split, silence_seconds))
        try:
            while (item := await queue.get()) is not _DONE:
                if isinstance(cut := watch.refusal or item, Verdict):
                    raise refusal(cut)
                if isinstance(item, _Lane):
                    clean = []
                    async for text in item.writer:
                        clean.append(text)
                        yield Text(item.first.key, text, item.first.like)
                    yield Closed(item.first.key, "".join(item.raw), "".join(clean))
                else:
                    yield item
        except Exception:
            if pump.error is None or watch.refusal is not None:
                raise
        finally:
            await abandon(task)
        if pump.error is not None:
            raise pump.error


class _Pump:
    def __init__(self, session: "Session", queue: asyncio.Queue[Any], stack: contextlib.ExitStack) -> None:
        self.session, self.queue, self.stack = session, queue, stack
        self.lanes: dict[Hashable, _Lane] = {}
        self.error: BaseException | None = None

    async def run(
        self, source: AsyncIterator[E], split: Callable[[E], Iterable[Any]], seconds: float | None
    ) -> None:
        loop, silence, event = (
            asyncio.get_running_loop(),
            asyncio.timeout(seconds),
            self.session.event(Output),
        )
        try:
            async with silence:
                async for came in source:
                    silence.reschedule(None)
                    for item in split(came):
                        await self._take(item)
                    silence.reschedule(seconds and loop.time() + seconds)
            await self._take(Close())
            self.queue.put_nowait(_DONE)
        except BaseException as error:
            task = asyncio.current_task()
            if task is not None and task.cancelling():
                raise
            cut = too_slow(event, seconds or 0)
            if not silence.expired():
                cut = local_verdict(event, "deny", "output.abandoned", "The stream's source failed.")
                self.error = error
            for lane in self.lanes.values():
                await lane.writer.drain()
                lane.writer.cut(cut)
            self.queue.put_nowait(cut)
        finally:
            if close := getattr(source, "aclose", None):
                await close()

    async def _take(self, item: Any) -> None:
        if isinstance(item, Text):
            if item.text not in (None, ""):
                if (lane := self.lanes.get(item.key)) is None:
                    lane = self.lanes[item.key] = _Lane(
                        item, self.stack.enter_context(Writer(self.session)), []
                    )
                    self.queue.put_nowait(lane)
                lane.writer.write(item.text)
                lane.raw.append(item.text or "")
                # The reader is on the first text, and waiting for it to read a later one would never end.
                await lane.writer.keep_pace(with_reader=len(self.lanes) == 1)
        elif isinstance(item, Close):
            for key in [key for key in self.lanes if item.key in (None, key)]:
                self.lanes.pop(key).writer.finish()
        else:
            self.queue.put_nowait(item)
            while not self.lanes and self.queue.qsize() > UNREAD_MAX:
                await asyncio.sleep(0.01)


async def guard_tokens(
    session: "Session", tokens: AsyncIterable[str | None] | Iterable[str | None]
) -> AsyncGenerator[str]:
    source = tokens if isinstance(tokens, AsyncIterable) else pulled(tokens)
    items = relay(session, source, lambda token: [Text(0, token, token)], session.model_seconds)
    async with contextlib.aclosing(items):
        async for item in items:
            if isinstance(item, Text) and item.text:
                yield item.text
