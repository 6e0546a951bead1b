"""Finds an agent that goes in circles. Exact repeats stop at the third; the rest nudge first, then stop.

A round is a step with the calls and results that follow it. Its fingerprint is a sum, so the order
in which parallel calls are made or return makes no difference.
"""

from collections.abc import Sequence

from guardstream.agents.case import Case
from guardstream.agents.fingerprint import as_text, fingerprint
from guardstream.agents.reasoning import likeness
from guardstream.agents.reasoning.budgets import wrap_up
from guardstream.agents.state import Call, History, Trail
from guardstream.schemas.events import Result, Step
from guardstream.schemas.verdicts import Reason

REPEATS = 3
CYCLE_MAX = 8
REMEMBERED = 48
# How often a thing may happen before the nudge, and before the stop.
SIMILAR, SAME_OUTCOME, SAME_WRITE, SAME_ERROR, STALE = (3, 5), (3, 5), (3, 6), (3, 6), (4, 9)
LONG_ROUNDS = 15  # the default budget of steps; where that is raised, the agent is still asked to take stock

_MASK = 2**64 - 1


def note_step(case: Case) -> None:
    step: Step = case.event
    trail = case.agent.trail
    if trail.silent and trail.round:
        trail.round_repeats = trail.round_repeats + 1 if trail.round == trail.last_round else 1
    else:
        trail.round_repeats = 0
    trail.last_round, trail.round = trail.round, 0
    calls, same_calls = trail.calls_since_step, trail.calls_since_step == trail.calls_before_step
    trail.calls_since_step, trail.calls_before_step = 0, calls
    excused, trail.excused = trail.excused, False
    if trail.history is not None:
        trail.history.in_round = 0
    if step.to is not None:
        _note_handoff(case, step.to)

    text = (
        step.output
        if type(step.output) is str and not step.thinking
        else as_text(step.thinking, step.output or None)
    )
    trail.silent = not text or text.isspace()
    if excused or (trail.silent and (calls or not step.input)):
        trail.said, trail.said_repeats, trail.gist, trail.gist_repeats = 0, 0, "", 0
        return
    # With other calls than last time, only this step and the one before it are a repeat so far.
    said, gist = fingerprint((step.input, text, step.to)), likeness.gist(text)
    trail.said_repeats = 1 if said != trail.said else trail.said_repeats + 1 if same_calls else 2
    alike = step.input is None and likeness.is_alike(gist, trail.gist)
    trail.gist_repeats = 1 if not alike else trail.gist_repeats + 1 if same_calls else 2
    trail.said, trail.gist = said, gist
    if trail.said_repeats >= REPEATS:
        _stop(case, "loop.step", f"The same step was taken {trail.said_repeats} times in a row")
    elif trail.gist_repeats >= SIMILAR[0]:
        what = f"Nearly the same step was taken {trail.gist_repeats} times in a row"
        _escalate(case, "loop.similar", what, trail.gist_repeats >= SIMILAR[1])


def history_of(trail: Trail) -> History:
    if trail.history is None:
        trail.history = History()
    return trail.history


def note_call(case: Case, exact: int, loose: int, excused: bool) -> None:
    trail = case.agent.trail
    history = trail.history or history_of(trail)
    if case.run.after_result:
        history.in_round = 0
    trail.calls_since_step = (trail.calls_since_step + loose) & _MASK
    if excused:
        trail.round_repeats = 0
    _add_to_round(case, trail, exact)
    if not history.outcomes and not excused:  # no result has been reported, so calls are all that we have
        repeated = loose in history.calls
        _remember(history.calls, loose)
        _remember(history.tools, case.event.tool, CYCLE_MAX)
        if repeated:
            _find_cycle(case, history.calls, history.tools)


def note_result(case: Case, trail: Trail, call: Call, text: str, reads: bool) -> bool:
    """Returns whether the result is progress: no error, and not seen before."""
    result: Result = case.event
    history, failed = history_of(trail), result.error is not None or result.timed_out
    exact = fingerprint((call.exact, failed, text))
    output = likeness.loose_text(text)
    outcome = (output * 0x9E3779B1 + call.loose + failed) & 0xFFFFFFFF
    history.exact_repeats = history.exact_repeats + 1 if exact == history.exact else 1
    history.exact = exact
    if call.excused:
        trail.round_repeats = 0
    elif history.exact_repeats >= REPEATS:
        what = f"The same call to `{call.tool}` gave the same result {history.exact_repeats} times in a row"
        _stop(case, "loop.call", what)
    _add_to_round(case, trail, exact)

    outcomes, first_of_round = history.outcomes, history.in_round == 0
    if not first_of_round and outcome in outcomes[-history.in_round :]:
        return False
    seen, is_new_output = outcomes.count(outcome), output not in history.outputs
    history.in_round += 1
    if first_of_round:
        history.rounds += 1
        history.same_call_rounds = history.same_call_rounds + 1 if call.loose == history.same_call else 1
        history.same_call = call.loose
    _remember(outcomes, outcome)
    _remember(history.tools, call.tool, CYCLE_MAX)
    if is_new_output:
        _remember(history.outputs, output)
    if not seen and not failed:
        case.run.handoffs = ()
    if not failed and (is_new_output or (not seen and (not reads or likeness.is_brief_answer(text)))):
        history.stale_rounds = 0
        history.errors.clear()
    elif first_of_round:
        history.stale_rounds += not (failed and is_new_output)
        if failed:
            _remember(history.errors, likeness.loose_error(call.tool, text), 2 * SAME_ERROR[1])
    if case.verdict.decision != "stop":
        _weigh(case, history, call, seen + 1, failed and first_of_round, first_of_round, reads)
    return not seen and not failed


def _weigh(
    case: Case, history: History, call: Call, times: int, failed: bool, first_of_round: bool, reads: bool
) -> None:
    if call.excused and not case.agent.spent[0]:
        return  # the tool's wrapper is retrying, and no model is there to nudge
    if times > 1 and not call.excused and _find_cycle(case, history.outcomes, history.tools):
        return
    errors = history.errors.count(history.errors[-1]) if failed else 0
    if times >= SAME_OUTCOME[0]:
        what = f"The same call to `{call.tool}` has had the same outcome {times} times"
        _escalate(
            case, "loop.repeat", what, times >= SAME_OUTCOME[1] and history.stale_rounds >= 2, call.excused
        )
    elif errors >= SAME_ERROR[0]:
        what = f"`{call.tool}` has failed with the same error {errors} times"
        _escalate(case, "loop.error", what, errors >= SAME_ERROR[1], call.excused)
    elif first_of_round and history.stale_rounds >= STALE[0]:
        what = f"The last {history.stale_rounds} rounds of calls brought nothing new"
        _escalate(case, "loop.stale", what, history.stale_rounds >= STALE[1], call.excused)
    elif first_of_round and not reads and not failed and history.same_call_rounds >= SAME_WRITE[0]:
        # Each gets a new id back, so the results differ, and each makes one more of the same thing.
        what = f"The same write to `{call.tool}` was made {history.same_call_rounds} times in a row"
        _escalate(case, "loop.repeat", what, history.same_call_rounds >= SAME_WRITE[1], call.excused)
    elif (
        first_of_round
        and history.rounds % LONG_ROUNDS == 0
        and (len(case.run.tools) > 1 or history.same_call_rounds > 1)
    ):
        # One tool on one new thing after another is plainly working through a list.
        _escalate(case, "loop.long", f"{history.rounds} rounds of calls have not led to an answer", False)


def _find_cycle(case: Case, items: Sequence[int], tools: Sequence[str]) -> bool:
    for length in range(2, CYCLE_MAX + 1):
        if (turns := _turns(items, length)) >= 2 and len(set(items[-length:])) > 1:
            what = (
                f"The calls {' -> '.join(f'`{tool}`' for tool in tools[-length:])} came round {turns} times"
            )
            _escalate(case, "loop.cycle", what, turns >= REPEATS)
            return True
    return False


def _turns(items: Sequence[object], length: int) -> int:
    """How many times the last `length` items stand at the end, one after another."""
    turns = 1
    while (turns + 1) * length <= len(items) and items[-(turns + 1) * length : -turns * length] == items[
        -length:
    ]:
        turns += 1
    return turns


def _note_handoff(case: Case, to: str) -> None:
    most = case.rules.policy.loops.handoffs
    handoffs = case.run.handoffs = (*case.run.handoffs[1 - 2 * most :], to)
    for length in range(2, 5):
        count = _turns(handoffs, length) * length
        if count >= max(2 * length, most // 2) and len(set(handoffs[-length:])) > 1:
            circle = " -> ".join(f"`{agent}`" for agent in (to, *handoffs[-length:]))
            what = f"The task was handed round {circle} {count} times with no new result"
            _escalate(case, "loop.handoff", what, count >= max(most, 3 * length))
            return


def _add_to_round(case: Case, trail: Trail, part: int) -> None:
    trail.round = (trail.round + part) & _MASK
    again = trail.round == trail.last_round and trail.silent and trail.round_repeats >= REPEATS - 1
    if again and case.verdict.decision != "stop":
        _stop(case, "loop.call", f"The same calls had the same outcome {REPEATS} times in a row")


def _remember(items: list[int] | list[str], item: int | str, most: int = REMEMBERED) -> None:
    items.append(item)  # type: ignore[arg-type]
    if len(items) > most:
        del items[0]


def _escalate(case: Case, rule: str, what: str, stop: bool, excused: bool = False) -> None:
    if stop and not excused:
        _stop(case, rule, what)
    elif rule not in case.rules.loops_off:
        case.object(
            "warn", Reason(rule, "warning", f"{what}. Try something else, or answer with what you have.")
        )


def _stop(case: Case, rule: str, what: str) -> None:
    if rule not in case.rules.loops_off:
        case.object("stop", Reason(rule, "critical", f"{what}. {wrap_up(case)}"))
