"""The OpenAI Agents SDK: `Runner.run(guard_agent(agent, session), text)`."""

import contextlib
import copy
import dataclasses
import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Iterator
from typing import Any, TypeVar, Unpack

from guardstream.agents.redaction.structures import parse_json
from guardstream.client.adapters.common import (
    Adapter,
    AdapterOptions,
    Guarding,
    Role,
    ToolSaidNo,
    clean_contents,
    extra,
    written,
)
from guardstream.client.errors import Killed, Refused, ToolFailed
from guardstream.client.relay import Close, Closed, Text, relay
from guardstream.client.session import Session
from guardstream.schemas.errors import GuardstreamError

with extra("openai-agents"):
    from agents.agent import Agent
    from agents.exceptions import ModelBehaviorError
    from agents.guardrail import GuardrailFunctionOutput, OutputGuardrail
    from agents.handoffs import Handoff
    from agents.items import ModelResponse
    from agents.models.interface import Model, ModelProvider
    from agents.models.multi_provider import MultiProvider
    from agents.tool import (
        FunctionTool,
        resolve_function_tool_failure_error_function,
        set_function_tool_failure_error_function,
    )

A = TypeVar("A", bound=Agent[Any])

_ROLES: dict[str, Role] = {"user": "user", "system": "system", "developer": "system"}
_LAST = ("response.completed", "response.incomplete", "response.failed")
_TEXT_ENDS = ("response.output_text.done", "response.content_part.done", *_LAST)


def guard_agent(
    agent: A,
    guard: Guarding,
    *,
    provider: ModelProvider | None = None,
    unguarded: Collection[str] = (),
    **options: Unpack[AdapterOptions],
) -> A:
    """A guarded copy of the agent, and of all that it can hand over to.

    `provider` finds models that are given by name. A tool that is not a function, such as a hosted one,
    cannot be gated, and is an error unless `unguarded` names it.
    """
    return _Team(Adapter(guard, **options), provider or MultiProvider(), unguarded).guarded(agent)


class _Team:
    def __init__(self, adapter: Adapter, provider: ModelProvider, unguarded: Collection[str]) -> None:
        self.adapter, self.provider, self.unguarded = adapter, provider, unguarded
        self._copies: dict[int, tuple[Agent[Any], Any]] = {}

    def guarded(self, agent: A) -> A:
        if isinstance(agent.model, _GuardedModel):
            return agent
        if id(agent) not in self._copies:
            made, model, team = copy.copy(agent), _GuardedModel(self, agent), self
            self._copies[id(agent)] = agent, made  # before its hand-overs, which may lead back to it

            async def get_all_tools(self: Any, *args: Any, **kwargs: Any) -> list[Any]:
                """Here, since MCP servers' tools are known only during a run."""
                tools = await type(agent).get_all_tools(self, *args, **kwargs)
                return [team.tool(tool, self.name) for tool in tools]

            made.__class__ = type(type(agent).__name__, (type(agent),), {"get_all_tools": get_all_tools})
            made.model = model
            made.output_guardrails = [
                *agent.output_guardrails,
                OutputGuardrail(model.require_use, "guardstream"),
            ]
            made.handoffs = [self._handoff(one) for one in agent.handoffs]
        copied: A = self._copies[id(agent)][1]
        return copied

    def _handoff(self, target: Any) -> Any:
        if not isinstance(target, Handoff):
            return self.guarded(target)

        async def hand_over(context: Any, arguments: str) -> Any:
            return self.guarded(await target.on_invoke_handoff(context, arguments))

        return dataclasses.replace(target, on_invoke_handoff=hand_over)

    def tool(self, tool: Any, agent: str) -> Any:
        if tool.name in self.unguarded:
            return tool
        if not isinstance(tool, FunctionTool):
            raise GuardstreamError(
                f"`{tool.name}` is not a function tool, so it cannot be gated. Remove it, or name it in `unguarded`."
            )
        # The SDK turns an exception into an ordinary result, which would be reported as a success.
        inner = set_function_tool_failure_error_function(copy.copy(tool), None)

        async def invoke(context: Any, arguments: str) -> Any:
            args = parse_json(arguments or "{}")
            if not isinstance(args, dict):
                return written({"status": "failed", "message": "The arguments are not a JSON object."})
            explain = resolve_function_tool_failure_error_function(tool, context)

            async def run(allowed: dict[str, Any]) -> Any:
                try:
                    return await inner.on_invoke_tool(context, written(allowed))
                except Exception as error:
                    if explain is None or isinstance(error, Refused | ToolFailed):
                        raise
                    said = explain(context, error)
                    raise _as_failure(error)(await said if inspect.isawaitable(said) else said) from error

            session = self.adapter.session(None, agent)
            result = await self.adapter.call(session, tool.name, args, run, no_retry=(ToolSaidNo,))
            if isinstance(result.error, ToolFailed) and explain is None:
                raise result.error
            if isinstance(result.error, Killed):  # the SDK would wrap it; the next model call raises it
                return written(result.error.for_model())
            return written(result.for_model()) if result.error or result.notes else result.output

        outer = copy.copy(tool)
        outer.on_invoke_tool = invoke
        return outer


def _as_failure(error: Exception) -> type[Exception]:
    if isinstance(error, ModelBehaviorError):
        return ToolSaidNo
    return TimeoutError if isinstance(error, TimeoutError) else RuntimeError


class _GuardedModel(Model):
    def __init__(self, team: _Team, agent: Agent[Any]) -> None:
        self._team, self._name, self._model = team, agent.name, agent.model
        self._is_used = False

    @property
    def inner(self) -> Model:
        if not isinstance(self._model, Model):
            self._model = self._team.provider.get_model(self._model)
        return self._model

    def require_use(self, *_: Any) -> GuardrailFunctionOutput:
        if not self._is_used:
            raise GuardstreamError(
                "`RunConfig.model` replaced the guarded model. Set the model on the agent."
            )
        return GuardrailFunctionOutput(None, tripwire_triggered=False)

    def get_default_model_settings(self) -> Any:
        return self.inner.get_default_model_settings()

    def get_retry_advice(self, request: Any) -> Any:
        return self.inner.get_retry_advice(request)

    async def close(self) -> None:
        await self.inner.close()

    async def _cleanup_on_run_end(self, owner: object) -> None:
        await self.inner._cleanup_on_run_end(owner)

    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        session, request = await self._request(args, kwargs)
        response: ModelResponse = await session.model(self.inner.get_response(**request))
        raw = "".join(part.text for part in _text_parts(response.output))
        response.output = [item.model_copy(deep=True) for item in response.output]
        await _clean(session, response.output, {})
        await self._step(session, raw, response, request["handoffs"])
        return response

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        session, request = await self._request(args, kwargs)
        cleaned, raw = dict[str, str](), ""
        items: AsyncGenerator[Any] = relay(
            session, self.inner.stream_response(**request), _split, session.model_seconds
        )
        async with contextlib.aclosing(items):
            async for item in items:
                if isinstance(item, Text):
                    yield item.like.model_copy(update={"delta": item.text, "logprobs": []})
                elif isinstance(item, Closed):
                    cleaned[item.raw], raw = item.clean, raw + item.raw
                else:
                    await _clean(session, item, cleaned)
                    if item.type in _LAST:
                        await self._step(session, raw, item.response, request["handoffs"])
                    yield item

    async def _request(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Session, dict[str, Any]]:
        self._is_used, adapter = True, self._team.adapter
        request = (
            dict(zip(list(inspect.signature(Model.get_response).parameters)[1:], args, strict=False)) | kwargs
        )
        session, given = adapter.session(None, self._name), request["input"]
        items = [{"role": "user", "content": given}] if isinstance(given, str) else given
        contents = [(_ROLES.get(item.get("role", "")), item.get("content")) for item in items]
        is_turn = next((role for role, _ in reversed(contents) if role != "system"), None) == "user"
        instructions: tuple[Role, str] = "system", request["system_instructions"]
        request["system_instructions"], *cleaned = await clean_contents(
            adapter, session, [instructions, *contents], is_turn
        )
        request["input"] = [
            item if content is item.get("content") else {**item, "content": content}
            for item, content in zip(items, cleaned, strict=True)
        ]
        if names := [tool.name for tool in request["tools"]]:
            visible = {*await session.tools(names), *self._team.unguarded}
            request["tools"] = [tool for tool in request["tools"] if tool.name in visible]
        return session, request

    async def _step(
        self, session: Session, raw: str, response: Any, handoffs: list[Handoff[Any, Any]]
    ) -> None:
        called = [item.name for item in response.output if item.type == "function_call"]
        to = next((one.agent_name for one in handoffs if one.tool_name in called), None)
        thoughts = (
            part.text for item in response.output if item.type == "reasoning" for part in item.summary
        )
        usage = response.usage
        tokens = (usage.input_tokens, usage.output_tokens) if usage else (None, None)
        await self._team.adapter.step(session, raw, bool(called), tokens, "\n".join(thoughts), to)


def _split(event: Any) -> Iterator[Any]:
    if event.type == "response.output_text.delta":
        yield Text((event.output_index, event.content_index), event.delta, event)
        return
    event = event.model_copy(deep=True)  # the model may go on filling in what it has handed out
    if event.type in _TEXT_ENDS or (
        event.type == "response.output_item.done" and event.item.type == "message"
    ):
        yield Close()
    elif not event.type.endswith(".done"):
        for part in _text_parts(event):
            part.text = ""
    yield event


def _text_parts(value: Any) -> Iterator[Any]:
    """Every object in an event or an output that holds a whole text of the answer."""
    if isinstance(value, list):
        for item in value:
            yield from _text_parts(item)
    elif getattr(value, "type", None) in ("output_text", "response.output_text.done"):
        yield value
    elif value is not None:
        for name in ("response", "output", "item", "content", "part"):
            yield from _text_parts(getattr(value, name, None))


async def _clean(session: Session, value: Any, cleaned: dict[str, str]) -> None:
    for part in _text_parts(value):
        if part.text:
            if part.text not in cleaned:
                cleaned[part.text] = await session.output(part.text)
            if cleaned[part.text] != part.text:
                part.text, part.logprobs = cleaned[part.text], []
