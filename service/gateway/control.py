"""Kill switches, the policy, and the state of the gateway itself."""

import asyncio

import msgspec
from starlette.exceptions import HTTPException
from starlette.responses import Response

from guardstream.schemas.policy import Policy
from guardstream.schemas.reports import KillReport, PolicyReport, ResumeReport
from guardstream.schemas.verdicts import Kill
from guardstream.service.gateway.routing import Call, Operation, json_response
from guardstream.streams.policy_file import parse_policy


class Status(msgspec.Struct):
    status: str


async def set_switch(call: Call) -> Response:
    """Set a kill switch, and say what it matched. Without `tenant` it is the token's."""
    kill = await _switch(call)
    kill.by = f"{call.credential.name} ({kill.by})"[:256] if kill.by else call.credential.name
    return json_response(await call.runner.kill(kill))


async def lift_switch(call: Call) -> Response:
    """Lift the switches with this scope and target. Runs that they stopped stay stopped."""
    report = await call.runner.resume(await _switch(call))
    return json_response(ResumeReport(report.lifted, await _visible_switches(call)))


async def list_switches(call: Call) -> Response:
    """The switches in force."""
    return json_response(await _visible_switches(call))


async def put_policy(call: Call) -> Response:
    """Put a policy, in YAML or JSON, in force everywhere."""
    if not call.credential.is_operator:
        raise HTTPException(403, "The policy is shared by all tenants: this takes an admin of `default`.")
    policy = await asyncio.to_thread(parse_policy, await call.body())
    return json_response(await call.runner.publish_policy(policy, again=True))


async def health(call: Call) -> Response:
    """The process is alive."""
    return json_response(Status("ok"))


async def readiness(call: Call) -> Response:
    """Events would be answered now. With Kafka, that takes a live worker for every partition."""
    if await call.runner.not_ready():
        raise HTTPException(503, "Events would not be answered now.")
    return json_response(Status("ready"))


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
    return kill


async def _visible_switches(call: Call) -> list[Kill]:
    return await call.runner.kills(None if call.credential.is_operator else call.credential.tenant)


OPERATIONS = [
    Operation("POST", "/v1/switches", ("admin",), set_switch, KillReport, takes=Kill),
    Operation("POST", "/v1/switches/lift", ("admin",), lift_switch, ResumeReport, takes=Kill),
    Operation("GET", "/v1/switches", ("admin",), list_switches, list[Kill]),
    Operation("PUT", "/v1/policy", ("admin",), put_policy, PolicyReport, takes=Policy),
    Operation("GET", "/healthz", (), health, Status),
    Operation("GET", "/readyz", (), readiness, Status),
]
