"""The policy: what agents may do. Every key is optional, and an unknown key is an error."""

import hashlib
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field

from guardstream.schemas.answers import AnswerRules
from guardstream.schemas.redaction import Redaction

Positive = Annotated[int, Meta(ge=1, le=10**12)]
Seconds = Annotated[float, Meta(gt=0, le=10**9)]


class Section(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Limits(Section, frozen=True):
    """Budgets of one run. `steps` and `actions` are per agent."""

    steps: Positive = 15
    actions: Positive = 50
    run_steps: Positive | None = None
    """For all agents together; five times `steps` unless set."""
    run_actions: Positive | None = None
    """For all agents together; five times `actions` unless set."""


class Sessions(Section, frozen=True):
    idle_seconds: Seconds = 24 * 3600
    """A session with no event for this long is forgotten."""
    stream_idle_seconds: Seconds = 120
    """A stream with no chunk for this long is closed as abandoned."""
    per_partition: Positive = 250_000
    """Past this many live sessions in one journal partition, new ones are refused."""


class Tool(Section, frozen=True):
    effect: Literal["read", "fetch", "write"] = "write"
    approval: Literal["required", "never"] | None = None


class Policy(Section, frozen=True):
    limits: Limits = field(default_factory=Limits)
    sessions: Sessions = field(default_factory=Sessions)
    tools: dict[str, Tool] = {}
    redaction: Redaction = field(default_factory=Redaction)
    output: AnswerRules = field(default_factory=AnswerRules)


def policy_version(policy: Policy) -> str:
    """A name for the policy's content, the same wherever and however it was written down."""
    return hashlib.sha256(msgspec.json.encode(policy, order="deterministic")).hexdigest()[:12]
