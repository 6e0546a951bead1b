"""A responder's side of the gateway: switches, the policy and the flow of verdicts."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Self, TypeVar

import aiohttp
import msgspec

from guardstream.schemas.errors import GuardstreamError, Unavailable
from guardstream.schemas.policy import Policy
from guardstream.schemas.reports import KillReport, PolicyReport, ResumeReport
from guardstream.schemas.verdicts import Kill, Verdict

T = TypeVar("T")


class Responder:
    """Has the same methods as a runner. Use as an async context manager."""

    def __init__(self, url: str, token: str) -> None:
        self._url = (url if "://" in url else f"http://{url}").rstrip("/")
        self._token = token

    async def __aenter__(self) -> Self:
        self._http = aiohttp.ClientSession(
            headers={"authorization": f"Bearer {self._token}", "content-type": "application/json"},
            timeout=aiohttp.ClientTimeout(sock_connect=10, sock_read=60),
            read_bufsize=32 << 20,  # a verdict is one line
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.close()

    async def kill(self, kill: Kill) -> KillReport:
        return await self._call("POST", "/v1/switches", KillReport, kill)

    async def resume(self, like: Kill) -> ResumeReport:
        return await self._call("POST", "/v1/switches/lift", ResumeReport, like)

    async def kills(self) -> list[Kill]:
        return await self._call("GET", "/v1/switches", list[Kill])

    async def publish_policy(self, policy: Policy, again: bool = True) -> PolicyReport:
        return await self._call("PUT", "/v1/policy", PolicyReport, policy)

    async def follow(self, tenant: None) -> AsyncGenerator[Verdict | None]:
        async with self._request("GET", "/v1/verdicts") as response:
            async for line in response.content:
                if line.startswith(b"data:"):
                    yield msgspec.json.decode(line[5:], type=Verdict)
                elif line.startswith(b":"):
                    yield None
        raise Unavailable(f"The gateway at {self._url} has closed the stream.")

    async def _call(self, method: str, path: str, gives: type[T], body: Any = None) -> T:
        async with self._request(method, path, body) as response:
            return msgspec.json.decode(await response.read(), type=gives)

    @asynccontextmanager
    async def _request(
        self, method: str, path: str, body: Any = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        data = None if body is None else msgspec.json.encode(body)
        try:
            async with self._http.request(
                method, self._url + path, data=data, allow_redirects=False
            ) as response:
                if response.status != 200:
                    problem = msgspec.json.decode(await response.read(), type=dict[str, Any]).get("error")
                    raise GuardstreamError(f"The gateway answered {response.status}: {problem}")
                yield response
        except msgspec.DecodeError:
            raise GuardstreamError(f"{self._url} does not answer as a guardstream gateway does.") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Unavailable(
                f"The gateway at {self._url} cannot be reached ({type(error).__name__})."
            ) from None
