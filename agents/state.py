"""What is remembered of a session. It is stored as it stands, so a field is only ever added at the end."""

import msgspec
from msgspec import Struct, field

from guardstream.agents.content import Answer, Memory
from guardstream.schemas.verdicts import Decision, Reason

NEVER = 2**62


class Row(Struct, array_like=True, gc=False):
    """No state refers back to its owner, so the cycle collector need not visit it."""


class Trail(Row):
    """What loop detection remembers of one agent. Each number but the counts is a fingerprint."""

    outcome: int = 0
    outcome_repeats: int = 0
    said: int = 0
    said_repeats: int = 0
    calls_since_step: int = 0
    calls_before_step: int = 0
    silent: bool = False
    round: int = 0
    last_round: int = 0
    round_repeats: int = 0


class Agent(Row):
    steps: int = 0
    actions: int = 0
    trail: Trail = field(default_factory=Trail)


class Run(Row):
    name: str
    number: int
    named: bool
    """Whether the application named it. Other runs end when the user speaks again."""
    agents: dict[str, Agent] = {}
    steps: int = 0
    actions: int = 0
    tools: list[str] = []
    opening: int = 0
    """Fingerprint of the user's message, to tell a restatement from a new task."""
    after_result: bool = False
    stop: Reason | None = None
    may_answer: bool = False
    """Whether this stopped run still has its one closing answer."""


class Call(Row):
    """An allowed action whose result has not come."""

    run: str
    agent: str | None
    tool: str
    fingerprint: int


class Stream(Row):
    run: str
    agent: str | None
    policy: str
    answer: Answer
    last_event: str
    due: int
    seq_in: int = 0
    seq_out: int = 0
    first: int = 0
    """Fingerprint of chunk 0, to tell a repeat from another stream under the same name."""
    half: int = 0
    early: dict[int, "Waiting"] = {}


class ClosedStream(Row):
    run: str
    first: int
    verdict: bytes


class Waiting(Row):
    """An event that came before what it follows."""

    event: bytes
    due: int
    ticket: str | None = None


class Note(Row):
    """A remembered decision, where it was anything but a plain `allow`."""

    decision: Decision
    reasons: tuple[Reason, ...]
    stop: Reason | None


class Recent(Row):
    """The session's latest events, packed: see `recent.py`."""

    ring: bytearray = bytearray()
    notes: dict[bytes, Note] = {}
    earlier: bytearray = bytearray()


class Session(Row):
    key: bytes
    tenant: str
    name: str
    since: int
    now: int
    """Time of its latest event in ms; 0 in a recording that has no times."""
    due: int = NEVER
    """No deadline of this session is earlier. The true one may be later."""
    recent: Recent = field(default_factory=Recent)
    runs: dict[str, Run] = {}
    run: str | None = None
    runs_started: int = 0
    runs_closed: bytes = b""
    calls: dict[str, Call] = {}
    streams: dict[str, Stream] = {}
    streams_closed: dict[str, ClosedStream] = {}
    waiting: dict[str, list[Waiting]] = {}
    waiting_count: int = 0
    waiting_bytes: int = 0
    memory: Memory = field(default_factory=Memory)

    def deadline(self, delay_ms: int) -> int:
        """Set a deadline. Without a clock it falls due only when the input ends."""
        due = self.now + delay_ms if self.now else NEVER
        if due < self.due:
            self.due = due
        return due


dump_session = msgspec.msgpack.Encoder().encode
load_session = msgspec.msgpack.Decoder(Session).decode
