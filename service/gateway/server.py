"""Serves the gateway until SIGTERM or SIGINT."""

import asyncio
import contextlib
import gc
import signal
import socket
from collections.abc import Iterator
from typing import Any, cast

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from guardstream.schemas.errors import GuardstreamError
from guardstream.streams.runner import Runner


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn would raise the signal again on leaving, before the runner has closed."""
        yield


class _Paired:
    """A transport that sends a response's head and body in one packet. uvicorn writes them apart."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._call_soon = asyncio.get_running_loop().call_soon
        self._held = b""
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if self._held:
            self._flush(data)
        else:
            self._held = data
            self._call_soon(self._flush)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self, more: bytes = b"") -> None:
        held, self._held = self._held, b""
        if held and not self.is_closing():
            self._transport.write(held + more)


class _Protocol(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast(asyncio.Transport, _Paired(transport)))


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise GuardstreamError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port."
        ) from None


async def serve_until_stopped(app: ASGIApp, runner: Runner, listener: socket.socket) -> None:
    # No access log: a browser's token is in the address.
    config = uvicorn.Config(
        app, http=_Protocol, ws="none", lifespan="off", log_config=None, access_log=False, proxy_headers=False,
        server_header=False, timeout_graceful_shutdown=10, timeout_keep_alive=75,
    )  # fmt: skip
    server = _Server(config)
    # Requests leave next to no cycles, and by default the collector would walk all sessions often.
    gc.freeze()
    gc.set_threshold(20_000)

    def stop() -> None:
        server.should_exit = True
        runner.feed.end("The gateway is stopping.")

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    await server.serve([listener])
