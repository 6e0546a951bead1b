"""Matches the engine's replies to the callers that wait for them.

A record is appended with a ticket, a string that no other record has. The engine copies it into its reply.
"""

import asyncio
import secrets
from collections.abc import Iterable

from guardstream.schemas.errors import GuardstreamError
from guardstream.schemas.journal import (
    Reply,
)


class PendingReplies:
    def __init__(self) -> None:
        self.prefix = secrets.token_hex(6)
        """Begins every ticket of this process. On Kafka it is also in the key of the replies."""
        self._issued = 0
        self._futures: dict[str, asyncio.Future[Reply]] = {}

    def issue(self, count: int) -> dict[str, asyncio.Future[Reply]]:
        """New tickets, each with the future of its reply. The caller must `release` them."""
        loop = asyncio.get_running_loop()
        numbers = range(self._issued + 1, self._issued + count + 1)
        self._issued += count
        futures = {f"{self.prefix}:{number}": loop.create_future() for number in numbers}
        self._futures.update(futures)
        return futures

    def release(self, tickets: Iterable[str]) -> None:
        for ticket in tickets:
            future = self._futures.pop(ticket)
            if future.done() and not future.cancelled():
                future.exception()  # The caller saw only the first failure, and asyncio would log the others.

    async def outlast(self) -> None:
        """Return once nobody waits for a ticket that has been issued so far."""
        tickets = set(self._futures)
        while tickets := tickets & self._futures.keys():
            await asyncio.sleep(0.1)

    def deliver(self, reply: Reply) -> None:
        if reply.error is not None:
            self.fail(reply.ticket, GuardstreamError(reply.error))
        elif (future := self._futures.get(reply.ticket)) is not None and not future.done():
            future.set_result(reply)

    def fail(self, ticket: str, error: Exception) -> None:
        if (future := self._futures.get(ticket)) is not None and not future.done():
            future.set_exception(error)
