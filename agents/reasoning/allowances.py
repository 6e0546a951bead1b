"""The policy's budgets, as a flat list of what to compare."""

from typing import NamedTuple

from guardstream.schemas.policy import Budget, Limits

STEPS, ACTIONS, TOKENS, COST, TIME = range(5)
AGENT, RUN, SESSION = range(3)
COST_UNITS = 10**9
_AGENTS_PER_BUDGET = 5

# Field of the policy, units in one of it, rule, and how to say an amount.
_MEASURES = (
    ("steps", 1, "steps", "{:,.0f} steps"),
    ("actions", 1, "actions", "{:,.0f} tool calls"),
    ("tokens", 1, "tokens", "{:,.0f} tokens"),
    ("cost", COST_UNITS, "cost", "a cost of {:,.6g}"),
    ("seconds", 1000, "time", "{:,.6g} seconds"),
)
_SCOPES = (("", "this agent in this run"), ("run_", "this run"), ("session_", "this session"))


class Allowance(NamedTuple):
    scope: int
    measure: int
    near: float
    limit: int
    rule: str
    what: str


class Allowances:
    def __init__(self, limits: Limits) -> None:
        every = []
        budgets: tuple[Budget, ...] = limits, limits.run, limits.session
        for scope, (budget, (prefix, whose)) in enumerate(zip(budgets, _SCOPES, strict=True)):
            for measure, (name, units, rule, amount) in enumerate(_MEASURES):
                value = getattr(budget, name)
                if value is None and scope == RUN and measure != TIME and getattr(limits, name):
                    value = _AGENTS_PER_BUDGET * getattr(limits, name)
                if value is not None:
                    limit = round(value * units)
                    near = limit * limits.warn_at if limits.warn_at else limit + 1
                    what = f"{amount.format(value)} for {whose}"
                    every.append(Allowance(scope, measure, near, limit, f"budget.{prefix}{rule}", what))
        self.at_step = [one for one in every if one.measure != ACTIONS]
        self.at_action = [one for one in every if one.measure != STEPS]
