"""Serves the gateway until SIGTERM or SIGINT."""

import asyncio
import contextlib
import signal
import socket
from collections.abc import Iterator

import uvicorn
from starlette.types import ASGIApp

from guardstream.schemas.errors import GuardstreamError
from guardstream.streams.runner import Runner


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn would raise the signal again on leaving, before the runner has closed."""
        yield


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
        app, http="httptools", lifespan="off", log_config=None, access_log=False, proxy_headers=False,
        server_header=False, timeout_graceful_shutdown=10, timeout_keep_alive=75,
    )  # fmt: skip
    server = _Server(config)

    def stop() -> None:
        server.should_exit = True
        runner.feed.end("The gateway is stopping.")

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    await server.serve([listener])
