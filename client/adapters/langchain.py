"""LangChain and LangGraph: `create_agent(model, tools, middleware=[GuardMiddleware(client)])`."""

from collections.abc import Awaitable, Callable, Iterator
from typing import Any, Unpack

from guardstream.client.adapters.common import Adapter, AdapterOptions, Guarding, ToolSaidNo, extra, written
from guardstream.client.adapters.langchain_model import GuardedModel
from guardstream.client.calls import CallOptions, ToolResult
from guardstream.client.errors import Held, Pending
from guardstream.client.session import Session
from guardstream.client.threads import in_thread
from guardstream.schemas.errors import GuardstreamError

with extra("langchain"):
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ToolCallRequest
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import ToolMessage
    from langchain_core.runnables import RunnableConfig, ensure_config
    from langgraph.errors import GraphBubbleUp
    from langgraph.types import Command, interrupt

HOLD = "guardstream.hold"

_DECISION_SECONDS = 2.0  # for a decision that has been made to be found
# LangGraph has no public way for a node to read the interrupt that it is resumed from.
_CHECKPOINTER, _SCRATCHPAD, _INTERRUPTS = "__pregel_checkpointer", "__pregel_scratchpad", "__interrupt__"


class GuardMiddleware(AgentMiddleware[Any, Any]):
    """Put it last, so that it sees what the model and the tools are really given.

    With a checkpointer, a hold is an interrupt, unless `interrupts` is false. Resuming approves nothing:
    the tool runs only if a person has approved the request in guardstream.
    """

    def __init__(
        self, guard: Guarding, *, interrupts: bool = True, **options: Unpack[AdapterOptions]
    ) -> None:
        self._adapter = Adapter(guard, **options)
        self._interrupts = interrupts

    def guard_model(self, model: BaseChatModel, state: Any = None) -> GuardedModel:
        """For a node of your own graph. Call this in the node, where the thread is known."""
        name = getattr(model, "model_name", None) or getattr(model, "model", None)
        return GuardedModel(
            inner=model, adapter=self._adapter, session=self._session(state), served=[], cache=False,
            profile=getattr(model, "profile", None), model_name=name if isinstance(name, str) else None,
        )  # fmt: skip

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[[Any], Any]) -> Any:
        model = self.guard_model(request.model, request.state)
        return _checked(model, handler(model.session.client.block(_narrowed(request, model))))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[Any], Awaitable[Any]]
    ) -> Any:
        model = self.guard_model(request.model, request.state)
        return _checked(model, await handler(await _narrowed(request, model)))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[Any], Any]) -> Any:
        session = self._session(request.state)
        return session.client.block(
            self._call(session, request, lambda one: in_thread(lambda: handler(one)), True)
        )

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[Any], Awaitable[Any]]
    ) -> Any:
        return await self._call(self._session(request.state), request, handler, False)

    def _session(self, state: Any) -> Session:
        """With no thread, a conversation is named after its first message."""
        config = ensure_config()
        messages = state.get("messages") if isinstance(state, dict) else None
        name = config["configurable"].get("thread_id") or (messages and getattr(messages[0], "id", None))
        return self._adapter.session(str(name) if name else None, config["metadata"].get("lc_agent_name"))

    async def _call(
        self,
        session: Session,
        request: ToolCallRequest,
        handler: Callable[[Any], Awaitable[Any]],
        blocking: bool,
    ) -> Any:
        call, config, returned = request.tool_call, ensure_config(), []

        async def run(args: dict[str, Any]) -> Any:
            returned.append(await handler(request.override(tool_call={**call, "args": args})))
            message = next(_replies(returned[-1], call["id"]), None)
            if message is not None and message.status == "error":
                raise ToolSaidNo(message.text)
            return message and message.content

        async def attempt(pending: Pending | None, **more: Unpack[CallOptions]) -> ToolResult:
            options: CallOptions = {"passing": (GraphBubbleUp,), "no_retry": (ToolSaidNo,), **more}
            return await self._adapter.call(session, call["name"], call["args"], run, pending, **options)

        if self._interrupts and config["configurable"].get(_CHECKPOINTER):
            pending = await _interrupted_for(call["id"], config, blocking)
            result = None if pending else await attempt(None, wait=0)
            while result is None or isinstance(result.error, Held):
                pending = result.error.pending if result and isinstance(result.error, Held) else pending
                assert pending is not None
                about = {"hold": pending.hold, "tool": call["name"], "args": call["args"], "call": call["id"]}
                interrupt({"type": HOLD, **about, "pending": pending.dumps()})
                result = await attempt(pending, wait=_DECISION_SECONDS, on_hold=None)
        else:
            result = await attempt(None)
        told = result.for_model()
        if result.error is not None:
            return ToolMessage(written(told), tool_call_id=call["id"], name=call["name"], status="error")
        for message in _replies(returned[-1], call["id"]):
            if told is not message.content:
                message.content = told if isinstance(told, list) else written(told)
        return returned[-1]


async def _narrowed(request: ModelRequest[Any], model: GuardedModel) -> ModelRequest[Any]:
    """Tools that the subject could never call are not shown. A provider's own, given as dicts, are left."""
    model.known_tools = frozenset(tool.name for tool in request.tools if not isinstance(tool, dict))
    visible = await model.session.tools(model.known_tools) if model.known_tools else []
    tools = [tool for tool in request.tools if isinstance(tool, dict) or tool.name in visible]
    return request.override(model=model, tools=tools)


def _checked(model: GuardedModel, response: Any) -> Any:
    if not model.served:
        raise GuardstreamError("A later middleware replaced the model. Put GuardMiddleware last in the list.")
    return response


def _replies(returned: Any, call_id: str | None) -> Iterator[ToolMessage]:
    """A tool returns a message, or commands with one among their updates."""
    if isinstance(returned, ToolMessage) and returned.tool_call_id == call_id:
        yield returned
    elif isinstance(returned, Command):
        yield from _replies(returned.update, call_id)
    elif isinstance(returned, dict | list):
        for value in returned.values() if isinstance(returned, dict) else returned:
            yield from _replies(value, call_id)


async def _interrupted_for(call_id: str | None, config: RunnableConfig, blocking: bool) -> Pending | None:
    """The wait that this call was interrupted for, from the checkpoint, so that it outlasts the process."""
    settings = config["configurable"]
    scratchpad, saver = settings.get(_SCRATCHPAD), settings[_CHECKPOINTER]
    if scratchpad is None or not (scratchpad.resume or scratchpad.get_null_resume(False) is not None):
        return None
    graph = settings.get("checkpoint_ns", "").rpartition("|")[0]
    where = {"configurable": {"thread_id": settings["thread_id"], "checkpoint_ns": graph}}
    saved = await (in_thread(lambda: saver.get_tuple(where)) if blocking else saver.aget_tuple(where))
    for _, channel, values in (saved and saved.pending_writes) or ():
        for value in (one.value for one in values) if channel == _INTERRUPTS else ():
            if isinstance(value, dict) and (value.get("type"), value.get("call")) == (HOLD, call_id):
                return Pending.loads(value["pending"])
    return None
