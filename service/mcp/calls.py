"""Takes `tools/call` through the gate, and gives a connection that has no turns its runs."""

import contextlib
import secrets
import time
from collections.abc import AsyncIterator
from typing import Any

import msgspec

from guardstream.agents.actions.tokens import plan_digest
from guardstream.client.calls import ToolResult, current_permit
from guardstream.client.errors import Held, Pending, Refused
from guardstream.client.session import Session
from guardstream.schemas.events import Action
from guardstream.schemas.tools import TOKEN_SECONDS_MAX
from guardstream.service.mcp.content import Parted, text_block
from guardstream.service.mcp.wire import Json, Server

GRANT_KEY = "guardstream/grant"

# Without `task`, which would have the result fetched later, past the gate.
_PASSED_ON = "_meta", "inputResponses", "requestState"


class ToolError(Exception):
    """The server says that the call failed."""


class Calls:
    def __init__(self, session: Session, server: Server, wait_seconds: float, pause_seconds: float) -> None:
        self._server, self._wait_seconds, self._pause_seconds = server, wait_seconds, pause_seconds
        self._session = session.using(run=secrets.token_hex(6))
        self._busy = 0
        self._last_used: float | None = None
        self._held: dict[str, Pending] = {}

    @contextlib.asynccontextmanager
    async def in_run(self) -> AsyncIterator[Session]:
        """MCP does not say when the user speaks. A pause stands for it, unless an approval is awaited."""
        pause = max(self._pause_seconds, TOKEN_SECONDS_MAX if self._held else 0)
        is_over = not self._busy and self._last_used and time.monotonic() - self._last_used >= pause
        self._busy += 1
        try:
            if is_over:
                ended, self._session = self._session, self._session.using(run=secrets.token_hex(6))
                self._held.clear()
                with contextlib.suppress(Refused):
                    await ended.end()
            yield self._session
        finally:
            self._busy -= 1
            self._last_used = time.monotonic()

    async def make(self, name: str, args: Json, params: Json) -> Json:
        answers: list[Parted] = []

        async def run(**allowed: Any) -> Json:
            sent: Json = {key: params[key] for key in _PASSED_ON if key in params} | {
                "name": name,
                "arguments": allowed,
            }
            if (permit := current_permit()) and permit.grant:
                sent["_meta"] = {**(sent.get("_meta") or {}), GRANT_KEY: permit.grant}
            reply = await self._server.ask("tools/call", sent)
            if reply.result is None:
                raise ToolError((reply.error or {}).get("message"))
            answers.append(Parted(reply.result))
            if reply.result.get("isError"):
                raise ToolError(_said(answers[-1].readable))
            return answers[-1].readable

        plan = plan_digest(Action(session="", tool=name, args=args))
        async with self.in_run() as session:
            # Asking again goes on waiting. As a new action, it would count as a loop.
            if (pending := self._held.pop(plan, None)) is not None:
                result = await session.resume(pending, run, wait=self._wait_seconds)
            else:
                result = await session.attempt(name, run, args, wait=self._wait_seconds)
            if isinstance(result.error, Held):
                self._held[plan] = result.error.pending
        if result.error is not None:
            return refused(_told(result))
        cleaned = answers[-1].joined(result.output)
        if result.notes and isinstance(cleaned.get("content"), list):
            cleaned["content"].append(text_block(f"guardstream: {' '.join(result.notes)}"))
        return cleaned


def refused(told: Json) -> Json:
    """As a tool's error and not the protocol's, so that the model is told."""
    return {
        "content": [text_block(msgspec.json.encode(told).decode())],
        "isError": True,
        "resultType": "complete",
    }


def _told(result: ToolResult) -> Json:
    try:
        told: Json = result.for_model()
    except Refused as killed:  # the host must be answered even so
        told = killed.for_model()
    if isinstance(result.error, Held):
        told["next"] = "Make the same call again to go on waiting."
    return told


def _said(result: Json) -> str:
    match result:
        case {"content": [{"type": "text", "text": str(text)}]}:
            return text
    return msgspec.json.encode(result).decode()
