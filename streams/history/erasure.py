"""Erases a session, or all the sessions of a tenant."""

from guardstream.schemas.events import session_key
from guardstream.schemas.journal import (
    Erase,
)
from guardstream.streams.runner import Runner


async def erase(runner: Runner, order: Erase) -> int:
    """Returns how many live sessions were forgotten."""
    if order.session is None:
        count = sum(await runner.ask_all(order, int))
    else:
        count = await runner.ask(order, int, runner.partition_of(session_key(order.tenant, order.session)))
    await runner.delete_history(order)
    return count
