"""Runs one gateway as several processes, which accept from the same socket and stop together.

The first is the one that was started. Each has its own link to Kafka. See `handover.py` for who serves what.
"""

import asyncio
import contextlib
import gc
import mmap
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from multiprocessing.process import BaseProcess

from guardstream.schemas.errors import GuardstreamError
from guardstream.streams.environment.logs import log

_METRICS_VARIABLE, _METRICS_PREFIX = "PROMETHEUS_MULTIPROC_DIR", "guardstream-metrics-"
_READY_POLL_SECONDS = 0.02
_STOP_SECONDS = 20
_STOP_SIGNALS = signal.SIGTERM, signal.SIGINT


@dataclass
class Group:
    """The processes of one gateway, as one of them sees it."""

    number: int
    inboxes: Sequence[tuple[socket.socket, socket.socket]]
    """For each process, the end on which it is sent connections, and the end on which it receives them."""
    ready: mmap.mmap
    """Shared memory, with a byte for each process."""
    children: list[BaseProcess] = field(default_factory=list)
    """Only the first process has any."""

    @contextlib.asynccontextmanager
    async def running_together(self, failed: asyncio.Event) -> AsyncIterator[asyncio.Future[None]]:
        """Waits until all are ready.

        The future is done on SIGTERM or SIGINT, when this process has `failed`, or when another has ended.
        """
        loop, parent = asyncio.get_running_loop(), multiprocessing.parent_process()
        stopped: asyncio.Future[None] = loop.create_future()
        watched = [one.sentinel for one in ([parent] if parent and self.number else self.children)]

        def stop() -> None:
            if not stopped.done():
                stopped.set_result(None)
                for sentinel in watched:
                    loop.remove_reader(sentinel)
                for child in self.children:
                    child.terminate()

        for sentinel in watched:
            loop.add_reader(sentinel, stop)
        for number in _STOP_SIGNALS:
            loop.add_signal_handler(number, stop)
        failing = asyncio.create_task(failed.wait())
        failing.add_done_callback(lambda _: stop())
        try:
            self.ready[self.number] = 1
            while not (all(self.ready[:]) or stopped.done()):
                await asyncio.wait([stopped], timeout=_READY_POLL_SECONDS)
            yield stopped
        finally:
            failing.cancel()
            stop()


@contextlib.contextmanager
def shared_metrics() -> Iterator[None]:
    """Has the processes keep their metrics in files. Enter it before `prometheus_client` is imported."""
    with tempfile.TemporaryDirectory(prefix=_METRICS_PREFIX) as os.environ[_METRICS_VARIABLE]:
        yield


def are_metrics_shared() -> bool:
    """The variable may also have been set for some other program."""
    return _METRICS_PREFIX in os.environ.get(_METRICS_VARIABLE, "")


def run_group(count: int, serve: Callable[[Group], None]) -> None:
    """Call `serve` in this process, and in `count - 1` forks of it. No thread or event loop may be running."""
    inboxes = [socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM) for _ in range(count)]
    first = Group(0, inboxes, mmap.mmap(-1, count))
    gc.freeze()  # so that the processes go on sharing the memory of what is imported
    try:
        for number in range(1, count):
            child = multiprocessing.get_context("fork").Process(
                target=_serve_as_child, args=(serve, Group(number, inboxes, first.ready))
            )
            child.start()
            first.children.append(child)
        serve(first)
    finally:
        statuses = [_end(child) for child in first.children]
    if failed := [status for status in statuses if status not in (0, -signal.SIGTERM)]:
        raise GuardstreamError(
            f"One of the gateway's processes ended with status {failed[0]}, so all have stopped."
        )


def _serve_as_child(serve: Callable[[Group], None], group: Group) -> None:
    try:
        serve(group)
    except GuardstreamError as error:
        log.critical("%s", error)
        sys.exit(2)


def _end(child: BaseProcess) -> int | None:
    child.terminate()
    child.join(_STOP_SECONDS)
    child.kill()
    child.join()
    return child.exitcode
