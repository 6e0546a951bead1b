"""Decides what setting or lifting a switch changes: which switches are valid, how many, and whose they are."""

import hashlib
import itertools
import secrets
from collections.abc import Iterable

from msgspec.structs import replace

from guardstream.agents.kill_switch.hosts import switch_target
from guardstream.agents.kill_switch.matches import EXAMPLES
from guardstream.agents.kill_switch.switches import Switches, is_aimed_at, is_expired, is_pattern
from guardstream.schemas.errors import GuardstreamError
from guardstream.schemas.journal import Receipt, SwitchChange
from guardstream.schemas.pages import Position, first_page
from guardstream.schemas.reports import KillReport, LeftInForce
from guardstream.schemas.verdicts import EVERY_TENANT, Kill
from guardstream.streams.environment.clock import now_ms
from guardstream.streams.journal.paging import Listing

SWITCHES_PER_TENANT_MAX = 1000
PATTERNS_PER_TENANT_MAX = 50
_TENANT_WIDE_MAX = 20
_REMOVED_AT_ONCE_MAX = 20
_REPORTED_MAX = 100
_KEY_PREFIX = "switch "


class TooManySwitches(GuardstreamError):
    """A tenant has reached its limit of switches."""


def in_force(switches: Switches, tenant: str | None) -> dict[str, Kill]:
    """The unexpired switches by key. With `tenant`, only those that apply to it.

    A switch that was written to the topic without an id gets one that is derived from its key.
    """
    found = (
        switches.by_key if tenant is None else switches.of_tenant(EVERY_TENANT) | switches.of_tenant(tenant)
    )
    now = now_ms()
    return {
        key: kill if kill.id else replace(kill, id=_digest(key))
        for key, kill in found.items()
        if not is_expired(kill, now)
    }


def listing(switches: Switches, tenant: str | None) -> Listing[tuple[str, Kill]]:
    """The switches with their keys. Global ones come first, then other operators' ones, then tenants' own."""

    async def fetch(position: Position, limit: int) -> Iterable[tuple[str, Kill]]:
        return in_force(switches, tenant).items()

    def order(entry: tuple[str, Kill]) -> tuple[str, int, str]:
        key, kill = entry
        rank = 0 if kill.tenant == EVERY_TENANT else 1 if kill.owner == "operator" else 2
        return kill.tenant or "", rank, kill.id[:32] + _digest(key)  # Our ids begin with the time.

    return Listing(fetch, order, mixes_tenants=tenant is None)


def changes_to_set(
    switches: Switches, kill: Kill, being_set: Iterable[Kill]
) -> tuple[list[SwitchChange], Kill]:
    """Returns the changes that add a switch without replacing any other, and the switch with its id."""
    kill, now = _checked(kill), now_ms()
    stored = {key: one for key, one in switches.of_tenant(kill.tenant).items() if key.startswith(_KEY_PREFIX)}
    live = {one.id: one for one in (*stored.values(), *being_set) if not is_expired(one, now)}
    peers = [one for one in live.values() if one.tenant == kill.tenant]
    # A request that is sent again must not leave two switches to lift.
    repeated = next((one for one in peers if replace(one, id=kill.id) == kill), None)
    if repeated is None and kill.owner == "tenant":
        _require_room(kill, [one for one in peers if one.owner == "tenant"])
    kill = repeated or replace(kill, id=f"{now:011x}{secrets.token_hex(4)}")
    # Nothing else removes expired switches from the topic. Only keys that we made are removed, because
    # another producer may have used one of its own keys again for a new switch.
    expired = (SwitchChange(key, by="expiry") for key, one in stored.items() if is_expired(one, now))
    return [*itertools.islice(expired, _REMOVED_AT_ONCE_MAX), SwitchChange(_KEY_PREFIX + kill.id, kill)], kill


def kill_report(switches: Switches, kill: Kill, receipts: list[Receipt], partitions: int) -> KillReport:
    matched = any(receipt.known for receipt in receipts) or (False if len(receipts) == partitions else None)
    others = (
        one
        for one in in_force(switches, kill.tenant).values()
        if one.id != kill.id and _has_same_target(one, kill)
    )
    return KillReport(
        switch=kill,
        matched=matched,
        runs_stopped=sum(receipt.runs for receipt in receipts),
        examples=sorted(name for receipt in receipts for name in receipt.examples)[:EXAMPLES],
        similar=_first_names(receipt.similar for receipt in receipts) if matched is False else [],
        partitions=partitions,
        applied=sorted(receipt.partition for receipt in receipts),
        names=_first_names(receipt.names for receipt in receipts),
        others=first_page(others, _REPORTED_MAX),
    )


def select_to_lift(
    switches: Switches, asked: Kill | str, as_tenant: str | None
) -> tuple[dict[str, Kill], list[LeftInForce]]:
    """The switches to lift, by key, and those that will still act on their target."""
    visible, wanted_id = in_force(switches, as_tenant), asked if isinstance(asked, str) else asked.id
    target = None if isinstance(asked, str) else asked
    if target is None or wanted_id:
        named = {key: kill for key, kill in visible.items() if kill.id == wanted_id}
        target = next(iter(named.values()), target)
    else:
        named = {key: kill for key, kill in visible.items() if _has_same_target(kill, target)}
    lifted = {key: kill for key, kill in named.items() if _may_lift(kill, as_tenant)}
    left = [
        LeftInForce(kill, "An operator set it, and only an operator can lift it.", forbidden=True)
        for key, kill in named.items()
        if key not in lifted
    ]
    for key, kill in visible.items():
        if target is not None and key not in named:
            if _has_same_target(kill, target):
                left.append(LeftInForce(kill, "It is another switch on the same target."))
            elif _covers(kill, target):
                left.append(LeftInForce(kill, "It is a wider switch, which covers the same target."))
    return lifted, first_page(left, _REPORTED_MAX)


def _may_lift(kill: Kill, as_tenant: str | None) -> bool:
    return as_tenant is None or (kill.owner, kill.tenant) == ("tenant", as_tenant)


def _checked(kill: Kill) -> Kill:
    """Validate a new switch. `Kill` itself cannot, because older stored switches must still load."""
    if kill.mode == "read_only" and kill.scope in ("source", "index"):
        raise GuardstreamError(
            f"A switch on a {kill.scope} cannot be read-only: documents are only ever read."
        )
    if kill.scope != "host":
        return kill
    if (host := switch_target(kill.target or "")) is None:
        raise GuardstreamError(
            f"{kill.target!r} is not a host, such as example.com, *.example.com or 203.0.113.7. No switch was set."
        )
    return replace(kill, target=host)


def _require_room(kill: Kill, own: list[Kill]) -> None:
    if kill.scope == "tenant":  # These are counted apart, so that a tenant at its limit can stop everything.
        count, most = sum(one.scope == "tenant" for one in own), _TENANT_WIDE_MAX
        what = "switches on the whole tenant"
    elif is_pattern(kill) and (count := sum(map(is_pattern, own))) >= PATTERNS_PER_TENANT_MAX:
        most, what = PATTERNS_PER_TENANT_MAX, "switches on patterns"
    else:
        count, most, what = sum(one.scope != "tenant" for one in own), SWITCHES_PER_TENANT_MAX, "switches"
    if count >= most:
        raise TooManySwitches(
            f"A tenant may have {most:,} {what} in force. Lift some, or use a wider scope. No switch was set."
        )


def _has_same_target(kill: Kill, like: Kill) -> bool:
    """Whether `kill` has the scope, tenant and target of `like`, and its session if `like` names one."""
    return (
        (kill.scope, kill.tenant) == (like.scope, like.tenant)
        and like.session in (None, kill.session)
        and _target_of(kill) == _target_of(like)
    )


def _target_of(kill: Kill) -> str | None:
    if kill.scope == "host":
        return switch_target(kill.target or "") or kill.target
    return None if kill.scope == "all" else kill.target


def _covers(kill: Kill, like: Kill) -> bool:
    session = like.target if like.scope == "session" else like.session
    if kill.tenant not in (EVERY_TENANT, like.tenant) or kill.session not in (None, session):
        return False
    name = {"tenant": like.tenant, "session": session, "all": "", like.scope: _target_of(like) or ""}.get(
        kill.scope
    )
    return name is not None and is_aimed_at(kill, name)


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()[:16]


def _first_names(lists: Iterable[list[str]]) -> list[str]:
    return sorted({name for names in lists for name in names})[:EXAMPLES]
