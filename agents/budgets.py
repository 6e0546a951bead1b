"""Counts what a run spends. What is refused is not charged."""

from guardstream.agents.rules import Rules
from guardstream.agents.state import Agent, Run
from guardstream.schemas.verdicts import Reason

WRAP_UP = "Call no more tools. Answer now with what you have, and say what is left undone."


def charge_step(run: Run, agent: Agent, rules: Rules) -> Reason | None:
    if agent.steps >= rules.limits.steps:
        return _spent("budget.steps", f"All {rules.limits.steps} steps of this agent")
    if run.steps >= rules.run_steps:
        return _spent("budget.run_steps", f"All {rules.run_steps} steps that the agents share")
    agent.steps += 1
    run.steps += 1
    return None


def check_action(run: Run, agent: Agent, rules: Rules) -> Reason | None:
    if agent.actions >= rules.limits.actions:
        return _spent("budget.actions", f"All {rules.limits.actions} tool calls of this agent")
    if run.actions >= rules.run_actions:
        return _spent("budget.run_actions", f"All {rules.run_actions} tool calls that the agents share")
    return None


def charge_action(run: Run, agent: Agent) -> None:
    agent.actions += 1
    run.actions += 1


def _spent(rule: str, what: str) -> Reason:
    return Reason(rule, "critical", f"{what} are spent for this run. {WRAP_UP}")
