"""What the journal holds beside public events, and what the engine says back to gateways."""

from typing import Any, Literal

from msgspec import Raw, Struct

from guardstream.schemas.appeals import Appeal, Label
from guardstream.schemas.events import BaseEvent, Event, session_key
from guardstream.schemas.pages import PAGE_ITEMS_MAX, START, Position
from guardstream.schemas.verdicts import Chunk, Kill, Verdict

NO_DATA = Raw(b"null")

Measure = Literal[
    "denials", "injections", "permission_failures", "cost", "new_destinations", "unusual_sequences"
]


class Control(Struct, tag_field="type", omit_defaults=True, gc=False):
    """A record that only workers and gateways write. The forwarder never lets one through."""


class Tick(Control, tag="tick"):
    """Moves the clock, so that deadlines fire with no event."""

    resumed: bool = False
    """Set when a worker takes over or catches up. The delay before it is not counted against any deadline."""
    since: int | None = None
    """When that delay began. If unset, it began with the previous record."""


class Unreadable(Control, tag="unreadable"):
    """Stands in for an event that could not be read, so that it gets its refusal in order."""

    tenant: str
    session: str
    id: str | None
    origin: str
    rule: str
    message: str
    credential: str | None = None


class SwitchChange(Control, tag="switch"):
    """A record of the switches topic: a switch set or, with no `kill`, lifted."""

    key: str
    kill: Kill | None = None
    by: str = ""
    """Who lifted it."""


class PolicyChange(Control, tag="policy"):
    """A published policy. It stays undecoded here, so that a bad one cannot make the record unreadable."""

    version: str
    document: dict[str, Any]
    author: str = ""
    reason: str = ""
    time: int = 0
    shadow: Literal["start", "stop"] | None = None
    """Set for a candidate, which is run beside the policy in force and not enforced."""


class SessionQuery(Control, tag="session_query"):
    """Asks when a session began, which bounds the search for its earlier events out.

    The engine brings an idle session back into memory to answer. The subclasses are for a worker, which needs it there.
    """

    tenant: str
    session: str


class Watch(SessionQuery, tag="watch"):
    """Asks a worker where a session's verdicts and chunks are stored, and to send the later ones on a channel.

    With no channel it only asks the first. With no session it only renews the channel.
    """

    channel: str = ""
    number: int = 0
    """It rises, so that the order in which they arrive does not matter."""
    dropped: list[bytes] = []
    """The keys of sessions that are no longer read."""
    added: list[bytes] = []
    """The keys of more sessions to send, where the channel takes the place of one that broke."""


class EarlierSpans(SessionQuery, tag="earlier_spans"):
    """A worker's note of where a long session's earlier verdicts or chunks are stored."""

    kind: str
    spans: list[int]


class ApprovalsQuery(Control, tag="approvals_query"):
    """Asks a partition for a page of its open requests, of one tenant or of `*`; with `hold`, for that one."""

    tenant: str
    hold: str | None = None
    position: Position = START
    limit: int = PAGE_ITEMS_MAX


class ToolsQuery(Control, tag="tools_query"):
    """Asks which of these tools, or else of those that the policy names, a subject may be shown."""

    tenant: str
    tools: list[str] | None = None
    roles: tuple[str, ...] = ()
    task: str | None = None
    skip: int = 0
    """How many of the tools earlier replies have already listed."""


class PolicyQuery(Control, tag="policy_query"):
    """Asks which policy is in force, and for the guards that were loaded for it."""


class Review(Control, tag="review"):
    """A person's decision on a held event. With `args` or `tool`, it approves an edited plan."""

    tenant: str
    session: str
    hold: str
    approve: bool
    approver: str
    roles: tuple[str, ...] = ()
    args: dict[str, Any] | None = None
    tool: str | None = None
    note: str = ""
    maker: str | None = None
    """Who minted the approver's token, if anyone did."""
    maker_roles: tuple[str, ...] = ()


class TokenMinted(Control, tag="token"):
    """For the audit: a gateway is about to give out a token. The token itself is not in it."""

    tenant: str
    name: str
    role: str
    by: str
    expires: int
    """In ms since 1970."""
    roles: tuple[str, ...] = ()
    session: str | None = None


class Reveal(Control, tag="reveal"):
    """For the audit: a gateway is about to show a session's content unmasked."""

    tenant: str
    session: str
    by: str
    reason: str
    id: str | None = None
    """The one record whose content is shown, if not all."""


class Score(Control, tag="score"):
    """A model's advice on an event that waits for it. No score means that the model failed."""

    tenant: str
    session: str
    event: str
    score: float | None = None


class Signal(Control, tag="signal"):
    """Something for the breakers to count, sent from a session's partition to its tenant's."""

    partition: int
    number: int
    tenant: str
    agent: str | None
    subject: str | None
    measure: Measure
    amount: float = 1
    item: int = 0
    """A fingerprint of the destination or the sequence of tools."""
    is_observed: bool = False
    """It is counted apart from the others, and sets no switch."""


class Erase(Control, tag="erase"):
    """Forgets a session or, with none named, all of a tenant's."""

    tenant: str
    session: str | None
    by: str

    def covers(self, tenant: str, session: str) -> bool:
        return tenant == self.tenant and self.session in (None, session)


class AppealFiled(Control, tag="appeal"):
    appeal: Appeal


class AppealLabelled(Control, tag="appeal_label"):
    tenant: str
    session: str
    appeal: str
    label: Label
    reviewer: str
    note: str = ""


class AppealsQuery(Control, tag="appeals_query"):
    """Asks a partition for a page of its appeals; with `appeal`, for that one."""

    tenant: str
    appeal: str | None = None
    position: Position = START
    limit: int = PAGE_ITEMS_MAX


class Delivery(Control, tag="delivery"):
    """What came of sending alerts to a webhook. After `failed` they go on waiting."""

    webhook: str
    outcome: Literal["delivered", "failed", "dropped"]
    alerts: list[str] = []
    failure: str = ""


class PageTest(Control, tag="page_test"):
    """Raises an alert for every webhook. The reply is its id."""

    by: str


class PagingQuery(Control, tag="paging_query"):
    """Asks a partition how its deliveries go."""


class StatsQuery(Control, tag="stats_query"):
    """Journals of format 1 hold these. They have no effect, and get no answer."""

    tenant: str
    since: int = 0


Query = (
    SessionQuery | Watch | ApprovalsQuery | ToolsQuery | PolicyQuery | AppealsQuery | PagingQuery | StatsQuery
)
Order = SwitchChange | PolicyChange | Review | Erase | AppealFiled | AppealLabelled
Report = Score | Signal | Delivery | EarlierSpans
Record = Event | Tick | Unreadable | Report | PageTest | TokenMinted | Reveal | Order | Query


def key_of(record: Record) -> bytes | None:
    """The session whose content the record may hold."""
    about = record.appeal if type(record) is AppealFiled else record
    if isinstance(about, (BaseEvent, Unreadable, Score, Review, Appeal, AppealLabelled)):
        return session_key(about.tenant, about.session)
    return None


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
    """Tells the sender of a record, who holds its ticket, that the record has been processed."""

    ticket: str
    answer: Answer
    data: Raw = NO_DATA
    """The JSON that a query or a review is answered with."""
    error: str | None = None
    """Set where the record could not be dealt with, or its answer cannot be sent."""


class Receipt(Struct, tag="receipt", tag_field="type"):
    """One partition has applied a switch change, and this is what the switch matched there."""

    offset: int
    partition: int
    known: bool
    """Whether anything of that name is live or, for a tool, in the policy."""
    runs: int
    examples: list[str]
    similar: list[str]
    names: list[str] = []
    """For a pattern, some of the names that it matched."""
