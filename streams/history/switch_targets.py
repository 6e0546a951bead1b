"""Asks the history about the target of a switch, to tell a name that is idle from one that is mistyped."""

import asyncio
import contextlib
from typing import cast, get_args

from guardstream.agents.kill_switch.matches import similar_names
from guardstream.agents.kill_switch.switches import is_pattern
from guardstream.schemas.errors import GuardstreamError
from guardstream.schemas.reports import TargetHistory
from guardstream.schemas.verdicts import EVERY_TENANT, Kill
from guardstream.streams.history import names
from guardstream.streams.history.database import Database
from guardstream.streams.runner import Runner

_TENANTS_MAX = 10


async def look_up_target(runner: Runner, kill: Kill, is_operator: bool, seconds: float) -> TargetHistory:
    """What is found within this time. A kill's answer must not wait for a history that is slow or broken."""
    # A read-only switch on a tool that only reads matches nothing, however well the tool is known.
    may_only_read = kill.scope == "tool" and kill.mode == "read_only"
    if kill.scope not in get_args(names.NameScope) or is_pattern(kill) or may_only_read:
        return TargetHistory()
    is_current = False
    with contextlib.suppress(TimeoutError, GuardstreamError):
        async with asyncio.timeout(seconds):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds / 2):
                    is_current = (await runner.read_model.catch_up()).behind == 0
            found = await runner.read_model.query(_look_up, kill, is_operator)
            found.is_history_partial = not is_current
            return found
    return TargetHistory(is_history_partial=True)


def _look_up(db: Database, kill: Kill, is_operator: bool) -> TargetHistory:
    scope, name, tenant = cast(names.NameScope, kill.scope), kill.target or "", kill.tenant or ""
    seen = names.last_seen(db, scope, name, tenant, kill.session)
    if tenant == EVERY_TENANT:
        found = TargetHistory(max(seen.values(), default=None))
    else:
        found = TargetHistory(seen.pop(tenant, None), sorted(seen)[:_TENANTS_MAX] if is_operator else [])
    if found.last_seen is None and scope != "tool":  # The policy lists the tools.
        found.similar = similar_names(name, set(names.recent_names(db, scope, tenant)) - {name})
    return found
