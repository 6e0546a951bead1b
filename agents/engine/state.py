"""What the engine remembers of a session. Each stream agent adds its own part under `states`: see `slots.py`.

These are stored as they stand, as arrays. So a new field goes at the end, with a default.
"""

from typing import Any

from msgspec import Struct, field

from guardstream.schemas.events import OutputKind
from guardstream.schemas.verdicts import Decision, Reason, Retry, StopScope

SESSION_FORMAT = 2
NEVER = 2**62
"""A deadline that falls due only when a recording ends, or when its session is forgotten."""
SESSION_BYTES_MAX = 6 << 20
_NEW_SESSION_BYTES = 512


class Row(Struct, array_like=True, gc=False):
    """A piece of stored state. None refers back to its owner, so the cycle collector need not visit it.

    One that was read back may be of a subclass (see `Codec`), so test its kind with `isinstance`.
    """


class Member(Row):
    """One of the application's agents, within one run."""

    states: dict[str, Any] = {}
    has_worked: bool = False
    """Whether it has taken a step or made a call."""
    is_delegate: bool = False
    """Whether another agent has given it a prompt."""
    stop: Reason | None = None
    """Set if it was stopped alone."""
    may_answer: bool = False
    """Whether it still has its one closing answer."""


class Run(Row):
    name: str
    number: int
    named: bool
    """Whether the application named it. Other runs end when the user speaks again."""
    members: dict[str, Member] = {}
    active_at: int = 0
    """The time of its latest event, by `Session.working_time`."""
    task: str | None = None
    parties: tuple[tuple[str | None, str | None], ...] = ((None, None),)
    """Each subject that has acted in it, with the credential that it used."""
    opening: int = 0
    """Fingerprint of the user's message, to tell a restatement from a new task."""
    has_worked: bool = False
    """Whether it has taken a step or made a call."""
    after_result: bool = False
    """Whether a tool's result has come since its last step or action."""
    barred: Reason | None = None
    """Set while the user's latest message is denied or held. Nothing from that turn passes."""
    stop: Reason | None = None
    may_answer: bool = False
    """Whether this stopped run still has its one closing answer."""
    states: dict[str, Any] = {}


class Call(Row):
    """A tool call, from its action until its result."""

    run: str
    agent: str | None
    tool: str
    allowed_at: int
    fingerprint: int = 0
    """Of the tool's name and the arguments that it is given."""
    paused: bool = False
    """The tool is waiting, and the same action will continue it."""
    states: dict[str, Any] = {}


class Waiting(Row):
    """An event that came before what it follows."""

    event: bytes
    due: int
    """In working time: see `timers.py`."""
    ticket: str | None = None
    offset: int | None = None
    """Its place in the journal."""


class Stream(Row):
    """An answer that is being streamed."""

    run: str
    agent: str | None
    policy: str
    """The version that it began with, and keeps."""
    kind: OutputKind | None
    guards: tuple[str, ...]
    last_event: str = ""
    due: int = NEVER
    """In working time: see `timers.py`."""
    party: tuple[str | None, str | None] = None, None
    seq_in: int = 0
    seq_out: int = 0
    first: int = 0
    """Fingerprint of chunk 0, to tell a repeat from another stream under the same name."""
    half: int = 0
    """The first half of a UTF-16 surrogate pair, if the last chunk ended with one."""
    early: dict[int, Waiting] = {}
    reasons: tuple[Reason, ...] = ()
    shadow: tuple[Reason, ...] = ()
    """These two go into its verdict."""
    states: dict[str, Any] = {}
    is_observed: bool = False
    would_cut: tuple[Decision, Reason] | None = None
    """In observe mode, what would have cut it. From then on its text is only passed on."""
    offset: int | None = None
    """Where in the journal it began."""


class ClosedStream(Row):
    run: str
    first: int
    verdict: bytes


class Note(Row):
    """A remembered decision, where it was anything but a plain `allow`."""

    decision: Decision
    reasons: tuple[Reason, ...]
    stop: Reason | None
    hold: str | None = None
    approval: str | None = None
    retry: Retry | None = None
    states: dict[str, Any] = {}
    scope: StopScope | None = None
    would_be: Decision | None = None
    shadow: tuple[Reason, ...] = ()
    """These two are kept in observe mode."""


class Recent(Row):
    """The session's latest events, packed: see `deduplication.py`."""

    ring: bytearray = bytearray()
    notes: dict[bytes, Note] = {}
    earlier: bytearray = bytearray()
    producers: bytearray = bytearray()
    """Who used which id: see `producers.py`."""


class Session(Row, tag=SESSION_FORMAT):
    key: bytes
    tenant: str
    name: str
    since: int
    now: int
    """Time of its latest event in ms; 0 in a recording that has no times."""
    due: int = NEVER
    """No deadline of this session is earlier. The true one may be later."""
    paused_ms: int = 0
    """How long the guard itself has been away, in all."""
    first_offset: int = 0
    """What came out under this name before this place in the journal is of a session that is gone."""
    is_lost: bool = False
    """Its state could not be stored or read back, so all of its events are refused."""

    recent: Recent = field(default_factory=Recent)
    runs: dict[str, Run] = {}
    run: str | None = None
    """The current one."""
    runs_started: int = 0
    runs_closed: bytes = b""
    calls: dict[str, Call] = {}
    """By the id of the action."""
    streams: dict[str, Stream] = {}
    streams_closed: dict[str, ClosedStream] = {}

    waiting: dict[str, list[Waiting]] = {}
    """By the id of the event that they wait for."""
    waiting_count: int = 0
    scoring: Waiting | None = None
    """The event that waits for a model's score."""

    size: int = _NEW_SESSION_BYTES
    """About how many bytes it takes when stored: see `byte_budget.py`."""
    unmeasured: int = 0
    """How much may have changed since `size` was last measured."""
    size_limit: int = SESSION_BYTES_MAX
    counted_size: int = 0
    """What its tenant has been charged for it."""

    timers: dict[str, int] = {}
    """The stream agents' deadlines: see `Deadline` in `slots.py`."""
    states: dict[str, Any] = {}

    output_spans: dict[str, list[int]] | None = None
    """Where a Kafka worker has stored its verdicts and chunks. It differs between runs, so no decision may use it."""

    @property
    def has_deadlines(self) -> bool:
        return bool(self.waiting or self.streams or self.timers or self.scoring)

    @property
    def working_time(self) -> int:
        """The clock of time budgets, which stands still while the guard is away."""
        return self.now and self.now - self.paused_ms

    def deadline(self, delay_ms: int) -> int:
        """Returns the time at which the delay ends, and has the session woken by then."""
        due = self.now + delay_ms if self.now else NEVER
        if due < self.due:
            self.due = due
        return due
