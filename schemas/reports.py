"""What responders and operators are told about switches and policies."""

from msgspec import Struct

from guardstream.schemas.policy import Policy
from guardstream.schemas.verdicts import Kill


class KillReport(Struct):
    """The switch is stored and in force whatever it matched."""

    switch: Kill
    matched: bool
    """Whether anything of that name is live or, for a tool, in the policy."""
    runs_stopped: int
    examples: list[str]
    similar: list[str]
    """Live names that are close to the target, where it matched nothing."""
    partitions: int
    applied: list[int]
    """The partitions that confirmed in time. The others apply it when a worker reaches it."""


class ResumeReport(Struct):
    lifted: list[Kill]
    in_force: list[Kill]


class PolicyReport(Struct):
    offered: str
    in_force: str
    published: bool


class GuardInfo(Struct):
    name: str
    use: str
    scope: str
    checks: list[str]
    """Empty for an optional guard that could not be loaded."""


class PolicyInForce(Struct):
    version: str
    policy: Policy
    guards: list[GuardInfo]
    candidate: str | None = None
    """The version that runs in shadow."""


class ClientView(Struct):
    """What a client needs in order to obey switches and URL rules by itself."""

    switches: list[Kill]
    is_current: bool
    version: str
    policy: Policy
    """Only the tools' effects, secrets and kinds of argument, and the URL rules."""
    tenant: str | None = None
    credential: str | None = None
    """The gateway puts these two on the caller's events."""
