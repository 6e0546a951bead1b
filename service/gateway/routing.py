"""A route is declared once, for the server and for its OpenAPI description."""

from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from guardstream.schemas.events import NAME_CHARS_MAX
from guardstream.schemas.reading import EVENT_BYTES_MAX
from guardstream.schemas.verdicts import EVERY_TENANT
from guardstream.service.gateway.access import Access, Credential, Role
from guardstream.service.gateway.admission import Admission
from guardstream.streams.logs import now_ms
from guardstream.streams.runner import Runner

BODY_BYTES_MAX = 16 << 20

T = TypeVar("T")


class Whose(msgspec.Struct):
    tenant: str | None = None
    """For an operator, in place of the token's."""


class Problem(msgspec.Struct):
    error: str


@dataclass
class Call:
    request: Request
    credential: Credential
    runner: Runner
    access: Access
    admission: Admission

    def is_revoked(self) -> bool:
        """Whether a switch is set on the caller's own credential."""
        return bool(self.runner.switches.revocation(now_ms(), self.credential.tenant, self.credential.name))

    @property
    def tenant(self) -> str:
        """The token's. An operator may name another in the query."""
        tenant = self.request.query_params.get("tenant") or self.credential.tenant
        if tenant != self.credential.tenant and not self.credential.is_operator:
            raise HTTPException(403, "This token acts on its own tenant only.")
        if "/" in tenant or len(tenant) > NAME_CHARS_MAX:
            raise HTTPException(400, f"A tenant's name has no `/`, and {NAME_CHARS_MAX} characters at most.")
        return tenant

    @property
    def tenants(self) -> str:
        """As `tenant`, but every tenant for an operator who names none."""
        return (
            EVERY_TENANT
            if self.credential.is_operator and "tenant" not in self.request.query_params
            else self.tenant
        )

    def named(self, part: str) -> str:
        """A part of the path. No browser can put `.` or `..` there, so with `-` the query may give it."""
        name: str = self.request.path_params[part]
        if name == "-":
            name = self.request.query_params.get(part, name)
        if not 0 < len(name) <= NAME_CHARS_MAX:
            raise HTTPException(400, f"The name of a {part} has 1 to {NAME_CHARS_MAX} characters.")
        return name

    def query(self, kind: type[T], **fixed: Any) -> T:
        try:
            return msgspec.convert({**self.request.query_params, **fixed}, kind, strict=False)
        except msgspec.ValidationError as error:
            raise HTTPException(400, f"The query cannot be read: {error}") from None

    def require_operator(self) -> None:
        if not (self.credential.is_operator and self.credential.role == "admin"):
            raise HTTPException(403, "All tenants share this, so it takes an admin of the tenant `default`.")

    async def body(self, most: int = BODY_BYTES_MAX) -> bytes:
        too_large = HTTPException(413, f"This request may be {most:,} bytes at most.")
        if int(self.request.headers.get("content-length", 0)) > most:
            raise too_large
        body = bytearray()
        async for part in self.request.stream():
            body += part
            if len(body) > most:
                raise too_large
        return bytes(body)

    async def parsed(self, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(await self.body(EVENT_BYTES_MAX) or b"{}", type=kind)
        except (ValueError, RecursionError) as error:
            raise HTTPException(400, f"The request cannot be read: {error}") from None


Handler = Callable[[Call], Awaitable[Response]]


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    roles: tuple[Role, ...]
    """Empty for a route that needs no token."""
    handler: Handler
    gives: Any
    takes: Any = None
    streams: bool = False
    query: Any = None
    """A struct whose fields are the parameters."""


def json_response(value: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


def event_stream(frames: AsyncIterator[bytes]) -> Response:
    headers = {"cache-control": "no-store", "x-accel-buffering": "no"}
    return StreamingResponse(frames, headers=headers, media_type="text/event-stream")
