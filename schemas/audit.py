"""Records of the audit chain. They hold ids, digests and rules, and no content."""

from typing import Literal

from msgspec import Struct

AUDIT_FORMAT = 1

Kind = Literal["decision", "shadow", "review", "kill", "switch", "policy", "erase", "appeal"]


class AuditRecord(Struct, omit_defaults=True, gc=False):
    """Each partition has its own chain. `mac` covers the JSON before it, with `prev`, the `mac` before."""

    v: int
    partition: int
    seq: int
    prev: str
    time: int
    kind: Kind
    policy: str
    tenant: str | None = None
    session: str | None = None
    id: str | None = None
    """Of the verdict, kill, request or appeal."""
    event: str | None = None
    run: str | None = None
    agent: str | None = None
    decision: str | None = None
    rules: list[str] | None = None
    event_type: str | None = None
    digest: str | None = None
    """Of the event, keyed, so that short content cannot be guessed from it."""
    subject: str | None = None
    tool: str | None = None
    follows: str | None = None
    """The action that a result belongs to."""
    hold: str | None = None
    shadow: list[str] | None = None
    by: str | None = None
    target: str | None = None
    mac: str = ""


class Link(Struct):
    partition: int
    seq: int
    mac: str


class AuditHead(Struct):
    """Where every chain stood. Kept elsewhere, it shows whether a tail has since been cut off."""

    time: int
    links: list[Link]
    signature: str = ""


class AuditReport(Struct):
    records: int
    repeats: int
    """Records that were sent again after a crash, and are identical."""
    first: list[Link]
    """A chain that starts after 1 has lost its oldest records, to retention or otherwise."""
    head: AuditHead
    faults: list[str]
