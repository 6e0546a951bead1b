"""The parts of the policy that watch over all sessions: breakers, alerts and exceptions."""

from typing import Annotated, Literal

from msgspec import Meta

from guardstream.schemas.sections import Amount, Seconds, Section, Word

Measure = Literal["denials", "injections", "permission_failures", "cost", "new_destinations", "unusual_sequences"]
AlertKind = Literal["kill", "hold", "bypass"]


class Breaker(Section, frozen=True):
    """Sets a switch on an agent, subject or tenant when a count within a window passes its limit."""

    count: Measure
    limit: Amount
    per: Literal["agent", "subject", "tenant"] = "agent"
    window: Seconds | Literal["day", "month"] = 300
    """Seconds that slide, or a day or month of the calendar in UTC."""
    mode: Literal["stop", "read_only"] = "stop"
    lift_after_seconds: Seconds | None = None
    """Unset, a switch lasts to the end of the day or month; for a sliding window, until it is lifted."""
    learn: Annotated[int, Meta(ge=0, le=10**9)] = 100
    """How many destinations or sequences are seen before a new one counts."""


class Webhook(Section, frozen=True):
    url_env: Annotated[str, Meta(pattern=r"^[A-Z_][A-Z0-9_]{0,99}$")] | None = None
    """The environment variable that holds the address, where that is a secret."""
    url: Annotated[str, Meta(pattern=r"^https?://\S+$", max_length=2000)] | None = None
    on: tuple[AlertKind, ...] = ("kill", "hold", "bypass")

    def __post_init__(self) -> None:
        if (self.url is None) == (self.url_env is None):
            raise ValueError("A webhook needs either `url` or `url_env`")


class Exemption(Section, frozen=True):
    """Lets exactly one content past one rule, for one tenant. An upheld appeal can add one."""

    rule: Word
    content: Annotated[str, Meta(pattern=r"^[0-9a-f]{64}$")]
    tenant: Word = "default"
    note: str = ""
