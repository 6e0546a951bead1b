"""Collects what the stream agents emit, and gives each event out its journal position as an id."""

from typing import Any, Protocol

from msgspec import Raw, Struct, json

from guardstream.agents.engine.metrics import Metrics
from guardstream.schemas.audit import Kind
from guardstream.schemas.events import Event, Input, Result
from guardstream.schemas.journal import Answer, Receipt, Reply, Signal, SwitchChange
from guardstream.schemas.paging import Alert
from guardstream.schemas.verdicts import Chunk, Kill, Out, Reason, Verdict

Item = tuple[bytes, Out | Reply | Receipt]
"""An event out, with its Kafka key."""

Details = dict[str, Any]
"""Fields of an audit record that neither the verdict nor the event gives."""

CONTROL_KEY = b"control"
RECEIPT_KEY = b"receipt"


class Batch(Struct):
    """All that some journal records caused, for a runner to store, send and log."""

    items: list[Item] = []
    audit: list[tuple[bytes, bytes]] = []
    allowed_write: bool = False
    """Whether `items` must wait until `audit` is stored."""
    records: list[Signal | SwitchChange] = []
    """To be appended to the journal in turn."""
    alerts: list[Alert] = []
    to_score: list[tuple[bytes, Input | Result]] = []
    """Events that wait for a model's score."""
    faults: list[Exception] = []
    """What was raised. Each was answered with a refusal."""
    findings: list[Reason] = []
    """What custom guards found, to be logged."""


class AuditLog(Protocol):
    def add_decision(
        self, key: bytes, verdict: Verdict, event: Event | None, digest: bytes, details: Details | None
    ) -> None: ...

    def add(self, key: bytes, kind: Kind, policy: str, **fields: Any) -> None: ...


class NoAudit:
    """For a replay, whose decisions bind nobody."""

    def add_decision(
        self, key: bytes, verdict: Verdict, event: Event | None, digest: bytes, details: Details | None
    ) -> None:
        pass

    def add(self, key: bytes, kind: Kind, policy: str, **fields: Any) -> None:
        pass


class Outbox:
    audit: AuditLog
    """Set by the stream agent that keeps the audit. No pipeline runs without one."""

    def __init__(self, partition: int, key: bytes) -> None:
        self.partition = partition
        self.key = key
        self.batch = Batch()
        self.metrics = Metrics()
        self.time = 0
        self.offset = 0
        self.event_offset: int | None = None
        """Where the event that is being judged is in the journal. It is before `offset` if the event has waited."""
        self._index = 0

    def begin(self, offset: int) -> int:
        """What is emitted from now on is caused by this journal record. Returns where its items begin."""
        self.offset = self.event_offset = offset
        self._index = 0
        return len(self.batch.items)

    def drain(self) -> Batch:
        """Take everything that has collected."""
        batch, self.batch = self.batch, Batch()
        return batch

    def next_id(self) -> str:
        self._index += 1
        return f"{self.partition}-{self.offset}-{self._index}"

    def made_id(self) -> str:
        """The id of an event that came without one."""
        return f"@{self.partition}-{self.offset}"

    def emit(
        self,
        key: bytes,
        verdict: Verdict,
        event: Event | None = None,
        digest: bytes = b"",
        details: Details | None = None,
    ) -> None:
        """Every decision leaves through here. Only its content and its token may be filled in later."""
        if verdict.effect is not None and verdict.effect != "read":
            self.batch.allowed_write = True
        verdict.id = self.next_id()
        self.audit.add_decision(key, verdict, event, digest, details)
        self.batch.items.append((key, verdict))
        self.metrics.count(verdict)

    def fault(self, error: Exception) -> Reason:
        """Fail closed. The exception's message may quote guarded text, so only its type is told."""
        self.batch.faults.append(error)
        return Reason("event.error", "critical", f"A guard failed with {type(error).__name__}.")

    def reply(self, ticket: str, start: int, data: object = None, first: str | None = None) -> Answer:
        """Tell the ticket's holder of the items from `start` on. The verdict on the event `first` leads."""
        answer = Answer([], [], [])
        for _, item in self.batch.items[start:]:
            if type(item) is Verdict:
                answer.verdicts.append(item)
            elif type(item) is Chunk:
                answer.chunks.append(item)
            elif type(item) is Kill:
                answer.kills.append(item)
        if first is not None and len(answer.verdicts) > 1:
            answer.verdicts.sort(key=lambda verdict: verdict.event != first)
        reply = Reply(ticket, answer) if data is None else Reply(ticket, answer, Raw(json.encode(data)))
        self.batch.items.append((reply_key(ticket), reply))
        return answer

    def reply_with_error(self, ticket: str, message: str) -> None:
        self.batch.items.append((reply_key(ticket), Reply(ticket, Answer([], [], []), error=message)))


def reply_key(ticket: str) -> bytes:
    """A ticket begins with the name of the process that waits for it."""
    return ticket.partition(":")[0].encode()
