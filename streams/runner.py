"""The interface to the engine, wherever it runs: `Embedded` in this process, or `Remote` through Kafka.

A runner appends records to the journal, waits for the engine's replies, and reads back what is stored.
`runner.kill_switches`, `runner.policies`, `runner.approvals` and the functions in `history/` build on that.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager
from typing import Self, TypeVar

import msgspec

from guardstream.agents.action_gate.agent import ActionGate
from guardstream.agents.approvals.agent import ApprovalKeeper
from guardstream.agents.engine.compiled_policy import CompiledPolicy
from guardstream.agents.engine.settings import observes
from guardstream.agents.kill_switch.switches import Switches
from guardstream.agents.policy import Policy
from guardstream.schemas.approvals import ReviewForm, ReviewReport
from guardstream.schemas.errors import Unavailable
from guardstream.schemas.events import Event, session_key
from guardstream.schemas.journal import (
    Answer,
    AppealsQuery,
    ApprovalsQuery,
    Entry,
    Erase,
    PolicyChange,
    Receipt,
    Record,
    Reply,
    SwitchChange,
    Unreadable,
)
from guardstream.schemas.reports import KillReport, PolicyReport, ResumeReport
from guardstream.schemas.verdicts import Kill, Verdict
from guardstream.streams.control.approvals import ApprovalRequests
from guardstream.streams.control.enforcer import Enforcer
from guardstream.streams.control.kill_switches import KillSwitches
from guardstream.streams.fairness.throttle import Throttle
from guardstream.streams.feed.cursor import Cursor, Stored
from guardstream.streams.feed.subscriptions import Feed, FeedReader
from guardstream.streams.history.read_model import AuditReader, ReadModel
from guardstream.streams.journal.events import Submitted, read_submitted
from guardstream.streams.journal.replies import PendingReplies
from guardstream.streams.policy.compiling import compile_policy
from guardstream.streams.policy.publishing import Policies
from guardstream.streams.policy.views import ClientView, PolicySettings, policy_for_clients

# This is longer than the engine lets an event wait for the earlier events that it follows.
ANSWER_SECONDS = 15.0

T = TypeVar("T")


class Runner(ABC):
    """Use as an async context manager. A method raises `Unavailable` if no answer comes in time."""

    key: bytes
    switches: Switches
    partitions: int
    keeps_erased = False
    """Whether the log still holds the content of erased sessions, which must then be withheld."""

    def __init__(self) -> None:
        self.feed = Feed()
        self.failed = asyncio.Event()
        """Set if its link to the workers has failed for good. `not_ready` says why."""
        self.kill_switches = KillSwitches(self)
        self.policies = Policies(self)
        self.approvals = ApprovalRequests(self)
        self.read_model = ReadModel(self._open_audit)
        self._replies = PendingReplies()
        self._query_throttle = Throttle(at_once=2)

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def submit(self, events: Iterable[Submitted], tenant: str | None = None) -> Answer:
        """Judge events in order. `tenant`, if given, replaces the one that they name."""
        return await self.judge(
            [read_submitted(event, f"event {n}", tenant) for n, event in enumerate(events, 1)]
        )

    async def judge(self, records: list[Event | Unreadable], seconds: float | None = None) -> Answer:
        model = self.compiled_policy.settings.input.model
        replies = await self._request(
            records, seconds or ANSWER_SECONDS + (model.timeout_seconds if model else 0)
        )
        if len(replies) == 1:
            return replies[0].answer
        answers = [reply.answer for reply in replies]
        verdicts = {verdict.id: verdict for answer in answers for verdict in answer.verdicts}
        chunks = [chunk for answer in answers for chunk in answer.chunks]
        return Answer(list(verdicts.values()), chunks, [kill for answer in answers for kill in answer.kills])

    async def ask(
        self, record: Record, gives: type[T], partition: int = 0, seconds: float = ANSWER_SECONDS
    ) -> T:
        """Send a record to one partition, and decode its reply as `gives`. Costly queries are throttled."""
        if isinstance(record, ApprovalsQuery | AppealsQuery):
            try:
                async with asyncio.timeout(seconds), self._query_throttle.turn((record.tenant, partition)):
                    (reply,) = await self._request([record], seconds, partition)
            except TimeoutError:
                raise Unavailable(
                    f"No answer came within {seconds:g} s. Is a worker running? Are too many lists asked for at once?"
                ) from None
        else:
            (reply,) = await self._request([record], seconds, partition)
        try:
            return msgspec.json.decode(reply.data, type=gives)
        except msgspec.ValidationError:
            raise Unavailable("A worker's answer cannot be read. Does it run an older release?") from None

    async def ask_all(self, record: Record, gives: type[T], seconds: float = ANSWER_SECONDS) -> list[T]:
        asked = (self.ask(record, gives, partition, seconds) for partition in range(self.partitions))
        answers = await asyncio.gather(*asked, return_exceptions=True)
        if failure := next((answer for answer in answers if isinstance(answer, BaseException)), None):
            raise failure
        return answers  # type: ignore[return-value]

    def partition_of(self, key: bytes) -> int:
        return 0

    def partition_of_id(self, position: str) -> int:
        """The id of an approval request or an appeal is a journal position, which begins with its partition."""
        number = position.partition("-")[0]
        return (
            int(number) % self.partitions if number.isascii() and number.isdigit() and len(number) < 9 else 0
        )

    async def _request(
        self, records: Sequence[Record], seconds: float, partition: int | None = None
    ) -> list[Reply]:
        """Append records to the journal, and wait for the reply to each."""
        futures = self._replies.issue(len(records))
        try:
            self._append(list(zip(records, futures, strict=True)), partition)
            async with asyncio.timeout(seconds):
                return [await future for future in futures.values()]
        except TimeoutError:
            raise Unavailable(f"No verdict came within {seconds:g} s. Is a worker running?") from None
        finally:
            self._replies.release(futures)

    def observes(self, tenant: str, credential: str | None) -> bool:
        """Whether the policy only watches this sender. `credential` is a token's full name."""
        return observes(self.compiled_policy.settings, tenant, credential)

    def enforcer(self) -> Enforcer:
        policy = self.compiled_policy
        return Enforcer(self.switches, policy.agent(ActionGate).tools, policy.version, self.is_current)

    def client_view(self, tenant: str) -> ClientView:
        policy = policy_for_clients(self.compiled_policy.settings)
        return ClientView(
            self.kill_switches.known(tenant), self.is_current, self.compiled_policy.version, policy, tenant
        )

    # Shortcuts for an application that embeds the engine, and has it as `client.runner`.

    async def kill(self, kill: Kill) -> KillReport:
        return await self.kill_switches.set(kill)

    async def resume(self, like: Kill | str) -> ResumeReport:
        return await self.kill_switches.lift(like)

    async def publish_policy(
        self, policy: Policy, again: bool = False, author: str = "", reason: str = ""
    ) -> PolicyReport:
        return await self.policies.publish(policy, again, author, reason)

    async def review(
        self, hold: str, form: ReviewForm, approver: str, roles: Sequence[str] = ()
    ) -> ReviewReport:
        return await self.approvals.review(hold, form, approver, roles)

    @property
    def rules(self) -> PolicySettings:
        policy = self.compiled_policy
        return PolicySettings(policy.settings, policy.agent(ApprovalKeeper).granter)

    # What each kind of runner supplies.

    @property
    @abstractmethod
    def compiled_policy(self) -> CompiledPolicy:
        """The policy in force, as far as this process knows."""

    @property
    def is_current(self) -> bool:
        """Whether `switches` is known to be up to date."""
        return True

    @abstractmethod
    async def start(self) -> None: ...

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def not_ready(self) -> str | None:
        """Why events would not be answered now, or None if they would."""

    @abstractmethod
    async def policy_history(self) -> list[PolicyChange]:
        """Every policy that was published or put in shadow, oldest first."""

    @abstractmethod
    def history(self, tenant: str, session: str, cursor: Cursor) -> AsyncGenerator[Stored]:
        """A session's stored verdicts and chunks after the cursor. Some earlier ones may come too."""

    @abstractmethod
    async def find_verdicts(self, key: bytes, times: Mapping[str, int]) -> list[Verdict]:
        """Those of one session's verdicts that are retained. `times` has when each was made, by its id."""

    @abstractmethod
    def read_journal(
        self, partition: int, key: bytes | None = None, spans: Sequence[range] | None = None
    ) -> AsyncGenerator[list[Entry]]:
        """The retained records of a partition, in pages.

        With `key`, only those of one session. With `spans`, only those at these offsets, which rise.
        """

    @abstractmethod
    def read_audit(self) -> AsyncGenerator[list[tuple[int, bytes]]]:
        """All audit records with their partitions, each partition in order."""

    @abstractmethod
    def _open_audit(self) -> AbstractAsyncContextManager[AuditReader]: ...

    @abstractmethod
    def _append(self, records: list[tuple[Record, str]], partition: int | None) -> None:
        """Append records with their tickets. Without a partition, each goes to its session's partition."""

    @abstractmethod
    async def store_switches(self, changes: list[SwitchChange]) -> list[Receipt]:
        """Store the changes, and collect the partitions' receipts for the last of them."""

    @abstractmethod
    async def store_policy(self, change: PolicyChange) -> None: ...

    async def check_policy(self, policy: Policy) -> None:
        """Raise `PolicyError` for a policy that cannot be enforced."""
        compile_policy(policy)

    async def catch_up(self) -> None:  # noqa: B027
        """Catch up with switches and policies that others have written."""

    async def partitions_answering(self) -> int:
        return self.partitions if await self.not_ready() is None else 0

    async def start_feed(self) -> None:  # noqa: B027
        """Return once the readers of tenants get every verdict that is emitted from now on."""

    @asynccontextmanager
    async def watch(
        self, tenant: str, session: str, cursor: Cursor
    ) -> AsyncIterator[tuple[AsyncGenerator[Stored], FeedReader]]:
        """A session's `history`, and a reader of all that follows it. The two may overlap."""
        with self.feed.subscribe(session_key(tenant, session)) as live:
            async with aclosing(self.history(tenant, session, cursor)) as history:
                yield history, live

    async def delete_history(self, order: Erase) -> None:  # noqa: B027
        """Delete the stored records of erased sessions. On Kafka they stay until they expire."""
