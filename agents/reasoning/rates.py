"""A sliding window for each tool, which opens a breaker for that tool; and polling that the policy allows.

A tool's own `rate` counts every call. The default counts only those that make no progress: a call
that failed, or one that is made again when the last time brought nothing new.
"""

from guardstream.agents.actions.registry import ToolRules
from guardstream.agents.case import Case
from guardstream.agents.reasoning.budgets import end_polling
from guardstream.agents.reasoning.loops import REMEMBERED, history_of
from guardstream.agents.state import Call, Trail
from guardstream.schemas.tools import Rate
from guardstream.schemas.verdicts import Reason

_TOOLS_MAX = 64
_POLLS_KEPT = 16


def is_allowed_poll(case: Case, tool: ToolRules, loose: int) -> bool:
    """Any other call ends the run's polling, before the budget is looked at."""
    gap, now = tool.spec.poll_seconds, case.session.now
    if gap is not None:
        last = case.session.actions.polled.get(loose)
        if not now or last is None or now - last >= gap * 1000:
            return True
    if case.run.polling:
        end_polling(case)
    return False


def check(case: Case, tool: ToolRules) -> None:
    window, rate = case.session.actions.windows.get(case.event.tool), _rate(case, tool)
    if window and rate and len(window) >= rate.calls:
        wait = (window[-rate.calls] - case.session.now) / 1000 + rate.seconds
        if wait > 0:
            kind = "" if tool.spec.rate else " without progress"
            message = (
                f"`{case.event.tool}` was called {rate.calls} times in {rate.seconds:g} s{kind}. "
                f"It can be called again in {wait:.1f} s."
            )
            case.object("deny", Reason("budget.rate", "error", message))


def note_call(case: Case, tool: ToolRules, call: Call, polling: bool) -> None:
    fruitless = (case.agent.trail.history or history_of(case.agent.trail)).fruitless
    if polling:
        case.run.polling, case.run.waited = True, 0
        polled = case.session.actions.polled
        polled.pop(call.loose, None)
        polled[call.loose] = case.session.now
        if len(polled) > _POLLS_KEPT:
            del polled[next(iter(polled))]
    if tool.spec.rate is not None:
        _count(case, tool, call.tool, 1)
    elif not polling:
        repeats = fruitless.count(call.loose)
        fruitless.append(call.loose)
        del fruitless[:-REMEMBERED]
        if repeats:
            _count(case, tool, call.tool, 2 if repeats == 1 else 1)  # the first turns out to count too


def note_result(case: Case, tool: ToolRules, trail: Trail, call: Call, progress: bool, failed: bool) -> None:
    history = history_of(trail)
    if progress:
        history.fruitless = [loose for loose in history.fruitless if loose != call.loose]
    elif failed and tool.spec.rate is None and history.fruitless.count(call.loose) == 1:
        history.fruitless.append(call.loose)
        _count(case, tool, call.tool, 1)


def _rate(case: Case, tool: ToolRules) -> Rate | None:
    return tool.spec.rate or case.rules.policy.limits.rate


def _count(case: Case, tool: ToolRules, name: str, times: int) -> None:
    now, windows, rate = case.session.now, case.session.actions.windows, _rate(case, tool)
    if now and rate:
        windows[name] = [*windows.pop(name, ()), *[now] * times][-rate.calls :]
        if len(windows) > _TOOLS_MAX:
            del windows[next(iter(windows))]
