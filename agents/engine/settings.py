"""The keys of the policy that the engine itself reads."""

from typing import Annotated, Any, Literal

from msgspec import Meta, convert, field

from guardstream.schemas.credentials import names_in
from guardstream.schemas.settings import Positive, Seconds, Section, Word, Words

Preset = Literal["support", "research", "coding"]
Mode = Literal["enforce", "observe"]


class Sessions(Section, frozen=True):
    idle_seconds: Seconds = 24 * 3600
    """A session with no event for this long is forgotten."""
    stream_idle_seconds: Seconds = 120
    """A stream with no chunk for this long is closed as abandoned."""
    per_partition: Positive = 1_000_000
    """Past this many sessions in one journal partition, idle or not, a tenant that holds its share gets no more."""
    megabytes_per_partition: Positive = 2048
    """Near this size of stored state in one partition, a tenant that holds its share gets no more sessions."""


class Exemption(Section, frozen=True):
    rule: Word
    """The rule's exact id."""
    content: Annotated[str, Meta(pattern=r"^[0-9a-f]{64}$")]
    """The SHA-256 digest of the event's content, as an appeal writes it."""
    tenant: Word = "default"
    """The tenant to whose events it applies."""
    note: str = ""
    """Why it was made, for whoever reads the policy."""


class Enforced(Section, frozen=True):
    tenants: Words = ()
    """Tenants, by their exact names."""
    credentials: Words = ()
    """Gateway tokens, by their exact names. A name also covers the tokens that were minted with it."""


class EngineSettings(Section, frozen=True):
    preset: Preset = "support"
    """Sets the defaults of other keys for a kind of agent. `guardstream policy show NAME` prints one."""
    sessions: Sessions = field(default_factory=Sessions)
    """How long sessions and streams last, and how many there is room for."""
    shadow: Words = ()
    """Rules, by name or pattern, that are recorded and not enforced."""
    exceptions: tuple[Exemption, ...] = ()
    """Each lets exactly one content past one rule, for one tenant. An upheld appeal can add one."""
    mode: Mode = "enforce"
    """With `observe`, no guard changes or refuses anything, and what would have happened is recorded."""
    enforce: Enforced | None = None
    """With `mode: observe`, the tenants and credentials for which the policy is enforced all the same."""


def observes(policy: EngineSettings, tenant: str, credential: str | None) -> bool:
    """Whether the events of this sender are only watched. The lists can only make the mode stricter."""
    if policy.mode != "observe":
        return False
    enforced = policy.enforce
    return enforced is None or not (
        tenant in enforced.tenants or any(name in enforced.credentials for name in names_in(credential))
    )


def mode_of(document: Any) -> EngineSettings:
    """Only `mode` and `enforce`, from a published policy that may not load. If they do not, it enforces."""
    try:
        return convert({key: document[key] for key in ("mode", "enforce") if key in document}, EngineSettings)
    except (TypeError, ValueError):
        return EngineSettings()
