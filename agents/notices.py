"""What a decision means beyond its session: signals for the breakers, and alerts for people."""

from collections.abc import Iterator

from guardstream.agents.actions.taint import destinations
from guardstream.agents.fingerprint import fingerprint
from guardstream.agents.outbox import Outbox
from guardstream.agents.rules import Rules
from guardstream.agents.state import Run
from guardstream.schemas.events import Action, Event, Step
from guardstream.schemas.journal import Signal
from guardstream.schemas.operations import Measure
from guardstream.schemas.verdicts import Alert, Verdict

_DESTINATIONS_MAX = 16


def signal(out: Outbox, run: Run, event: Event, verdict: Verdict, rules: Rules) -> None:
    for measure, amount, item in _measured(run, event, verdict, rules):
        if measure in rules.measures:
            out.signals_sent += 1
            who = event.tenant, event.agent, event.subject
            out.signals.append(Signal(out.partition, out.signals_sent, *who, measure, amount, item))


def alert(out: Outbox, event: Event, verdict: Verdict) -> None:
    found = [reason.rule for reason in verdict.reasons]
    where = verdict.tenant, verdict.session, verdict.run
    if verdict.decision == "hold" and "approval.pending" not in found:
        what = f"A call to `{event.tool}`" if type(event) is Action else "An input"
        out.alerts.append(
            Alert(verdict.id, "hold", f"{what} waits for approval ({found[0]}).", *where, verdict.hold)
        )
    if "tool.bypass" in found:
        out.alerts.append(Alert(verdict.id, "bypass", "A tool ran without having been allowed.", *where))


def _measured(run: Run, event: Event, verdict: Verdict, rules: Rules) -> Iterator[tuple[Measure, float, int]]:
    found = [reason.rule for reason in verdict.reasons]
    if found and found[0].startswith("kill."):
        return  # or a switch would feed the breaker that set it
    if verdict.decision == "deny":
        yield "denials", 1, 0
    if any(rule.startswith("injection.") for rule in found):
        yield "injections", 1, 0
    if any(rule.startswith("auth.") for rule in found):
        yield "permission_failures", 1, 0
    if type(event) is Step and event.usage and event.usage.cost:
        yield "cost", event.usage.cost, 0
    if type(event) is Action and verdict.passes:
        yield "unusual_sequences", 1, fingerprint((run.last_tool, event.tool))
        run.last_tool = event.tool
        tool = rules.tools.rules_for(event.tool)
        if tool.spec.effect != "read" and "new_destinations" in rules.measures:
            named = [value for _, value in destinations(tool.kinds.leaves(event.args or {}, []))]
            for value in named[:_DESTINATIONS_MAX]:
                yield "new_destinations", 1, fingerprint(value.rpartition("://")[2].partition("/")[0])
