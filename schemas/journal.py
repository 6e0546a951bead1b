"""What the journal holds beside public events, and what the engine says back to gateways."""

from typing import Any

from msgspec import Struct

from guardstream.schemas.events import Event
from guardstream.schemas.verdicts import Chunk, Kill, Verdict


class Control(Struct, tag_field="type", omit_defaults=True, gc=False):
    """A record that only workers and gateways write. The forwarder never lets one through."""


class Tick(Control, tag="tick"):
    """Moves the clock, so that deadlines fire with no event."""

    resumed: bool = False
    """Written on taking up work: the silence before it was ours, and counts against no one."""


class Unreadable(Control, tag="unreadable"):
    """Stands in for an event that could not be read, so that it gets its refusal in order."""

    tenant: str
    session: str
    id: str | None
    origin: str
    rule: str
    message: str


class SwitchChange(Control, tag="switch"):
    """A record of the switches topic: a switch set or, with no `kill`, lifted."""

    key: str
    kill: Kill | None = None


class PolicyChange(Control, tag="policy"):
    """A published policy. It stays undecoded here, so that a bad one cannot make the record unreadable."""

    version: str
    document: dict[str, Any]


class SessionQuery(Control, tag="session_query"):
    """Asks when a session began, which bounds the search for its earlier events out."""

    tenant: str
    session: str


Record = Event | Tick | Unreadable | SwitchChange | PolicyChange | SessionQuery

Stamp = tuple[int, int, int]
"""Where a record was copied from: a number for the source partition, its offset and its append time."""

Entry = tuple[int, int, Record, Stamp | None, str | None]
"""A journal record: offset, append time in ms, the record, its stamp, and the ticket of whoever waits."""


class Answer(Struct, omit_defaults=True):
    """Everything that some events caused."""

    verdicts: list[Verdict]
    chunks: list[Chunk]
    kills: list[Kill]


class Reply(Struct, tag="reply", tag_field="type", omit_defaults=True):
    """To whoever holds the ticket: the record has been dealt with."""

    ticket: str
    answer: Answer
    since: int | None = None


class Receipt(Struct, tag="receipt", tag_field="type"):
    """One partition has applied a switch change, and this is what the switch matched there."""

    offset: int
    partition: int
    known: bool
    """Whether anything of that name is live or, for a tool, in the policy."""
    runs: int
    examples: list[str]
    similar: list[str]
