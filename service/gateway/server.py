"""Serves the gateway until SIGTERM or SIGINT."""

import asyncio
import contextlib
import gc
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from typing import cast

import uvicorn
from starlette.types import ASGIApp

from guardstream.schemas.errors import GuardstreamError
from guardstream.service.gateway import limits
from guardstream.service.gateway.connection import HttpConnection
from guardstream.service.gateway.handover import Handover
from guardstream.streams.runner import Runner


class _Server(uvicorn.Server):
    def make_connection(self) -> HttpConnection:
        return cast(type[HttpConnection], self.config.http)(self.config, self.server_state, {})

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn would raise the signal again on leaving, before the runner has closed."""
        yield

    async def on_tick(self, counter: int) -> bool:
        """Called ten times a second. One sweep is cheaper than a timer for each request."""
        if counter % 10 == 0:
            now = time.monotonic()
            for connection in list(self.server_state.connections):
                cast(HttpConnection, connection).drop_if_late(now)
        return await super().on_tick(counter)


class _SideConnection(HttpConnection):
    def connections_max(self) -> int:
        return limits.SIDE_CONNECTIONS_MAX


def _server(app: ASGIApp, protocol: type[HttpConnection]) -> _Server:
    # No access log: a browser's token is in the address.
    config = uvicorn.Config(
        app, http=protocol, ws="none", lifespan="off", log_config=None, access_log=False, proxy_headers=False,
        server_header=False, timeout_graceful_shutdown=10,
    )  # fmt: skip
    return _Server(config)


def serve_in_thread(app: ASGIApp, listener: socket.socket) -> None:
    """Serve a few callers, under the gateway's limits, for as long as the process does other work."""
    serving = _server(app, _SideConnection).serve([listener])
    threading.Thread(target=asyncio.run, args=(serving,), daemon=True).start()


def listen(host: str, port: int, option: str = "--port") -> socket.socket:
    limits.connections()  # raises the limit of open files before the first caller comes
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise GuardstreamError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another {option}."
        ) from None


async def serve_until_stopped(
    app: ASGIApp,
    runner: Runner,
    listener: socket.socket,
    until: asyncio.Future[None] | None = None,
    handover: Handover | None = None,
) -> None:
    """With `until`, the caller handles the signals, and the gateway stops when that is done."""
    await serve_app(app, listener, lambda: runner.feed.end("The gateway is stopping."), until, handover)


async def serve_app(
    app: ASGIApp,
    listener: socket.socket,
    end_streams: Callable[[], None],
    until: asyncio.Future[None] | None,
    handover: Handover | None = None,
) -> None:
    """As `serve_until_stopped`, for any app. Answers under way are waited for, so endless ones must be ended."""
    server = _server(app, handover.protocol() if handover else HttpConnection)
    if handover is not None:
        handover.start(server.make_connection)
    gc.freeze()  # so that the collector does not walk all that is imported

    def stop() -> None:
        server.should_exit = True
        end_streams()

    if until is not None:
        until.add_done_callback(lambda _: stop())
    else:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop)
    await server.serve([listener])
