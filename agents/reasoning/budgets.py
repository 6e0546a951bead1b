"""Counts what agents, runs and sessions spend. A tool call that is refused is not charged."""

from guardstream.agents.case import Case
from guardstream.agents.reasoning.allowances import ACTIONS, COST, COST_UNITS, STEPS, TIME, TOKENS, Allowance
from guardstream.agents.state import Run, Session
from guardstream.schemas.events import Action, Step
from guardstream.schemas.verdicts import Reason

_SPENT_MAX = 2**60


def wrap_up(case: Case) -> str:
    """How every budget or loop stop ends: it asks for a last answer, and says what is still open."""
    calls = [call.tool for call in case.session.actions.calls.values() if call.run == case.run.name]
    undone = [f"`{case.event.tool}` was not called"] if type(case.event) is Action else []
    undone += [f"`{tool}` has not returned" for tool in list(dict.fromkeys(calls))[:3]]
    known = f" ({'; '.join(undone)})" if undone else ""
    return f"Call no more tools. Answer now with what you have, and say what is left undone{known}."


def pass_time(case: Case, counts: bool) -> None:
    """Charge the time since the run's last event. It is only ever looked at when another comes."""
    run, now = case.run, _working_clock(case.session)
    elapsed = now - run.active_at
    if elapsed > 0:
        if counts and run.active_at and not (case.session.holds and _is_held(case.session, run)):
            if run.polling:
                run.waited += elapsed
            else:
                _charge(case, TIME, elapsed)
        run.active_at = now


def end_polling(case: Case) -> None:
    """The run has gone on to something else, so the time since its last poll was no wait for the next."""
    _charge(case, TIME, case.run.waited)
    case.run.polling, case.run.waited = False, 0


def forgive_wait(session: Session, run_name: str) -> None:
    """The time since the run's last event was spent waiting for a person or for the guard."""
    if run := session.runs.get(run_name):
        run.active_at = _working_clock(session)


def charge_step(case: Case) -> None:
    step: Step = case.event
    if case.run.polling and not case.agent.trail.calls_since_step:  # the step before this one made no call
        end_polling(case)
    _charge(case, STEPS, 1)
    if (usage := step.usage) is not None:
        _charge(case, TOKENS, (usage.input_tokens or 0) + (usage.output_tokens or 0))
        _charge(case, COST, round(min((usage.cost or 0) * COST_UNITS, _SPENT_MAX)))
    _check(case, case.rules.allowances.at_step, 0)


def check_action(case: Case) -> None:
    _check(case, case.rules.allowances.at_action, 1)


def charge_action(case: Case) -> None:
    _charge(case, ACTIONS, 1)


def _charge(case: Case, measure: int, amount: int) -> None:
    total = case.session.spent
    if total[measure] < _SPENT_MAX:
        total[measure] += amount
    case.agent.spent[measure] += amount
    case.run.spent[measure] += amount
    if amount > 2**40:
        for spent in (case.agent.spent, case.run.spent):
            spent[measure] = min(spent[measure], _SPENT_MAX)


def _check(case: Case, allowances: list[Allowance], more_actions: int) -> None:
    spent = case.agent.spent, case.run.spent, case.session.spent
    for scope, measure, near, limit, rule, what in allowances:
        used = spent[scope][measure]
        if used + 1 < near:
            continue
        used += more_actions if measure == ACTIONS else 0
        if used > limit:
            if case.object(
                "stop", Reason(rule, "critical", f"The budget of {what} is spent. {wrap_up(case)}")
            ):
                return
        elif near <= used < limit and not case.run.warned & (bit := 1 << (scope * 5 + measure)):
            case.run.warned |= bit
            message = f"{used / limit:.0%} of the budget of {what} is spent. Begin to wrap up."
            case.object("warn", Reason("budget.near", "warning", message))


def _working_clock(session: Session) -> int:
    return session.now and session.now - session.paused_ms


def _is_held(session: Session, run: Run) -> bool:
    return any(hold.run == run.name and hold.status != "approved" for hold in session.holds.values())
