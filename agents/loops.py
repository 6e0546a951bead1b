"""Finds an agent that repeats itself. Two of a kind are a retry; the third is a loop.

A round is a step with the calls and results that follow it. Its fingerprint is a sum, so the order
in which parallel calls are made or return makes no difference.
"""

from guardstream.agents.budgets import WRAP_UP
from guardstream.agents.fingerprint import fingerprint
from guardstream.agents.state import Call, Trail
from guardstream.schemas.events import Result, Step
from guardstream.schemas.verdicts import Reason

REPEATS = 3

_MASK = 2**64 - 1


def note_step(trail: Trail, step: Step) -> Reason | None:
    if trail.silent and trail.round:
        trail.round_repeats = trail.round_repeats + 1 if trail.round == trail.last_round else 1
    else:
        trail.round_repeats = 0
    trail.last_round, trail.round = trail.round, 0
    calls, calls_before = trail.calls_since_step, trail.calls_before_step
    trail.calls_since_step, trail.calls_before_step = 0, calls

    trail.silent = _is_blank(step.output) and _is_blank(step.thinking)
    if trail.silent and (calls or _is_blank(step.input)):
        trail.said = trail.said_repeats = 0
        return None
    said = fingerprint((step.input, step.output, step.thinking, step.to))
    if said != trail.said:
        trail.said, trail.said_repeats = said, 1
        return None
    # Other calls than last time: only this step and the one before it are a repeat so far.
    trail.said_repeats = trail.said_repeats + 1 if calls == calls_before else 2
    if trail.said_repeats >= REPEATS:
        return _loop("loop.step", f"The same step was taken {REPEATS} times in a row")
    return None


def note_call(trail: Trail, call: int) -> Reason | None:
    trail.calls_since_step = (trail.calls_since_step + call) & _MASK
    return _add_to_round(trail, call)


def note_result(trail: Trail, call: Call, result: Result) -> Reason | None:
    outcome = fingerprint((call.fingerprint, result.output, result.error))
    trail.outcome_repeats = trail.outcome_repeats + 1 if outcome == trail.outcome else 1
    trail.outcome = outcome
    if trail.outcome_repeats >= REPEATS:
        return _loop(
            "loop.call", f"The same call to `{call.tool}` gave the same result {REPEATS} times in a row"
        )
    return _add_to_round(trail, outcome)


def _add_to_round(trail: Trail, part: int) -> Reason | None:
    trail.round = (trail.round + part) & _MASK
    if trail.silent and trail.round == trail.last_round and trail.round_repeats >= REPEATS - 1:
        return _loop("loop.call", f"The same calls had the same outcome {REPEATS} times in a row")
    return None


def _is_blank(value: object) -> bool:
    return not value or (type(value) is str and value.isspace())


def _loop(rule: str, what: str) -> Reason:
    return Reason(rule, "critical", f"{what}. {WRAP_UP}")
