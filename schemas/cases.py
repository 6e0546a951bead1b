"""Policy tests, backtests and timelines."""

from typing import Any

from msgspec import Struct

from guardstream.schemas.audit import AuditRecord
from guardstream.schemas.verdicts import Reason


class PolicyTest(Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    name: str
    versions: dict[str, str] = {}
    """Of the model, prompt and tools with which the case was seen. For the record only."""
    events: list[dict[str, Any]]
    """Events, each with any of `expect`, `rule`, `no_rule` and `shown`; or `{wait: SECONDS}`."""


class Change(Struct):
    tenant: str
    session: str
    event: str
    was: str
    would_be: str
    rules: list[str]


class BacktestReport(Struct):
    verdicts: int = 0
    changed: int = 0
    kinds: dict[str, int] = {}
    """How many changed in each way."""
    examples: list[Change] = []


class Moment(Struct, omit_defaults=True):
    """One record of a session's timeline."""

    record: AuditRecord
    reasons: tuple[Reason, ...] = ()
    """While the verdict itself is retained."""
    marks: list[str] = []
    """`loop` or `taint`, for the events that led to such a verdict."""


class PolicyRecord(Struct):
    version: str
    author: str
    reason: str
    time: int
    status: str
    """`in force`, `replaced`, `in shadow` or `was in shadow`."""
