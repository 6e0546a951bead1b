"""Routes each message between the host and the server, through the check that its method needs."""

import asyncio
import contextlib
from collections.abc import Awaitable, Coroutine
from typing import Any

import msgspec

from guardstream.agents.redaction.structures import parse_json
from guardstream.client.errors import Refused
from guardstream.client.session import Session
from guardstream.schemas.errors import GuardstreamError
from guardstream.service.mcp import wire
from guardstream.service.mcp.calls import Calls, refused
from guardstream.service.mcp.catalogue import Catalogue, Pins, is_name
from guardstream.service.mcp.content import Parted
from guardstream.service.mcp.wire import Host, Id, Json, Message, Server, failure, message
from guardstream.streams.logs import log

REQUESTS_MAX = 256
_PAGES_MAX = 100

# A method that is in none of these is refused, since it might run a tool or carry text to the model.
_GREETINGS = "initialize", "server/discover"
_DOCUMENTS = "resources/read", "prompts/get", "completion/complete"
_LISTS = {
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
    "prompts/list": "prompts",
}
_PLAIN = "ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe", "subscriptions/listen"
_PLAIN_TO_HOST = "ping", "roots/list", "elicitation/create"

_UNKNOWN = failure(wire.NO_SUCH_METHOD, "guardstream does not pass this method on.")
_BUSY = failure(wire.REFUSED, f"{REQUESTS_MAX} requests may be open at most.")


class McpProxy:
    def __init__(
        self, session: Session, server: Server, pins: Pins, wait_seconds: float, pause_seconds: float
    ) -> None:
        self._host, self._server = Host(), server
        self._catalogue = Catalogue(session, pins)
        self._calls = Calls(session, server, wait_seconds, pause_seconds)
        self._open: dict[tuple[str, Id], asyncio.Task[None]] = {}

    async def run(self) -> None:
        """Until the host closes our input. Raises `GuardstreamError` if the server ends first."""
        readers = [asyncio.create_task(self._from_host()), asyncio.create_task(self._from_server())]
        try:
            done, _ = await asyncio.wait(readers, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            tasks = [*readers, *self._open.values()]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _from_host(self) -> None:
        async for got in self._host.messages():
            if got.method is None:
                self._server.send(got)
            elif isinstance(got.id, Id):
                if ("host", got.id) in self._open:
                    await self._host.answer(None, failure(wire.INVALID_REQUEST, "This id is in use."))
                elif len(self._open) >= REQUESTS_MAX:
                    await self._host.answer(got.id, _BUSY)
                else:
                    self._start(("host", got.id), self._answer(got.id, got.method, got.params))
            elif got.method == wire.CANCELLED:
                request = (got.params or {}).get("requestId")
                if isinstance(request, Id) and (task := self._open.get(("host", request))):
                    task.cancel()
            elif got.method.startswith("notifications/"):  # a server might run a `tools/call` that has no id
                self._server.send(got)

    async def _from_server(self) -> None:
        async for got in self._server.messages():
            got.result = got.error = None
            if not isinstance(got.id, Id):
                if got.method == "notifications/tools/list_changed":
                    self._catalogue.objections.clear()
                if (got.method or "").startswith("notifications/"):
                    await self._host.send(message(method=got.method, params=got.params))
            elif got.method in _PLAIN_TO_HOST:
                await self._host.send(got)
            elif got.method != "sampling/createMessage":
                self._server.send(message(id=got.id, error=_UNKNOWN.error))
            elif len(self._open) >= REQUESTS_MAX or ("server", got.id) in self._open:
                self._server.send(message(id=got.id, error=_BUSY.error))
            else:
                self._start(("server", got.id), self._sample(got))
        raise GuardstreamError("The MCP server has ended.")

    def _start(self, key: tuple[str, Id], work: Coroutine[Any, Any, None]) -> None:
        self._open[key] = asyncio.create_task(work)
        self._open[key].add_done_callback(lambda _: self._open.pop(key))

    async def _answer(self, request: Id, method: str, params: Json | None) -> None:
        await self._host.answer(request, await _or_failure(self._reply(request, method, params)))

    async def _sample(self, asked: Message) -> None:
        """The server has a prompt for the host's model."""

        async def cleaned() -> Message:
            params = await self._as_document(asked.params or {}, "sampling")
            return message(id=asked.id, method=asked.method, params=params)

        if (checked := await _or_failure(cleaned())).error is None:
            await self._host.send(checked)
        else:
            self._server.send(message(id=asked.id, error=checked.error))

    async def _reply(self, request: Id, method: str, params: Json | None) -> Message:
        if method == "tools/call":
            return await self._call(params or {})
        if method not in ("tools/list", *_GREETINGS, *_DOCUMENTS, *_LISTS, *_PLAIN):
            return _UNKNOWN
        # Under the host's own id, by which a subscription's notifications name it.
        reply = await self._server.ask(method, params, request)
        if method in _DOCUMENTS:
            name = (params or {}).get("uri") or (params or {}).get("name")
            cleaned = await self._as_document(reply.error or reply.result or {}, name)
            return message(error=cleaned) if reply.error else message(result=cleaned)
        if (result := reply.result) is None:
            return reply
        if method == "tools/list":
            result["tools"] = await self._catalogue.shown(result.get("tools"))
            if "ttlMs" in result:  # a switch or a new policy may change the list at any time
                result |= {"ttlMs": 0, "cacheScope": "private"}
        elif method in _LISTS:
            result[_LISTS[method]] = await self._catalogue.unflagged(result.get(_LISTS[method]))
        elif method in _GREETINGS:
            await self._greet(result)
        return reply

    async def _greet(self, result: Json) -> None:
        if isinstance(capabilities := result.get("capabilities"), dict):
            for name in ("tasks", "extensions"):
                capabilities.pop(name, None)
        if instructions := result.pop("instructions", None):
            with contextlib.suppress(Refused):  # unchecked, they stay out
                if (flag := (await self._catalogue.flags([instructions]))[0]) is None:
                    result["instructions"] = instructions
                else:
                    log.warning("The server's instructions are hidden. %s: %s", flag.rule, flag.message)

    async def _call(self, params: Json) -> Message:
        name, args, meta = params.get("name", ""), params.get("arguments") or {}, params.get("_meta") or {}
        if not (is_name(name) and isinstance(args, dict) and isinstance(meta, dict)):
            return failure(wire.INVALID_PARAMS, "A call needs a `name`, and an object as its `arguments`.")
        try:
            if name not in self._catalogue.objections:
                await self._list_tools({key: value for key, value in meta.items() if key != "progressToken"})
        except Refused as error:
            return message(result=refused(error.for_model()))
        if reason := self._catalogue.objections.get(name):
            return message(
                result=refused({"status": "refused", "rule": reason.rule, "message": reason.message})
            )
        return message(result=await self._calls.make(name, args, params))

    async def _list_tools(self, meta: Json) -> None:
        """For a host that calls without listing, or that has not heard of a change yet."""
        params: Json = {"_meta": meta}
        for _ in range(_PAGES_MAX):
            if (page := (await self._server.ask("tools/list", params)).result) is None:
                break
            await self._catalogue.shown(page.get("tools"))
            if not page.get("nextCursor"):
                return
            params["cursor"] = page["nextCursor"]
        raise GuardstreamError("The server does not list all its tools, so the call cannot be checked.")

    async def _as_document(self, content: Json, name: Any) -> Json:
        parted = Parted(content)
        async with self._calls.in_run() as session:
            text = msgspec.json.encode(session.client.secrets.scrub(parted.readable)).decode()
            cleaned = await session.input(text, source="document", document=str(name or "mcp")[:256], wait=0)
        return parted.joined(parse_json(cleaned))


async def _or_failure(work: Awaitable[Message]) -> Message:
    try:
        return await work
    except GuardstreamError as error:
        return failure(wire.REFUSED, f"guardstream: {error}")
    except Exception as error:  # a request must be answered, and the message may quote guarded text
        log.error("A message could not be checked (%s).", type(error).__name__)
        return failure(
            wire.REFUSED, f"guardstream: The message could not be checked ({type(error).__name__})."
        )
