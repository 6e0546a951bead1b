"""The state of the gateway, of the traffic, and of the caller."""

import time
from typing import Annotated, Literal

import msgspec
from starlette.exceptions import HTTPException
from starlette.responses import PlainTextResponse, Response

from guardstream.schemas.events import DEFAULT_TENANT, Name
from guardstream.schemas.stats import Stats
from guardstream.service import metrics
from guardstream.service.gateway.access import PEOPLE, Credential
from guardstream.service.gateway.audit import Since
from guardstream.service.gateway.events import Token
from guardstream.service.gateway.routing import Call, Operation, json_response
from guardstream.streams import inquiries


class Status(msgspec.Struct):
    status: str


class Caller(msgspec.Struct):
    name: str
    tenant: str
    role: str
    roles: tuple[str, ...]
    is_operator: bool


class TokenForm(msgspec.Struct, forbid_unknown_fields=True):
    name: Name
    role: Literal["publisher", "viewer", "approver"]
    roles: tuple[Name, ...] = ()
    seconds: Annotated[int, msgspec.Meta(ge=1, le=24 * 3600)] = 900


async def whoami(call: Call) -> Response:
    """Whose the token is."""
    me = call.credential
    return json_response(Caller(me.name, me.tenant, me.role, me.roles, me.is_operator))


async def make_token(call: Call) -> Response:
    """Make a short-lived token in the caller's tenant, such as one with which a user confirms their own call."""
    form = await call.parsed(TokenForm)
    expires = min(int(time.time()) + form.seconds, call.credential.expires)
    credential = Credential(call.credential.tenant, form.role, form.name, expires, roles=form.roles)
    return json_response(Token(call.access.sign(credential), expires))


async def stats(call: Call) -> Response:
    """Up to an hour of activity in buckets of ten seconds, and the latest sessions."""
    return json_response(await inquiries.activity(call.runner, call.tenants, call.query(Since).since))


async def prometheus(call: Call) -> Response:
    """Metrics for Prometheus. They cover every tenant, so the token must be of the tenant `default`."""
    if call.credential.tenant != DEFAULT_TENANT:
        raise HTTPException(403, "Metrics cover every tenant, and take a token of the tenant `default`.")
    return PlainTextResponse(metrics.of_gateway(call.runner), media_type="text/plain; version=0.0.4")


async def health(call: Call) -> Response:
    """The process is alive."""
    return json_response(Status("ok"))


async def readiness(call: Call) -> Response:
    """Events would be answered now. With Kafka, that takes a live worker for every partition."""
    if await call.runner.not_ready():
        raise HTTPException(503, "Events would not be answered now.")
    return json_response(Status("ready"))


OPERATIONS = [
    Operation("GET", "/v1/me", (*PEOPLE, "publisher"), whoami, Caller),
    Operation("POST", "/v1/tokens", ("admin",), make_token, Token, takes=TokenForm),
    Operation("GET", "/v1/stats", PEOPLE, stats, Stats, query=Since),
    Operation("GET", "/metrics", PEOPLE, prometheus, str),
    Operation("GET", "/healthz", (), health, Status),
    Operation("GET", "/readyz", (), readiness, Status),
]
