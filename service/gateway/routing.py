"""A route is declared once, for the server and for its OpenAPI description."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from guardstream.service.gateway.access import Access, Credential, Role
from guardstream.streams.runner import Runner

BODY_BYTES_MAX = 16 << 20

T = TypeVar("T")


class Problem(msgspec.Struct):
    error: str


@dataclass
class Call:
    request: Request
    credential: Credential
    runner: Runner
    access: Access

    async def body(self) -> bytes:
        too_large = HTTPException(413, f"A request may be {BODY_BYTES_MAX >> 20} MB at most.")
        if int(self.request.headers.get("content-length", 0)) > BODY_BYTES_MAX:
            raise too_large
        body = bytearray()
        async for part in self.request.stream():
            body += part
            if len(body) > BODY_BYTES_MAX:
                raise too_large
        return bytes(body)

    async def parsed(self, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(await self.body() or b"{}", type=kind)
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
    query: dict[str, str] = field(default_factory=dict)


def json_response(value: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")
