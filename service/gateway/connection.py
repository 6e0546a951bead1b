"""One HTTP connection: uvicorn's protocol, with the limits of size and time that it lacks."""

import asyncio
import heapq
from collections.abc import Iterable
from http import HTTPStatus
from time import monotonic
from typing import Any, cast

import httptools
import msgspec
from starlette.types import Scope
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from guardstream.service.gateway import limits

_LINGER_SECONDS = 5.0
_PAIRED_BYTES_MAX = 4096
# Each piece of a chunked body costs a call into Python. After this many, tiny pieces are refused.
_PIECES_FREE = 4096
_PIECE_BYTES_MIN = 16
_SEND_PROCESSING = "guardstream.send_processing"


class Stop(Exception):
    """Ends parsing from within one of the parser's callbacks."""


class _Transport:
    """Sends a response's head and body in one packet, and closes without losing the response."""

    def __init__(self, transport: asyncio.Transport, connection: "HttpConnection") -> None:
        self._transport = transport
        self._connection = connection
        self._call_soon = asyncio.get_running_loop().call_soon
        self._held = b""
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if self._held or len(data) > _PAIRED_BYTES_MAX:
            self._flush(data)
        else:
            self._held = data
            self._call_soon(self._flush)

    def get_write_buffer_size(self) -> int:
        return len(self._held) + self._transport.get_write_buffer_size()

    def close(self) -> None:
        """Lets a caller who is still sending close first, since closing with unread input causes a reset."""
        self._flush()
        if self._connection.is_receiving and not self.is_closing():
            self._connection.linger()
            self._transport.write_eof()
        else:
            self._transport.close()

    def _flush(self, more: bytes = b"") -> None:
        data, self._held = self._held + more, b""
        if data and not self.is_closing():
            self._transport.write(data)


class HttpConnection(HttpToolsProtocol):
    """Serves one request at a time. If a second is pipelined, the connection closes after the first."""

    def connections_max(self) -> int:
        return limits.connections()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self.is_receiving = False
        self._is_discarding = False
        self._head_bytes = self._pieces = self._body_bytes = 0
        self._unread_since: float | None = None
        self._wait(limits.HEAD_SECONDS)
        super().connection_made(cast(asyncio.Transport, _Transport(transport, self)))
        if len(self.connections) > self.connections_max():
            _make_room(self.connections)

    @property
    def waiting_since(self) -> float | None:
        """Since when the caller has been expected to send or to read. None while it is the gateway's turn."""
        return self._unread_since or self._unsent_since

    def drop_if_late(self, now: float) -> None:
        if self._unread_since is not None:
            if now > self._unread_since + limits.UNREAD_SECONDS:
                self.drop()
        elif self._unsent_since is not None and now > self._unsent_since + self._allowed_seconds:
            if self.is_receiving and not self._is_discarding:
                self._refuse(
                    408, f"This part of the request took over {self._allowed_seconds:g} s to arrive."
                )
            else:
                self.drop()

    def drop(self) -> None:
        self.connections.discard(self)
        self.transport.abort()

    def linger(self) -> None:
        self._is_discarding = True
        self.flow.resume_reading()
        self._wait(_LINGER_SECONDS)

    def data_received(self, data: bytes | memoryview) -> None:
        if self._is_discarding:
            return
        # The parser keeps an unfinished header or trailer to itself, so bytes are counted on their way in.
        self._head_bytes += len(data)
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade:
            self._answer_no_more()
        except httptools.HttpParserError as error:
            if not isinstance(error.__context__, Stop):
                self._refuse(400, "The request is not valid HTTP.")
            elif error.__context__.args:
                self._refuse(*error.__context__.args)
            elif not self._is_discarding:
                self._answer_no_more()
        else:
            if self._head_bytes > limits.HEAD_BYTES_MAX:
                self._refuse(*_head_too_large().args)

    def on_message_begin(self) -> None:
        self.is_receiving = True
        if self.cycle is not None and not self.cycle.response_complete:
            raise Stop
        self._wait(limits.HEAD_SECONDS)
        super().on_message_begin()

    def on_url(self, url: bytes) -> None:
        self.url += url
        if len(self.url) > limits.TARGET_BYTES_MAX:
            raise Stop(414, f"An address may be {limits.TARGET_BYTES_MAX:,} bytes at most.")

    def on_header(self, name: bytes, value: bytes) -> None:
        if len(self.headers) == limits.HEADERS_MAX:
            raise _head_too_large()
        super().on_header(name, value)

    def on_headers_complete(self) -> None:
        if self._head_bytes > limits.HEAD_BYTES_MAX:  # that count may include the start of the body
            size = len(self.url) + sum(len(name) + len(value) + 4 for name, value in self.headers)
            if size > limits.HEAD_BYTES_MAX:
                raise _head_too_large()
        self._head_bytes = self._pieces = self._body_bytes = 0
        self._allowed_seconds = limits.BODY_SECONDS
        cast(Scope, self.scope)[_SEND_PROCESSING] = self._send_processing
        super().on_headers_complete()
        # A response that comes before the body has ended closes the connection, so the rest is not parsed.
        self._keep_alive, self.cycle.keep_alive = self.cycle.keep_alive, False

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        self._pieces += 1
        self._body_bytes += len(body)
        if self._pieces > _PIECES_FREE + self._body_bytes // _PIECE_BYTES_MIN:
            raise Stop(400, f"The body's chunks must average {_PIECE_BYTES_MIN} bytes or more.")
        super().on_body(body)

    def on_message_complete(self) -> None:
        self.is_receiving = False
        self._unsent_since: float | None = None
        self.cycle.keep_alive = self._keep_alive
        super().on_message_complete()

    def on_response_complete(self) -> None:
        if not self._is_discarding:
            self.flow.resume_reading()
            self._wait(limits.IDLE_SECONDS)

    def pause_writing(self) -> None:
        self._unread_since = monotonic()
        super().pause_writing()

    def resume_writing(self) -> None:
        self._unread_since = None
        super().resume_writing()

    def shutdown(self) -> None:
        """Finish an answer that is under way, but wait for no caller."""
        self._keep_alive = False
        is_answering = self.cycle is not None and not (self.cycle.more_body or self.cycle.response_complete)
        if self._unread_since is not None or (self.is_receiving and not is_answering):
            self.drop()
        else:
            super().shutdown()

    def _send_processing(self) -> None:
        self.transport.write(b"HTTP/1.1 102 Processing\r\n\r\n")

    def _wait(self, seconds: float) -> None:
        self._unsent_since, self._allowed_seconds = monotonic(), seconds

    def _answer_no_more(self) -> None:
        self._is_discarding = True
        self.cycle.keep_alive = False

    def _refuse(self, status: int, message: str) -> None:
        if (cycle := self.cycle) is not None and not cycle.response_complete:
            if not cycle.more_body:  # the fault lies after a whole request, which still gets its answer
                return self._answer_no_more()
            if cycle.response_started:
                return self.drop()
            cycle.disconnected = True
            cycle.waiting_for_100_continue = False
            cycle.message_event.set()
        body = msgspec.json.encode({"error": message})
        head = (
            f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\ncontent-type: application/json\r\n"
            f"content-length: {len(body)}\r\nconnection: close\r\n\r\n"
        )
        self.is_receiving = True
        self.transport.write(head.encode() + body)
        return self.transport.close()


def send_processing(scope: Scope) -> bool:
    """Sends the interim status 102, for which ASGI has no message. False if the connection does not allow it."""
    if is_possible := _SEND_PROCESSING in scope and scope["http_version"] == "1.1":
        scope[_SEND_PROCESSING]()
    return is_possible


def _head_too_large() -> Stop:
    return Stop(
        431, f"A request may have {limits.HEADERS_MAX} headers, of {limits.HEAD_BYTES_MAX:,} bytes in all."
    )


def _make_room(connections: Iterable[Any]) -> None:
    """Drop the connections that have kept the gateway waiting longest, so that a kill can always get in.

    Several are dropped at once, since finding them means looking at all. The new connection counts as waiting too.
    """
    waiting = [one for one in connections if one.waiting_since is not None]
    for connection in heapq.nsmallest(len(waiting) // 20 + 1, waiting, key=lambda one: one.waiting_since):
        connection.drop()
