"""The step counter. A tool call that is refused is not charged."""

from guardstream.agents.engine.compiled_policy import CompiledPolicy
from guardstream.agents.engine.context import Context
from guardstream.agents.engine.interface import Phase, StreamAgent, handles
from guardstream.agents.engine.state import Session
from guardstream.agents.step_counter import spending
from guardstream.agents.step_counter.allowances import (
    ACTIONS,
    AGENT,
    COST,
    COST_UNITS,
    RUN,
    STEPS,
    TIME,
    TOKENS,
    Allowances,
)
from guardstream.agents.step_counter.rules import RULES
from guardstream.agents.step_counter.settings import CounterSettings
from guardstream.agents.step_counter.state import MEMBER_SPENT, RUN_USAGE, SESSION_SPENT, SLOTS
from guardstream.schemas.events import Action, Event, Input, Output, Result, Step


class StepCounter(StreamAgent):
    Settings = CounterSettings
    rules = RULES
    state = SLOTS

    def __init__(self, settings: CounterSettings, policy: CompiledPolicy) -> None:
        self.limits = settings.limits
        self._allowances = Allowances(settings.limits)

    @handles(Input, Action, Result, Output)
    def count_time(self, context: Context[Event]) -> None:
        """A run's time is charged, and looked at, only when its next event comes."""
        event = context.event
        # A turn may open with a system prompt or a document, and the wait before it is the user's.
        if context.elapsed_ms and (type(event) is not Input or event.source == "agent"):
            spending.pass_time(context, RUN_USAGE.of(context.run))

    @handles(Step)
    def count_step(self, context: Context[Step]) -> None:
        run = RUN_USAGE.of(context.run)
        spent = MEMBER_SPENT.of(context.member), run.spent, SESSION_SPENT.of(context.session)
        if run.is_polling:
            spending.take_step_while_polling(context, run)
        elif context.elapsed_ms:
            spending.charge(spent, TIME, context.elapsed_ms)
        spending.charge(spent, STEPS, 1)
        if (usage := context.event.usage) is not None:
            tokens = (usage.input_tokens or 0) + (usage.output_tokens or 0)
            if not tokens and self._allowances.counts_tokens:
                tokens = spending.guess_tokens(context)
            spending.charge(spent, TOKENS, tokens)
            spending.charge(spent, COST, round(min((usage.cost or 0) * COST_UNITS, spending.SPENT_MAX)))
        spending.check(context, spent, self._allowances.at_step, more_actions=0)

    @handles(Action, phase=Phase.ADMIT)
    def check_action(self, context: Context[Action]) -> None:
        if not context.is_continued:
            spending.check(context, spending.spent_by(context), self._allowances.at_action, more_actions=1)

    @handles(Action, phase=Phase.RECORD)
    def count_action(self, context: Context[Action]) -> None:
        if not context.is_continued:
            spending.charge(spending.spent_by(context), ACTIONS, 1)

    @handles(Input, Result, phase=Phase.FINISH)
    def give_model_timeout(self, context: Context[Input | Result]) -> None:
        context.verdict.timeout_seconds = self.limits.model_timeout

    def adjustment(self, before: CompiledPolicy) -> list[tuple[int, int, int]]:
        lowered = self._allowances.lowered_from(before.agent(StepCounter)._allowances)
        return [(one.scope, one.measure, one.limit) for one in lowered]

    def adjust(self, session: Session, adjustment: list[tuple[int, int, int]]) -> bool:
        """What was allowed under the old limits never by itself stops anything under the new ones."""
        is_changed = False
        for scope, measure, limit in adjustment:
            for spent in _counts_in(session, scope):
                if spent[measure] >= limit:
                    spent[measure], is_changed = 0, True
        return is_changed


def _counts_in(session: Session, scope: int) -> list[list[int]]:
    runs = session.runs.values()
    if scope == AGENT:
        found = [MEMBER_SPENT.peek(member) for run in runs for member in run.members.values()]
    elif scope == RUN:
        found = [usage.spent for usage in map(RUN_USAGE.peek, runs) if usage]
    else:
        found = [SESSION_SPENT.peek(session)]
    return [spent for spent in found if spent]
