"""AG-UI: guards the events that an agent streams to a user interface. Nothing sent can be taken back."""

import contextlib
from collections.abc import AsyncGenerator, AsyncIterable, Iterator
from typing import Any

from guardstream.client.adapters.common import extra
from guardstream.client.errors import Refused
from guardstream.client.relay import Close, Closed, Text, relay
from guardstream.client.session import Session

with extra("ag-ui"):
    from ag_ui.core import BaseEvent, EventType, ReasoningMessageEndEvent, RunErrorEvent, TextMessageEndEvent

_DELTAS = (EventType.TEXT_MESSAGE_CONTENT, EventType.REASONING_MESSAGE_CONTENT)
_CHUNKS = (EventType.TEXT_MESSAGE_CHUNK, EventType.REASONING_MESSAGE_CHUNK)
_END_OF = {
    EventType.TEXT_MESSAGE_START: TextMessageEndEvent,
    EventType.REASONING_MESSAGE_START: ReasoningMessageEndEvent,
}
_ENDS = (EventType.TEXT_MESSAGE_END, EventType.REASONING_MESSAGE_END)
_SHORTHAND = "chunk"


async def guard_events(session: Session, events: AsyncIterable[BaseEvent]) -> AsyncGenerator[BaseEvent]:
    """The same events with clean text. A refusal, here or in the agent, ends them with `RUN_ERROR`."""
    unended: dict[str, BaseEvent] = {}
    cleaned: dict[str, str] = {}
    items: AsyncGenerator[Any] = relay(session, events, _Splitter(), None)
    try:
        async with contextlib.aclosing(items):
            async for item in items:
                if isinstance(item, Text):
                    yield item.like.model_copy(update={"delta": item.text})
                elif isinstance(item, Closed):
                    cleaned[item.raw] = item.clean
                else:
                    if item.type in _END_OF:
                        unended[item.message_id] = _END_OF[item.type](message_id=item.message_id)
                    elif item.type in _ENDS:
                        unended.pop(item.message_id, None)
                    elif item.type == EventType.MESSAGES_SNAPSHOT:
                        item.messages = [await _cleaned(session, one, cleaned) for one in item.messages]
                    yield item
    except Refused as error:
        for end in unended.values():
            yield end
        yield RunErrorEvent(message="The guard has stopped this answer.", code=error.rule)


class _Splitter:
    def __init__(self) -> None:
        self._chunked: Any = None
        """The first event of a message that comes as chunks. Later ones need not name it."""

    def __call__(self, event: Any) -> Iterator[Any]:
        """The provider's own events, raw or attached, would show the text as it was."""
        if event.type == EventType.RAW:
            return
        event, first = event.model_copy(update={"raw_event": None}), self._chunked
        if first is not None and not (
            event.type == first.type and event.message_id in (None, first.message_id)
        ):
            self._chunked = None
            yield Close(_SHORTHAND)
        if event.type in _CHUNKS:
            self._chunked = self._chunked or event
            yield Text(_SHORTHAND, event.delta, self._chunked)
        elif event.type in _DELTAS:
            yield Text(("message", event.message_id), event.delta, event)
        else:
            if event.type in _ENDS:
                yield Close(("message", event.message_id))
            elif event.type in (EventType.RUN_FINISHED, EventType.RUN_ERROR):
                yield Close()
            yield event


async def _cleaned(session: Session, message: Any, cleaned: dict[str, str]) -> Any:
    if message.role not in ("assistant", "reasoning") or not message.content:
        return message
    if message.content not in cleaned:
        cleaned[message.content] = await session.output(message.content)
    return message.model_copy(update={"content": cleaned[message.content]})
