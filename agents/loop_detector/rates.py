"""Limits how often each tool is called, in a sliding window, and recognises polling that the policy allows.

A tool's own `rate` counts every call. The default counts only those that make no progress: a call
that failed, or one that is made again when the last time brought nothing new.
"""

from guardstream.agents.action_gate.registry import Registry, ToolRules, entry_for
from guardstream.agents.engine.context import Context
from guardstream.agents.engine.state import Session
from guardstream.agents.loop_detector.progress import REMEMBERED
from guardstream.agents.loop_detector.state import LAST_POLLS, RATE_WINDOWS, CallTrace, History
from guardstream.schemas.events import Action
from guardstream.schemas.tools import Rate
from guardstream.schemas.verdicts import Reason

_TOOLS_MAX = 64
_POLLS_KEPT = 16


def is_allowed_poll(session: Session, tool: ToolRules, loose: int) -> bool:
    if (gap := tool.spec.poll_seconds) is None:
        return False
    last = LAST_POLLS.of(session).get(loose)
    return not session.now or last is None or session.now - last >= gap * 1000


def note_poll(session: Session, loose: int) -> None:
    polls = LAST_POLLS.of(session)
    polls.pop(loose, None)
    polls[loose] = session.now
    if len(polls) > _POLLS_KEPT:
        del polls[next(iter(polls))]


RateTable = tuple[dict[str, Rate | None], list[str], Rate | None]
"""A policy's rates as data: by tool or pattern, the patterns in their order, and the default."""


def terms_in(table: RateTable, tool: str) -> tuple[Rate | None, Rate | None]:
    """As `Rates.terms`, for a policy that may no longer be compiled."""
    rates, patterns, default = table
    return entry_for(tool, rates, patterns), default


class Rates:
    def __init__(self, tools: Registry, default: Rate | None) -> None:
        self._tools = tools
        self._default = default

    def terms(self, tool: str) -> tuple[Rate | None, Rate | None]:
        """The tool's own rate, and the default."""
        return self._tools.rules_for(tool).spec.rate, self._default

    def table(self) -> RateTable:
        rates = {name: tool.rate for name, tool in self._tools.listed().items()}
        if not any(rates.values()):
            return {}, [], self._default
        return rates, self._tools.patterns, self._default

    def check(self, context: Context[Action], tool: ToolRules) -> None:
        if not (windows := RATE_WINDOWS.peek(context.session)):
            return
        name, rate = context.event.tool, tool.spec.rate or self._default
        if rate and len(window := windows.get(name, ())) >= rate.calls:
            wait = (window[-rate.calls] - context.session.now) / 1000 + rate.seconds
            if wait > 0:
                kind = "" if tool.spec.rate else " without progress"
                message = (
                    f"`{name}` was called {rate.calls} times in {rate.seconds:g} s{kind}. "
                    f"It can be called again in {wait:.1f} s."
                )
                reason = Reason("budget.rate", "error", message, (name,), limit=rate.calls, wait_seconds=wait)
                context.flag("deny", reason)

    def note_call(self, session: Session, history: History, tool: str, trace: CallTrace) -> None:
        if self._tools.rules_for(tool).spec.rate is not None:
            self._count(session, tool, 1)
        elif not trace.is_poll:
            repeats = history.fruitless.count(trace.loose)
            history.fruitless.append(trace.loose)
            del history.fruitless[:-REMEMBERED]
            if repeats:
                self._count(session, tool, 2 if repeats == 1 else 1)  # the first turns out to count too

    def note_result(
        self, session: Session, history: History, tool: str, trace: CallTrace, progress: bool, failed: bool
    ) -> None:
        if progress:
            history.fruitless = [loose for loose in history.fruitless if loose != trace.loose]
        elif failed and self.terms(tool)[0] is None and history.fruitless.count(trace.loose) == 1:
            history.fruitless.append(trace.loose)
            self._count(session, tool, 1)

    def _count(self, session: Session, tool: str, times: int) -> None:
        own, default = self.terms(tool)
        if session.now and (rate := own or default):
            windows = RATE_WINDOWS.of(session)
            windows[tool] = [*windows.pop(tool, ()), *[session.now] * times][-rate.calls :]
            if len(windows) > _TOOLS_MAX:
                del windows[next(iter(windows))]
