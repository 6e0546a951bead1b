"""Set, lift and list kill switches."""

import getpass
import sys
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option, confirm

from guardstream.schemas.errors import GuardstreamError
from guardstream.service.cli import options
from guardstream.service.cli.connection import connected
from guardstream.service.terminal import counted, moment, print_json, say

if TYPE_CHECKING:
    from guardstream.client.responder import Responder
    from guardstream.schemas.reports import KillReport
    from guardstream.schemas.verdicts import Kill

Scopes = StrEnum("Scopes", "all tenant session run agent subject credential tool host source index")
Scope = Annotated[Scopes, Argument(case_sensitive=False, help="What kind of thing the switch is on.")]
Target = Annotated[str | None, Argument(help="The name of that thing. `all` takes none.")]
Tenant = Annotated[
    str | None, Option(help="The tenant, or '*' for every tenant.", show_default="the token's")
]
Session = Annotated[str | None, Option(help="Only within this session.")]


@connected("topics")
async def kill(
    api: "Responder",
    scope: Scope,
    reason: Annotated[str, Option(help="Why. Stopped agents are told.")],
    target: Target = None,
    tenant: Tenant = None,
    session: Session = None,
    read_only: Annotated[
        bool, Option("--read-only", help="Deny writes and fetches; let all else go on.")
    ] = False,
    minutes: Annotated[
        float | None, Option(min=0, max=10**7, help="Let the switch expire after this many minutes.")
    ] = None,
    yes: Annotated[bool, Option("--yes", help="Set it even if it revokes your own token.")] = False,
    json: options.Json = False,
) -> None:
    """Set a kill switch. Exits with 1 if it is set but its target is unknown, or is not confirmed everywhere."""
    from guardstream.schemas.reports import KillReport

    expires = None if minutes is None else datetime.now(UTC) + timedelta(minutes=minutes)
    more = {"reason": reason, "mode": "read_only" if read_only else "stop", "expires": expires}
    switch = {**_named(scope, target, tenant, session), **more}
    if scope.value == "credential" and not yes:
        await _confirm_lock_out(api, switch)
    report = await api.call("POST", "/v1/switches", KillReport, switch)
    if report.is_history_partial and not report.last_seen:
        await _add_history(api, switch, report)
    print_json(report) if json else show_kill(report)
    if not (report.matched or report.last_seen) or len(report.applied) < report.partitions:
        raise Exit(1)


@connected("topics")
async def resume(
    api: "Responder",
    scope: Annotated[
        Scopes | None, Argument(case_sensitive=False, help="What kind of thing the switch is on.")
    ] = None,
    target: Target = None,
    switch_id: Annotated[
        str | None, Option("--id", help="Lift only this switch, from `guardstream kills`.")
    ] = None,
    tenant: Tenant = None,
    session: Session = None,
    reason: Annotated[str, Option(hidden=True)] = "",
    json: options.Json = False,
) -> None:
    """Lift the kill switches on a target, or one by its id. Runs that they stopped stay stopped.

    Exits with 1 if there was no such switch, or one of them is not yours to lift.
    """
    from guardstream.schemas.reports import ResumeReport

    if scope is not None and not switch_id:
        asked, what = _named(scope, target, tenant, session), f"on {scope} {target or ''!r}"
    elif switch_id and not (scope or tenant or session):
        asked, what = {"id": switch_id, "by": getpass.getuser()}, f"as {switch_id!r}"
    else:
        raise GuardstreamError("Name either a scope and its target, or the --id of one switch.")
    report = await api.call("POST", "/v1/switches/lift", ResumeReport, asked)
    if json:
        print_json(report)
    else:
        for lifted in report.lifted:
            say(
                ("Lifted", "green"), f" the switch on {_describe(lifted)}. Runs that it stopped stay stopped."
            )
        if not report.lifted:
            say(("Nothing was lifted", "bold yellow"), f": there is no such switch {what}.")
        for left in report.left:
            say(
                ("Still in force", "bold yellow"),
                f": {left.switch.id}, on {_describe(left.switch)}. {left.why}",
            )
        _list(await api.kills())
    if not report.lifted or any(left.forbidden for left in report.left):
        raise Exit(1)


@connected("topics")
async def kills(api: "Responder", json: options.Json = False) -> None:
    """List the kill switches in force."""
    (print_json if json else _list)(await api.kills())


async def _add_history(api: "Responder", switch: dict[str, Any], report: "KillReport") -> None:
    """Any of a gateway's processes sets a switch, but only the one that checks switches has the history."""
    from guardstream.schemas.reports import SwitchCheck

    try:
        past = await api.call("POST", "/v1/switches/check", SwitchCheck, switch)
    except GuardstreamError:
        return
    report.last_seen, report.other_tenants = past.last_seen, past.other_tenants
    report.is_history_partial = past.is_history_partial
    is_unknown = report.matched is False and past.last_seen is None
    report.similar = list(dict.fromkeys(report.similar + past.similar)) if is_unknown else []


async def _confirm_lock_out(api: "Responder", switch: dict[str, Any]) -> None:
    from guardstream.schemas.reports import SwitchCheck

    try:
        if not (await api.call("POST", "/v1/switches/check", SwitchCheck, switch)).locks_out:
            return
    except GuardstreamError:  # A check that fails must not stand in the way of a kill.
        return
    warning = (
        "This switch revokes your own token. You would be locked out until someone else lifts it; "
        "only the gateway's first token can lift its own."
    )
    if not sys.stdin.isatty():
        raise GuardstreamError(f"{warning} No switch was set: add --yes to set it.")
    if not confirm(f"{warning} Set it?", err=True):
        raise GuardstreamError("No switch was set.")


def _named(scope: Scopes, target: str | None, tenant: str | None, session: str | None) -> dict[str, Any]:
    if scope == "all" and (target or session or tenant):
        raise GuardstreamError("`all` takes no target. Did you mean `tenant`, `session` or `agent`?")
    return {
        "scope": scope.value,
        "target": target,
        "tenant": tenant,
        "session": session,
        "by": getpass.getuser(),
    }


def show_kill(report: "KillReport") -> None:
    switch, missing = report.switch, report.partitions - len(report.applied)
    say(("Switch set", "bold red"), f" on {_describe(switch)}.")
    if report.matched and switch.mode == "read_only":
        say("Matched: its writes and fetches are denied from now on.")
    elif report.matched and switch.scope in ("tool", "host", "source", "index"):
        say(f"Matched: whatever uses this {switch.scope} is denied from now on.")
    elif report.matched:
        more = ", ..." if report.runs_stopped > len(report.examples) else ""
        names = f": {', '.join(report.examples)}{more}" if report.examples else "."
        say(
            f"Matched, and stopped {'at least ' if missing else ''}{counted(report.runs_stopped, 'live run')}{names}"
        )
    elif report.last_seen:
        say(
            f"This {switch.scope} {'may not be' if missing else 'is not'} active now, and was last seen "
            f"{moment(report.last_seen)} UTC. The switch acts as soon as it is."
        )
    elif not missing:
        hint = f" Did you mean {' or '.join(map(repr, report.similar))}?" if report.similar else ""
        say(("It matched nothing", "bold yellow"), f": no such {switch.scope} is known.{hint}")
        if report.is_history_partial:
            say(
                "The history could not be read to its end, so the name may be right: it may be between its runs."
            )
        if switch.scope == "credential" and switch.mode == "stop":
            say(
                "No list of tokens is kept. Any token of this name is refused from now on, with those it minted."
            )
        if "*" in (switch.target or "") and switch.scope not in ("tool", "host", "source"):
            say("Only a tool, a host or a source can be a pattern.")
        say(f"It stays in force, in case one appears, until you run `guardstream resume --id {switch.id}`.")
    if report.other_tenants:
        tenants = ", ".join(map(repr, report.other_tenants))
        say(
            ("The switch does not reach", "bold yellow"),
            f" the {switch.scope} of this name in {tenants}. See --tenant.",
        )
    if report.names:
        say(f"Among the names that it matches: {', '.join(report.names)}.")
    if report.others:
        say("Also in force on this target:")
        _show_each(report.others)
    say(f"Applied by partitions: {', '.join(map(str, report.applied)) or 'none'} (of {report.partitions}).")
    if missing:
        unconfirmed = f"{missing} of {counted(report.partitions, 'partition')} did not confirm in time"
        say(
            (unconfirmed, "bold yellow"),
            ", so what it matches there is not known. Gateways enforce it already.",
        )


def _describe(switch: "Kill") -> str:
    if switch.scope == "all":
        return "everything"
    within = f" in session {switch.session!r}" if switch.session and switch.scope != "session" else ""
    whose = " of every tenant" if switch.tenant == "*" else f" of tenant {switch.tenant!r}"
    return f"{switch.scope} {switch.target!r}{within}{'' if switch.scope == 'tenant' else whose}"


def _list(in_force: "list[Kill]") -> None:
    say("In force:" if in_force else "No switch is in force.")
    _show_each(in_force)


def _show_each(switches: "list[Kill]") -> None:
    for switch in switches:
        until = f", until {switch.expires:%Y-%m-%d %H:%M:%S %Z}" if switch.expires else ""
        say(
            f"  {switch.id}  ",
            (_describe(switch), "bold"),
            " (read-only)" if switch.mode == "read_only" else "",
            f", by {switch.by or 'unknown'}{until}: {switch.reason}",
        )
