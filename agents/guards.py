"""What is checked for each kind of event in a live run."""

from guardstream.agents import budgets, loops
from guardstream.agents.fingerprint import fingerprint
from guardstream.agents.rules import Rules
from guardstream.agents.state import Agent, Call, Run, Session
from guardstream.schemas.events import Action, Input, Result, Step
from guardstream.schemas.verdicts import Decision, Reason

Ruling = tuple[Decision, tuple[Reason, ...]]

ALLOW: Ruling = "allow", ()
OPEN_CALLS_MAX = 256
TOOL_NAMES_KEPT = 32


def check_input(session: Session, run: Run, agent: Agent, event: Input, rules: Rules) -> Ruling:
    rules.content.remember(session.memory, event, None)
    return ALLOW


def check_step(session: Session, run: Run, agent: Agent, event: Step, rules: Rules) -> Ruling:
    run.after_result = False
    reason = budgets.charge_step(run, agent, rules) or loops.note_step(agent.trail, event)
    return ("stop", (reason,)) if reason else ALLOW


def check_action(session: Session, run: Run, agent: Agent, event: Action, rules: Rules) -> Ruling:
    call = fingerprint((event.tool, event.args or {}))
    if reason := loops.note_call(agent.trail, call):
        return "stop", (reason,)
    tool = rules.tool(event.tool)
    if tool is None:
        return "deny", (
            Reason("tool.unlisted", "error", f"The policy does not list the tool `{event.tool}`."),
        )
    if reason := budgets.check_action(run, agent, rules):
        return "stop", (reason,)
    if tool.approval == "required":
        return "deny", (Reason("approval.required", "error", f"`{event.tool}` needs a person's approval."),)
    budgets.charge_action(run, agent)
    if event.tool not in run.tools and len(run.tools) < TOOL_NAMES_KEPT:
        run.tools.append(event.tool)
    session.calls[event.id or ""] = Call(run.name, event.agent, event.tool, call)
    if len(session.calls) > OPEN_CALLS_MAX:
        del session.calls[next(iter(session.calls))]
    return ALLOW


def check_result(session: Session, run: Run, agent: Agent, event: Result, rules: Rules) -> Ruling:
    run.after_result = True
    call = session.calls.pop(event.action, None)
    rules.content.remember(session.memory, event, call.tool if call else None)
    if call is None or call.run != run.name:
        return ALLOW
    reason = loops.note_result(run.agents.get(call.agent or "", agent).trail, call, event)
    return ("stop", (reason,)) if reason else ALLOW
