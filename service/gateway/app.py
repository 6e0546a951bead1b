"""The gateway as an ASGI application."""

import functools
from collections.abc import Awaitable, Callable, Sequence

from starlette.applications import Starlette
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from guardstream.schemas.errors import GuardstreamError, NotFound, Unavailable
from guardstream.service import console, metrics
from guardstream.service.gateway import approvals, audit, events, grants, litellm, policies, status, switches
from guardstream.service.gateway.access import Access, Credential
from guardstream.service.gateway.admission import Admission
from guardstream.service.gateway.openapi import describe_api
from guardstream.service.gateway.routing import Call, Operation, Problem, json_response
from guardstream.streams.runner import Runner

OPERATIONS = [
    op
    for module in (events, litellm, approvals, switches, policies, grants, audit, status)
    for op in module.OPERATIONS
]

_REFUSALS = HTTPException, GuardstreamError, ClientDisconnect
_NOBODY = Credential("-", "browser", "nobody", 0, "-")
# An event from a switched-off credential gets its verdict, and a client must hear of the switch.
_OPEN_TO_REVOKED = (events.post_events, switches.follow_switches)


class _AnyName(PathConvertor):
    """A session's name may hold a slash or a line break."""

    regex = "(?s:.*)"


register_url_convertor("any_name", _AnyName())


def make_app(runner: Runner, access: Access, origins: Sequence[str] = ()) -> ASGIApp:
    admission = Admission()

    def endpoint(operation: Operation) -> Callable[[Request], Awaitable[Response]]:
        timer = metrics.REQUEST_SECONDS.labels(operation.handler.__name__)

        async def handle(request: Request) -> Response:
            credential = _authorize(request, access, operation) if operation.roles else _NOBODY
            call = Call(request, credential, runner, access, admission)
            # The first token must be able to lift a switch on itself, since there may be no other.
            may_lift = operation.handler is switches.lift_switch and credential is access.first
            if operation.handler not in _OPEN_TO_REVOKED and not may_lift and call.is_revoked():
                raise HTTPException(403, "A kill switch is set on this credential.")
            with timer.time():
                return await operation.handler(call)

        return handle

    description = functools.cache(lambda: describe_api(OPERATIONS))

    async def openapi(request: Request) -> Response:
        return json_response(description())

    routes = [
        Route(op.path.replace("{session}", "{session:any_name}"), endpoint(op), methods=[op.method])
        for op in OPERATIONS
    ]
    cors = Middleware(CORSMiddleware, allow_origins=origins, allow_headers=["authorization", "last-event-id"])
    app = Starlette(
        routes=[*routes, Route("/openapi.json", openapi), *console.ROUTES],
        middleware=[cors] if origins else [],
        exception_handlers=dict.fromkeys(_REFUSALS, _refusal),
    )
    post_events = endpoint(next(op for op in OPERATIONS if op.handler is events.post_events))

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        """Events skip the router and its layers, which are a tenth of the cost of one."""
        if scope["type"] != "http" or scope["path"] != "/v1/events" or scope["method"] != "POST":
            return await app(scope, receive, send)
        request = Request(scope, receive)
        try:
            response = await post_events(request)
        except _REFUSALS as error:
            response = await _refusal(request, error)
        return await response(scope, receive, send)

    return dispatch


def _authorize(request: Request, access: Access, operation: Operation) -> Credential:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if not scheme and operation.handler is litellm.check:  # this is how LiteLLM sends its `api_key`
        scheme, token = "bearer", request.headers.get("x-api-key", "")
    in_header = scheme.lower() == "bearer"
    credential = access.identify(token.strip() if in_header else request.query_params.get("token", ""))
    # An address ends up in histories and logs, so only the weakest kind of token works there.
    if credential is None or not (in_header or credential.role == "browser"):
        message = "This needs a valid token, as `Authorization: Bearer TOKEN`."
        raise HTTPException(401, message, {"www-authenticate": "Bearer"})
    if credential.role not in operation.roles:
        raise HTTPException(
            403, f"This takes the role {' or '.join(operation.roles)}, not {credential.role}."
        )
    return credential


async def _refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        response = json_response(Problem(error.detail), error.status_code)
        response.headers.update(error.headers or {})
        return response
    return json_response(
        Problem(str(error)),
        503 if isinstance(error, Unavailable) else 404 if isinstance(error, NotFound) else 400,
    )
