"""Follow verdicts."""

import sys
import time
from typing import TYPE_CHECKING, Annotated

from typer import Option

from guardstream.service import terminal
from guardstream.service.commands import options

if TYPE_CHECKING:
    from guardstream.schemas.verdicts import Verdict


def tail(
    session: Annotated[str | None, Option(help="Only this session.")] = None,
    tenant: Annotated[str | None, Option(help="Only this tenant.")] = None,
    flagged: Annotated[bool, Option("--flagged", help="Leave out plain `allow` verdicts.")] = False,
    url: options.Url = None,
    broker: options.Broker = None,
    prefix: options.Prefix = "guard",
    data: options.Data = options.DEFAULT_FOLDER,
    json: options.Json = False,
) -> None:
    """Follow verdicts as they are made."""
    import msgspec

    from guardstream.schemas.verdicts import Verdict

    async def work() -> None:
        async with options.connect(url, broker, prefix, data) as source:
            announced = False
            async for out in source.follow(None):
                if not announced:
                    announced = True
                    terminal.say("Following verdicts. Ctrl-C ends it.", console=terminal.errors)
                if not isinstance(out, Verdict) or (flagged and not out.reasons):
                    continue
                if session in (None, out.session) and tenant in (None, out.tenant):
                    if json:
                        sys.stdout.buffer.write(msgspec.json.encode(out) + b"\n")
                        sys.stdout.buffer.flush()
                    else:
                        show_verdict(
                            out, f"{time.strftime('%H:%M:%S')} {out.tenant}/{out.session} {out.event}"
                        )

    options.run(work())


def show_verdict(verdict: "Verdict", what: str) -> None:
    decision = f"{verdict.decision:<5}", terminal.DECISION_STYLES[verdict.decision]
    reasons = "".join(f"  {reason.rule}: {reason.message}" for reason in verdict.reasons)
    terminal.say(decision, f" {what}", (f" ({verdict.agent})" if verdict.agent else "", "dim"), reasons)
