"""Keeps the number of a tenant's unfinished sweeps bounded, without losing a stop.

Those of switches in force are bounded as the switches are. But a sweep outlives its switch, since a run that
the switch has reached stays stopped.
"""

from guardstream.agents.kill_switch.names import SCOPES_OF_READING
from guardstream.agents.kill_switch.state import START, Sweep, SwitchStore
from guardstream.schemas.verdicts import EVERY_TENANT, Kill

LIFTED_SWEEPS_MAX = 100
_TOO_MANY = "too many switches were lifted before they had reached all of their sessions"


def drop_equal(store: SwitchStore, kill: Kill) -> None:
    """The sweep that is about to start for this switch does all that an equal one has left to do."""
    for sweep in list(store.pending.values()):
        if _aim(sweep.kill) == _aim(kill) and not sweep.raises_alarm:
            store.drop(sweep)


def merge_lifted(store: SwitchStore, tenant: str | None) -> None:
    """Past the bound, the oldest become one on the whole tenant. It spares the sessions that have caught up."""
    if tenant == EVERY_TENANT:  # only an operator can set those
        return
    own = (one for one in store.pending.values() if one.kill.tenant == tenant)
    lifted = [one for one in own if store.switches.by_key.get(one.key) != one.kill]
    if len(lifted) <= LIFTED_SWEEPS_MAX:
        return
    oldest = lifted[: len(lifted) - LIFTED_SWEEPS_MAX + 1]
    for sweep in oldest[:-1]:
        store.drop(sweep)
    kill = Kill(scope="tenant", target=tenant, reason=_TOO_MANY)
    first = sorted({key for one in oldest for key in one.first})
    raises_alarm = any(one.raises_alarm or one.kill.scope in SCOPES_OF_READING for one in oldest)
    store.note_progress(Sweep("", kill, oldest[-1].since, first, START, raises_alarm))


def _aim(kill: Kill) -> tuple[str | None, ...]:
    return kill.tenant, kill.session, kill.scope, kill.target, kill.mode
