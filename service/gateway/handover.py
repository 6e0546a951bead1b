"""Hands a connection to the process of the gateway that should serve its request.

The socket itself moves, with the bytes that have been read from it. So nothing is relayed, and streams, interim
responses and a caller's leaving work as they do with one process.
"""

import asyncio
import contextlib
import itertools
import os
import re
import socket
import zlib
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import ClassVar
from urllib.parse import unquote

import httptools

from guardstream.service.gateway import limits
from guardstream.service.gateway.access import AGENTS, Access
from guardstream.service.gateway.connection import HttpConnection, Stop
from guardstream.service.gateway.processes import Group
from guardstream.service.gateway.routing import Operation
from guardstream.streams.environment.logs import log

FIRST = 0

_OF_SESSION = re.compile(r"GET /v1/sessions/(.*)/events|POST /v1/sessions/(.*)/token", re.DOTALL)
_URGENT = ("POST", "/v1/switches"), ("POST", "/v1/switches/lift")
"""These never wait for another process."""
_RETRY_SECONDS = 0.002

Headers = Iterable[tuple[bytes, bytes]]


class Placement:
    """Which process serves a request.

    Any serves agents' events, and sets and lifts switches. The model proxy remembers conversations, so one caller's
    session always goes to the same process, as do the readers of a session, whose number is limited. The first
    serves all the rest, since it alone has the history.
    """

    def __init__(
        self, count: int, access: Access, operations: Sequence[Operation], model_routes: Sequence[Operation]
    ) -> None:
        self._count = count
        self._access = access
        self._anywhere = {op.path for op in operations if op.roles in (AGENTS, ())}
        self._model_paths = {op.path for op in model_routes}

    def process_for(self, method: str, path: str, headers: Headers) -> int | None:
        """None if any will do."""
        if path in self._anywhere or (method, path) in _URGENT:
            return None
        if path in self._model_paths:
            return self._by(self._conversation(dict(reversed(list(headers)))))
        found = _OF_SESSION.fullmatch(f"{method} {path}")
        return self._by(found[1] or found[2] or "") if found else FIRST

    def _conversation(self, headers: dict[bytes, bytes]) -> str:
        """A token may be renewed within a conversation, so it goes by the name in the token."""
        token = headers.get(b"authorization", b"").partition(b" ")[2] or headers.get(b"x-api-key", b"")
        caller = self._access.claimed_name(token.decode("latin-1").strip())
        names = (
            unquote(headers.get(b"guardstream-" + name, b"")).strip() for name in (b"subject", b"session")
        )
        return "\n".join((caller, *names))

    def _by(self, name: str) -> int:
        return zlib.crc32(name.encode(errors="replace")) % self._count


class Handover:
    """One process's side. A connection travels as two descriptors: its own, and a pipe of what was read from it."""

    def __init__(self, group: Group, placement: Placement) -> None:
        self.number = group.number
        self.placement = placement
        self.turns = (number % len(group.inboxes) for number in itertools.count(group.number))
        self._inboxes = group.inboxes
        self._tasks: set[asyncio.Task[None]] = set()

    def protocol(self) -> type[HttpConnection]:
        return type("Connection", (_MovingConnection,), {"handover": self})

    def start(self, make_connection: Callable[[], HttpConnection]) -> None:
        for end in itertools.chain(*self._inboxes):
            end.setblocking(False)
        asyncio.get_running_loop().add_reader(self._inboxes[self.number][1], self._receive, make_connection)

    def send(self, number: int, connection: socket.socket, read: bytes) -> None:
        self._spawn(self._send(self._inboxes[number][0], connection, read))

    async def _send(self, inbox: socket.socket, connection: socket.socket, read: bytes) -> None:
        ours, theirs = socket.socketpair()
        # Ours stay open until the other process has its own: macOS may drop a socket that is only in transit.
        with connection, ours, theirs:
            ours.setblocking(False)
            while True:
                with contextlib.suppress(BlockingIOError):
                    socket.send_fds(inbox, [b"."], [connection.fileno(), theirs.fileno()])
                    break
                await asyncio.sleep(_RETRY_SECONDS)
            await asyncio.get_running_loop().sock_sendall(ours, read)
            ours.shutdown(socket.SHUT_WR)
            await asyncio.get_running_loop().sock_recv(ours, 1)

    def _receive(self, make_connection: Callable[[], HttpConnection]) -> None:
        with contextlib.suppress(BlockingIOError):
            while True:
                _, descriptors, _, _ = socket.recv_fds(self._inboxes[self.number][1], 1, 2)
                self._spawn(self._adopt(descriptors, make_connection()))

    async def _adopt(self, descriptors: list[int], protocol: HttpConnection) -> None:
        loop, read = asyncio.get_running_loop(), b""
        with contextlib.ExitStack() as stack:
            sockets = [stack.enter_context(socket.socket(fileno=one)) for one in descriptors]
            if len(sockets) != 2:
                raise OSError("this process has too many open files")
            connection, pipe = sockets
            pipe.setblocking(False)
            while more := await loop.sock_recv(pipe, 1 << 18):
                read += more
            await loop.sock_sendall(pipe, b".")
            assert isinstance(protocol, _MovingConnection)
            protocol.handed_over = read
            await loop.connect_accepted_socket(lambda: protocol, socket.socket(fileno=connection.detach()))

    def _spawn(self, job: Awaitable[None]) -> None:
        async def run() -> None:
            try:
                await asyncio.wait_for(job, limits.HEAD_SECONDS)
            except OSError as error:
                log.warning("A connection was lost between two of the gateway's processes: %r", error)

        task = asyncio.create_task(run())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


class _MovingConnection(HttpConnection):
    handover: ClassVar[Handover]
    handed_over = b""
    """The start of a request that another process has read. It is served here, so that it cannot go in circles."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._head: list[bytes] | None = None
        """All that has been read of a request that may still move."""
        self._requests, self._stays = 0, bool(self.handed_over)
        if read := self.handed_over:
            self._requests, self.handed_over = 2, b""
            self.data_received(read)

    def data_received(self, data: bytes | memoryview) -> None:
        if self._is_discarding:
            return
        if self._head is not None:
            self._head.append(bytes(data))
        elif not self.is_receiving:
            self._head = [bytes(data)]
        super().data_received(data)

    def on_headers_complete(self) -> None:
        head, stays = self._head, self._stays
        self._head, self._stays, self._requests = None, False, self._requests + 1
        number = None if stays else self._place()
        if number is None or number == self.handover.number:
            super().on_headers_complete()
            return
        self._is_discarding = True
        if head is None or self.transport.get_write_buffer_size():  # The request was pipelined.
            self.transport.close()
        else:
            connection = socket.socket(fileno=os.dup(self.transport.get_extra_info("socket").fileno()))
            self.handover.send(number, connection, b"".join(head))
            self.drop()
        raise Stop

    def _place(self) -> int | None:
        method, path = self.parser.get_method().decode(), unquote(httptools.parse_url(self.url).path or b"")
        number = self.handover.placement.process_for(method, path, self.headers)
        # Whichever process wakes first accepts, often the same one. So connections that last are dealt out.
        is_dealt = number is None and self._requests == 2 and (method, path) not in _URGENT
        return next(self.handover.turns) if is_dealt else number
