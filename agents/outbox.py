"""Collects what the agents emit, and gives each event out its journal position as an id."""

from guardstream.agents.state import Session
from guardstream.schemas.journal import Answer, Receipt, Reply
from guardstream.schemas.verdicts import Chunk, Decision, Kill, Out, Reason, Verdict

Item = tuple[bytes, Out | Reply | Receipt]

RECEIPT_KEY = b"receipt"


class Outbox:
    def __init__(self, partition: int) -> None:
        self.partition = partition
        self.items: list[Item] = []
        self.faults: list[Exception] = []
        """What guards raised. Each was answered with a refusal; the runner logs them."""
        self.offset = 0
        self.index = 0

    def next_id(self) -> str:
        self.index += 1
        return f"{self.partition}-{self.offset}-{self.index}"

    def made_id(self) -> str:
        """The id of an event that came without one."""
        return f"@{self.partition}-{self.offset}"

    def verdict(
        self,
        session: Session,
        event_id: str,
        run: str | None,
        agent: str | None,
        decision: Decision,
        reasons: tuple[Reason, ...],
        policy: str,
    ) -> Verdict:
        verdict = Verdict(
            self.next_id(), event_id, session.tenant, session.name, run, agent, decision, reasons, policy
        )
        self.items.append((session.key, verdict))
        return verdict

    def fault(self, error: Exception) -> Reason:
        """Fail closed. The exception's message may quote guarded text, so only its type is told."""
        self.faults.append(error)
        return Reason("event.error", "critical", f"A guard failed with {type(error).__name__}.")

    def reply(self, ticket: str, start: int, since: int | None = None) -> Answer:
        """Tell the ticket's holder of everything emitted from `items[start]` on."""
        answer = Answer([], [], [])
        for _, item in self.items[start:]:
            if type(item) is Verdict:
                answer.verdicts.append(item)
            elif type(item) is Chunk:
                answer.chunks.append(item)
            elif type(item) is Kill:
                answer.kills.append(item)
        self.items.append((ticket.partition(":")[0].encode(), Reply(ticket, answer, since)))
        return answer

    def take(self) -> list[Item]:
        items, self.items = self.items, []
        return items
