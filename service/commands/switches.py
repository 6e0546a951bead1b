"""Set, lift and list kill switches."""

import getpass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from guardstream.schemas.errors import GuardstreamError
from guardstream.service.commands import options
from guardstream.service.terminal import counted, say

if TYPE_CHECKING:
    from guardstream.schemas.reports import KillReport
    from guardstream.schemas.verdicts import Kill

Scopes = StrEnum("Scopes", "all tenant session run agent subject credential tool host source index")
Scope = Annotated[Scopes, Argument(case_sensitive=False)]
Target = Annotated[str | None, Argument(help="Its name; none for `all`.")]
Tenant = Annotated[str, Option(help="Whose session, run, agent or tool; '*' for every tenant's.")]
Session = Annotated[str | None, Option(help="Only within this session.")]


def kill(
    scope: Scope,
    reason: Annotated[str, Option(help="Why. Stopped agents are told.")],
    target: Target = None,
    tenant: Tenant = "default",
    session: Session = None,
    read_only: Annotated[
        bool, Option("--read-only", help="Deny writes and fetches; let all else go on.")
    ] = False,
    minutes: Annotated[
        float | None, Option(min=0, max=10**7, help="Lift it by itself after this long.")
    ] = None,
    url: options.Url = None,
    broker: options.Broker = None,
    prefix: options.Prefix = "guard",
    data: options.Data = options.DEFAULT_FOLDER,
    json: options.Json = False,
) -> None:
    """Set a kill switch. Exits with 1 if it is set but matched nothing, or no worker has confirmed it."""
    expires = None if minutes is None else datetime.now(UTC) + timedelta(minutes=minutes)
    switch = _switch(
        scope,
        target,
        tenant,
        session,
        reason=reason,
        mode="read_only" if read_only else "stop",
        expires=expires,
    )

    async def work() -> "KillReport":
        async with options.connect(url, broker, prefix, data) as responder:
            return await responder.kill(switch)

    report = options.run(work())
    _print_json(report) if json else show_kill(report)
    if not report.matched or len(report.applied) < report.partitions:
        raise Exit(1)


def resume(
    scope: Scope,
    target: Target = None,
    tenant: Tenant = "default",
    session: Session = None,
    reason: Annotated[str, Option(hidden=True)] = "",
    url: options.Url = None,
    broker: options.Broker = None,
    prefix: options.Prefix = "guard",
    data: options.Data = options.DEFAULT_FOLDER,
    json: options.Json = False,
) -> None:
    """Lift a kill switch. Runs that it stopped stay stopped. Exits with 1 if there was no such switch."""
    like = _switch(scope, target, tenant, session)

    async def work() -> bool:
        async with options.connect(url, broker, prefix, data) as responder:
            report = await responder.resume(like)
        if json:
            _print_json(report)
            return bool(report.lifted)
        for lifted in report.lifted:
            say(
                ("Lifted", "green"), f" the switch on {_describe(lifted)}. Runs that it stopped stay stopped."
            )
        if not report.lifted:
            say(("Nothing was lifted", "bold yellow"), f": there is no switch on {_describe(like)}.")
        _list(report.in_force)
        return bool(report.lifted)

    if not options.run(work()):
        raise Exit(1)


def kills(
    url: options.Url = None,
    broker: options.Broker = None,
    prefix: options.Prefix = "guard",
    data: options.Data = options.DEFAULT_FOLDER,
    json: options.Json = False,
) -> None:
    """List the kill switches in force."""

    async def work() -> "list[Kill]":
        async with options.connect(url, broker, prefix, data) as responder:
            return await responder.kills()

    in_force = options.run(work())
    _print_json(in_force) if json else _list(in_force)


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
        say(f"Matched, and stopped {counted(report.runs_stopped, 'live run')}{names}")
    elif not missing:
        hint = f" Did you mean {' or '.join(map(repr, report.similar))}?" if report.similar else ""
        say(("It matched nothing", "bold yellow"), f": no such {switch.scope} is known.{hint}")
        say("It stays in force, in case one appears, until you lift it with `guardstream resume`.")
    say(f"Applied by partitions: {', '.join(map(str, report.applied)) or 'none'} (of {report.partitions}).")
    if missing:
        unconfirmed = f"{missing} of {counted(report.partitions, 'partition')} did not confirm in time"
        say(
            (unconfirmed, "bold yellow"),
            ", so what it matches there is not known. Gateways enforce it already.",
        )


def _switch(scope: Scopes, target: str | None, tenant: str, session: str | None, **more: Any) -> "Kill":
    import msgspec

    from guardstream.schemas.verdicts import Kill

    if scope == "all" and (target or session):
        raise GuardstreamError("`all` takes no target. Did you mean `tenant`, `session` or `agent`?")
    fields = {
        "scope": scope.value,
        "target": target,
        "tenant": tenant,
        "session": session,
        "by": getpass.getuser(),
        **more,
    }
    try:
        return msgspec.convert(fields, Kill)
    except msgspec.ValidationError as error:
        raise GuardstreamError(f"{error}.") from None


def _describe(switch: "Kill") -> str:
    if switch.scope == "all":
        return "everything"
    within = f" in session {switch.session!r}" if switch.session and switch.scope != "session" else ""
    whose = " of every tenant" if switch.tenant == "*" else f" of tenant {switch.tenant!r}"
    return f"{switch.scope} {switch.target!r}{within}{'' if switch.scope == 'tenant' else whose}"


def _list(in_force: "list[Kill]") -> None:
    say("In force:" if in_force else "No switch is in force.")
    for switch in in_force:
        until = f", until {switch.expires:%Y-%m-%d %H:%M:%S %Z}" if switch.expires else ""
        say(
            "  ",
            (_describe(switch), "bold"),
            " (read-only)" if switch.mode == "read_only" else "",
            f", by {switch.by or 'unknown'}{until}: {switch.reason}",
        )


def _print_json(value: Any) -> None:
    import msgspec

    print(msgspec.json.encode(value).decode())
