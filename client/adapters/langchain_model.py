"""A LangChain chat model whose prompts and replies go through the guard.

The inner model is called with no callbacks, so raw tokens reach no stream mode and no tracer.
"""

import contextlib
import functools
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from typing import Any, cast

from guardstream.client.adapters.common import (
    Adapter,
    Role,
    clean_contents,
    clean_structure,
    extra,
    texts_of,
    with_text,
    written,
)
from guardstream.client.relay import Closed, Text, relay
from guardstream.client.session import Session
from guardstream.client.threads import in_thread, pulled

with extra("langchain"):
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, HumanMessage, SystemMessage
    from langchain_core.messages.ai import add_ai_message_chunks
    from langchain_core.messages.tool import tool_call_chunk
    from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
    from langchain_core.runnables import RunnableConfig

_UNOBSERVED = RunnableConfig(callbacks=[])


class GuardedModel(BaseChatModel):
    inner: Any
    adapter: Adapter
    session: Session
    model_name: str | None = None
    known_tools: frozenset[str] | None = None
    answer_tools: frozenset[str] = frozenset()
    """Those that were bound beside the agent's own: their arguments are a structured answer."""
    served: list[bool]

    @property
    def _llm_type(self) -> str:
        return "guardstream"

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> "GuardedModel":
        if "response_format" in kwargs and any(
            kind.__name__ == "BaseChatOpenAI" for kind in type(self.inner).mro()
        ):
            kwargs.setdefault("strict", True)  # as LangChain would, could it see the model's class
        names = {getattr(tool, "name", None) for tool in tools} - {None}
        names = names - self.known_tools if self.known_tools is not None else set()
        return self.model_copy(
            update={"inner": self.inner.bind_tools(tools, **kwargs), "answer_tools": names}
        )

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        return self.session.client.block(self._reply(messages, True, stop=stop, **kwargs))

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        return await self._reply(messages, False, stop=stop, **kwargs)

    def _stream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> Iterator[ChatGenerationChunk]:
        return self.session.client.iterate(self._chunks(messages, True, stop=stop, **kwargs))

    def _astream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        return self._chunks(messages, False, stop=stop, **kwargs)

    async def _reply(self, messages: list[BaseMessage], blocking: bool, **kwargs: Any) -> ChatResult:
        given = await self._prompt(messages), _UNOBSERVED
        invoke = functools.partial(self.inner.invoke if blocking else self.inner.ainvoke, *given, **kwargs)
        reply: AIMessage = await self.session.model(in_thread(invoke) if blocking else invoke())
        raw = "".join(texts_of(reply.content))
        if raw and (text := await self.session.output(raw)) != raw:
            reply = reply.model_copy(update={"content": with_text(reply.content, text)})
        return ChatResult(generations=[ChatGeneration(message=await self._finish(reply, raw))])

    async def _chunks(
        self, messages: list[BaseMessage], blocking: bool, **kwargs: Any
    ) -> AsyncGenerator[ChatGenerationChunk]:
        given = await self._prompt(messages), _UNOBSERVED
        source = (
            pulled(self.inner.stream(*given, **kwargs)) if blocking else self.inner.astream(*given, **kwargs)
        )
        raw, rest = "", [AIMessageChunk(content="")]
        async with contextlib.aclosing(
            relay(self.session, source, _split, self.session.model_seconds)
        ) as items:
            async for item in items:
                if isinstance(item, Text):
                    content = with_text(item.like.content, item.text or "")
                    yield ChatGenerationChunk(message=AIMessageChunk(content=content))
                elif isinstance(item, Closed):
                    raw += item.raw
                elif (
                    item.content
                    and not item.tool_call_chunks
                    and not any(one.tool_call_chunks for one in rest[-1:])
                ):
                    # Reasoning, which keeps its place before the text.
                    yield ChatGenerationChunk(message=AIMessageChunk(content=item.content))
                    rest.append(item.model_copy(update={"content": ""}))
                else:
                    rest.append(item)
        last = add_ai_message_chunks(*rest).model_copy(update={"id": None, "chunk_position": "last"})
        yield ChatGenerationChunk(message=cast(AIMessageChunk, await self._finish(last, raw)))

    async def _prompt(self, messages: list[BaseMessage]) -> list[BaseMessage]:
        self.served.append(True)
        contents = [(_role(message), message.content) for message in messages]
        is_turn = next((role for role, _ in reversed(contents) if role != "system"), None) == "user"
        cleaned = await clean_contents(self.adapter, self.session, contents, is_turn)
        return [
            message if content is message.content else message.model_copy(update={"content": content})
            for message, content in zip(messages, cleaned, strict=True)
        ]

    async def _finish(self, reply: AIMessage, raw: str) -> AIMessage:
        calls: list[Any] = [
            {**call, "args": await clean_structure(self.session, call["args"])}
            if call["name"] in self.answer_tools
            else call
            for call in reply.tool_calls
        ]
        if calls != reply.tool_calls:
            # A provider's own copies of the calls hold the raw answer too.
            changes: dict[str, Any] = {"tool_calls": calls, "additional_kwargs": {}}
            changes["content"] = "".join(texts_of(reply.content))
            if isinstance(reply, AIMessageChunk):
                changes["tool_call_chunks"] = [
                    tool_call_chunk(name=call["name"], args=written(call["args"]), id=call["id"], index=index)
                    for index, call in enumerate(calls)
                ]
            reply = reply.model_copy(update=changes)
        usage = reply.usage_metadata
        tokens = (usage["input_tokens"], usage["output_tokens"]) if usage else (None, None)
        acts = any(call["name"] not in self.answer_tools for call in calls)
        await self.adapter.step(self.session, raw, acts, tokens)
        return reply


def _role(message: BaseMessage) -> Role | None:
    if isinstance(message, HumanMessage) or getattr(message, "role", None) in ("user", "human"):
        return "user"
    return "system" if isinstance(message, SystemMessage) else None


def _split(chunk: AIMessage) -> Iterator[Text[AIMessageChunk] | AIMessageChunk]:
    """A model that cannot stream gives one whole message."""
    if not isinstance(chunk, AIMessageChunk):
        chunk = AIMessageChunk(**chunk.model_dump(exclude={"type"}))
    parts = [chunk.content] if isinstance(chunk.content, str) else chunk.content
    for part in parts:
        if text := "".join(texts_of(part)):
            yield Text(0, text, AIMessageChunk(content=part if isinstance(part, str) else [part]))
    metadata = {key: value for key, value in chunk.response_metadata.items() if key != "logprobs"}
    others = [part for part in parts if not texts_of(part)]
    yield chunk.model_copy(update={"content": others or "", "response_metadata": metadata})
