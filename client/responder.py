"""A responder's side of the gateway: switches, approvals, the policy and the flow of verdicts."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Self, TypeVar
from urllib.parse import quote, urlencode

import aiohttp
import msgspec
from yarl import URL

from guardstream.schemas.approvals import ApprovalRequest, ReviewForm, ReviewReport
from guardstream.schemas.errors import GuardstreamError, Unavailable
from guardstream.schemas.reports import KillReport, ResumeReport
from guardstream.schemas.verdicts import Kill, Verdict

T = TypeVar("T")


def part(name: str) -> str:
    """A name as one part of a path."""
    return quote(name, safe="")


class Responder:
    """Use as an async context manager. `call` reaches every route of the gateway."""

    def __init__(self, url: str, token: str) -> None:
        self._url = (url if "://" in url else f"http://{url}").rstrip("/")
        self._token = token

    async def __aenter__(self) -> Self:
        self._http = aiohttp.ClientSession(
            headers={"authorization": f"Bearer {self._token}", "content-type": "application/json"},
            timeout=aiohttp.ClientTimeout(sock_connect=10),  # a backtest or an audit may take long
            read_bufsize=32 << 20,  # a verdict is one line
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.close()

    async def kill(self, kill: Kill) -> KillReport:
        return await self.call("POST", "/v1/switches", KillReport, kill)

    async def resume(self, like: Kill) -> ResumeReport:
        return await self.call("POST", "/v1/switches/lift", ResumeReport, like)

    async def kills(self) -> list[Kill]:
        return await self.call("GET", "/v1/switches", list[Kill])

    async def approvals(self) -> list[ApprovalRequest]:
        return await self.call("GET", "/v1/approvals", list[ApprovalRequest])

    async def review(self, hold: str, form: ReviewForm) -> ReviewReport:
        return await self.call("POST", f"/v1/approvals/{part(hold)}", ReviewReport, form)

    async def verdicts(self) -> AsyncGenerator[Verdict | None]:
        """New verdicts. Yields None once nothing can be missed, and during silence."""
        async with self._request("GET", "/v1/verdicts", None) as response:
            if response.status != 200:
                raise _refusal(response.status, await response.read())
            async for line in response.content:
                if line.startswith(b"data:"):
                    yield msgspec.json.decode(line[5:], type=Verdict)
                elif line.startswith(b":"):
                    yield None
        raise Unavailable(f"The gateway at {self._url} has closed the stream.")

    async def call(self, method: str, path: str, gives: type[T], body: Any = None, **query: Any) -> T:
        """Raises `GuardstreamError` with the gateway's own message if it refuses."""
        parameters = urlencode({name: value for name, value in query.items() if value is not None})
        data = body if body is None or isinstance(body, bytes) else msgspec.json.encode(body)
        status, answer = await self._exchange(method, path, parameters, data)
        if status != 200:
            raise _refusal(status, answer)
        try:
            return answer.decode() if gives is str else msgspec.json.decode(answer, type=gives)  # type: ignore[return-value]
        except ValueError:
            raise GuardstreamError(f"{self._url} does not answer as a guardstream gateway does.") from None

    async def _exchange(self, method: str, path: str, query: str, data: bytes | None) -> tuple[int, bytes]:
        async with self._request(method, f"{path}?{query}" if query else path, data) as response:
            return response.status, await response.read()

    @asynccontextmanager
    async def _request(
        self, method: str, path: str, data: bytes | None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        try:
            url = URL(self._url + path, encoded=True)
            async with self._http.request(method, url, data=data, allow_redirects=False) as response:
                yield response
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise Unavailable(
                f"The gateway at {self._url} cannot be reached ({type(error).__name__})."
            ) from None


def _refusal(status: int, answer: bytes) -> GuardstreamError:
    try:
        problem = msgspec.json.decode(answer, type=dict[str, Any])["error"]
    except (ValueError, KeyError):
        problem = "This is not a guardstream gateway."
    return (Unavailable if status == 503 else GuardstreamError)(f"{problem} (status {status})")
