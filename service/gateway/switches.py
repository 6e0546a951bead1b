"""Kill switches."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

import msgspec
from starlette.exceptions import HTTPException
from starlette.responses import Response

from guardstream.schemas.reports import ClientView, KillReport, ResumeReport
from guardstream.schemas.verdicts import Kill
from guardstream.service.gateway.access import AGENTS, PEOPLE, Role
from guardstream.service.gateway.routing import Call, Operation, event_stream, json_response

HEARTBEAT_SECONDS = 1.0
_RESPONDERS: tuple[Role, ...] = "admin", "responder"


async def set_switch(call: Call) -> Response:
    """Set a kill switch, and say what it matched. Without `tenant` it is the token's."""
    return json_response(await call.runner.kill(await _switch(call)))


async def lift_switch(call: Call) -> Response:
    """Lift the switches with this scope and target. Runs that they stopped stay stopped."""
    report = await call.runner.resume(await _switch(call))
    return json_response(ResumeReport(report.lifted, await _visible_switches(call)))


async def list_switches(call: Call) -> Response:
    """The switches in force."""
    return json_response(await _visible_switches(call))


async def follow_switches(call: Call) -> Response:
    """For clients that enforce: a `view` at once and on every change, and a comment every second."""
    return event_stream(_views(call))


async def _views(call: Call) -> AsyncIterator[bytes]:
    runner, changed, sent = call.runner, asyncio.Event(), None
    listeners = runner.switches.on_change
    listeners.append(changed.set)
    try:
        while not (call.credential.is_expired or runner.feed.has_ended):
            changed.clear()
            state = runner.known_kills(call.credential.tenant), runner.is_current, runner.rules.version
            if state == sent:
                yield b": live\n\n"
            else:
                view = runner.client_view(call.credential.tenant)
                view.credential = call.credential.name
                yield b"event: view\ndata: %b\n\n" % msgspec.json.encode(view)
            sent = state
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(HEARTBEAT_SECONDS):
                    await changed.wait()
    finally:
        listeners.remove(changed.set)


async def _switch(call: Call) -> Kill:
    try:
        fields = await call.parsed(dict[str, object])
        kill = msgspec.convert({**fields, "tenant": fields.get("tenant") or call.credential.tenant}, Kill)
    except msgspec.ValidationError as error:
        raise HTTPException(400, f"The switch cannot be read: {error}") from None
    if kill.tenant != call.credential.tenant and not call.credential.is_operator:
        raise HTTPException(
            403, "This token acts on its own tenant only. To stop all of it, use scope `tenant`."
        )
    kill.by = f"{call.credential.name} ({kill.by})"[:256] if kill.by else call.credential.name
    return kill


async def _visible_switches(call: Call) -> list[Kill]:
    return await call.runner.kills(None if call.credential.is_operator else call.credential.tenant)


OPERATIONS = [
    Operation("POST", "/v1/switches", _RESPONDERS, set_switch, KillReport, takes=Kill),
    Operation("POST", "/v1/switches/lift", _RESPONDERS, lift_switch, ResumeReport, takes=Kill),
    Operation("GET", "/v1/switches", PEOPLE, list_switches, list[Kill]),
    Operation("GET", "/v1/switches/events", AGENTS, follow_switches, ClientView, streams=True),
]
