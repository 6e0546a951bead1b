"""What a responder is told on setting or lifting a switch."""

from msgspec import Struct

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
