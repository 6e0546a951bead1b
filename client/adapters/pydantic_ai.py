"""Pydantic AI: `Agent(model, capabilities=[GuardCapability(client)])`."""

import contextlib
import copy
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Self, Unpack

from guardstream.client.adapters.common import (
    Adapter,
    AdapterOptions,
    Guarding,
    Role,
    clean_contents,
    clean_structure,
    extra,
)
from guardstream.client.errors import ToolFailed
from guardstream.client.relay import Close, Closed, Text, relay
from guardstream.client.session import Session

with extra("pydantic-ai"):
    from pydantic_ai import RunContext, exceptions
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.messages import (
        ModelMessage,
        ModelRequest,
        ModelResponse,
        PartDeltaEvent,
        PartStartEvent,
        SystemPromptPart,
        TextPart,
        TextPartDelta,
        ThinkingPart,
        ToolCallPart,
        UserPromptPart,
    )
    from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
    from pydantic_ai.models.wrapper import WrapperModel

_SIGNALS = exceptions.CallDeferred, exceptions.ApprovalRequired
_ASKS_AGAIN = exceptions.ModelRetry, exceptions.ToolRetryError
_GIVES_UP = exceptions.ToolFailed, exceptions.ToolFailedError


class GuardCapability(AbstractCapability[Any]):
    def __init__(self, guard: Guarding, **options: Unpack[AdapterOptions]) -> None:
        self._adapter = Adapter(guard, **options)

    @classmethod
    def get_serialization_name(cls) -> None:
        """It holds a live client, so it cannot be built from a spec."""

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        for_this_run = copy.copy(self)
        for_this_run._session = self._adapter.session(
            ctx.conversation_id, ctx.agent.name if ctx.agent else None
        )
        return for_this_run

    _session: Session

    def get_wrapper_model(self, model: Model) -> Model:
        return _GuardedModel(model, self._adapter, self._session)

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: Any, args: Any, handler: Any
    ) -> Any:
        proposed = call.args_as_dict()

        async def run(allowed: dict[str, Any]) -> Any:
            if allowed == proposed:
                return await handler(args)
            assert ctx.tool_manager is not None and ctx.tool_manager.tools is not None
            validator = ctx.tool_manager.tools[call.tool_name].args_validator
            return await handler(validator.validate_python(allowed, context=ctx.validation_context))

        result = await self._adapter.call(
            self._session,
            call.tool_name,
            proposed,
            run,
            passing=_SIGNALS,
            no_retry=(*_ASKS_AGAIN, *_GIVES_UP),
        )
        if isinstance(result.error, ToolFailed) and isinstance(result.error.__cause__, _ASKS_AGAIN):
            raise exceptions.ModelRetry(result.error.text)
        return result.for_model()


class _GuardedModel(WrapperModel):
    def __init__(self, wrapped: Model, adapter: Adapter, session: Session) -> None:
        super().__init__(wrapped)
        self.adapter, self.session = adapter, session

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: Any,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        messages, parameters = await self._prompt(messages, model_request_parameters)
        raw = await self.session.model(self.wrapped.request(messages, model_settings, parameters))
        parts = [await self.cleaned(part, parameters) for part in raw.parts]
        await self.step(raw, parameters)
        return replace(raw, parts=parts)

    @contextlib.asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: Any,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncGenerator[StreamedResponse]:
        messages, parameters = await self._prompt(messages, model_request_parameters)
        stream = _GuardedStream(parameters, self)

        async def events() -> AsyncIterator[Any]:
            """Opened where it is read, so that a kill also reaches a model that has not begun to answer."""
            async with self.wrapped.request_stream(
                messages, model_settings, parameters, run_context
            ) as inner:
                stream.inner = inner
                yield _OPENED
                async for event in inner:
                    yield event

        async with contextlib.aclosing(
            relay(self.session, events(), stream.split, self.session.model_seconds)
        ) as items:
            await anext(items)
            stream.items = items
            stream.model_request_parameters = stream.inner.model_request_parameters
            yield stream

    async def cleaned(self, part: Any, parameters: ModelRequestParameters) -> Any:
        if isinstance(part, TextPart) and part.content:
            return replace(part, content=await self.session.output(part.content))
        if _is_answer(part, parameters):
            return replace(part, args=await clean_structure(self.session, part.args_as_dict()))
        return part

    async def step(self, raw: ModelResponse, parameters: ModelRequestParameters) -> None:
        acts = any(not _is_answer(call, parameters) for call in raw.tool_calls)
        thinking = "\n".join(part.content for part in raw.parts if isinstance(part, ThinkingPart))
        tokens = raw.usage.input_tokens, raw.usage.output_tokens
        await self.adapter.step(self.session, raw.text or "", acts, tokens, thinking)

    async def _prompt(
        self, messages: list[ModelMessage], parameters: ModelRequestParameters
    ) -> tuple[list[ModelMessage], ModelRequestParameters]:
        requests = [message for message in messages if isinstance(message, ModelRequest)]
        parts: list[Any] = [part for request in requests for part in request.parts if _role(part)]
        contents = [(_role(part), part.content) for part in parts]
        last = requests[-1]
        is_turn = {type(part) for part in last.parts} - {SystemPromptPart} == {UserPromptPart}
        # Instructions are made known, so that an answer that quotes them is noticed. They stay as they are.
        *cleaned, _ = await clean_contents(
            self.adapter, self.session, [*contents, ("system", last.instructions)], is_turn
        )
        changed = {
            id(part): replace(part, content=new)
            for part, new in zip(parts, cleaned, strict=True)
            if new is not part.content
        }
        messages = [
            replace(one, parts=[changed.get(id(part), part) for part in one.parts])
            if changed and isinstance(one, ModelRequest)
            else one
            for one in messages
        ]
        if tools := parameters.function_tools:
            visible = await self.session.tools(tool.name for tool in tools)
            parameters = replace(parameters, function_tools=[tool for tool in tools if tool.name in visible])
        return messages, parameters


_OPENED = object()


@dataclass
class _GuardedStream(StreamedResponse):
    model: _GuardedModel

    def __post_init__(self) -> None:
        self.inner: StreamedResponse
        self.items: AsyncIterator[Any]
        self._answers: set[int] = set()

    def split(self, event: Any) -> Iterator[Any]:
        """A structured answer is held back until it is whole. Events about events are made anew by our base."""
        if event is _OPENED:
            yield event
        elif isinstance(event, PartStartEvent):
            if _is_answer(event.part, self.model_request_parameters):
                self._answers.add(event.index)
            elif isinstance(event.part, TextPart):
                yield replace(event, part=replace(event.part, content=""))
                yield Text(event.index, event.part.content, event)
            else:
                yield from (Close(), event)
        elif isinstance(event, PartDeltaEvent) and event.index not in self._answers:
            is_text = isinstance(event.delta, TextPartDelta)
            yield Text(event.index, event.delta.content_delta, event) if is_text else event  # type: ignore[union-attr]

    async def _get_event_iterator(self) -> AsyncIterator[Any]:
        places: dict[int, int] = {}
        async for item in self.items:
            if isinstance(item, PartStartEvent):
                started = self._parts_manager.handle_part(
                    vendor_part_id=places.get(item.index, len(places)), part=item.part
                )
                places[item.index] = started.index  # type: ignore[union-attr]
                yield started
            elif not isinstance(item, Closed):
                if isinstance(item, Text):
                    item = PartDeltaEvent(index=item.like.index, delta=TextPartDelta(item.text or ""))
                item = replace(item, index=places[item.index])
                self._parts_manager.apply_event(item)
                yield item
        raw, parameters = self.inner.get(), self.model_request_parameters
        self._usage = raw.usage
        for name in ("provider_response_id", "provider_details", "finish_reason", "state", "metadata"):
            setattr(self, name, getattr(self.inner, name))
        answers = [
            await self.model.cleaned(part, parameters) for part in raw.parts if _is_answer(part, parameters)
        ]
        await self.model.step(raw, parameters)
        for part in answers:
            yield self._parts_manager.handle_part(vendor_part_id=None, part=part)

    async def close_stream(self) -> None:
        await self.inner.cancel()

    @property
    def model_name(self) -> str:
        return self.inner.model_name

    @property
    def provider_name(self) -> str | None:
        return self.inner.provider_name

    @property
    def provider_url(self) -> str | None:
        return self.inner.provider_url

    @property
    def timestamp(self) -> datetime:
        return self.inner.timestamp


def _role(part: Any) -> Role | None:
    return (
        "user"
        if isinstance(part, UserPromptPart)
        else "system"
        if isinstance(part, SystemPromptPart)
        else None
    )


def _is_answer(part: Any, parameters: ModelRequestParameters) -> bool:
    return isinstance(part, ToolCallPart) and any(
        tool.name == part.tool_name for tool in parameters.output_tools
    )
