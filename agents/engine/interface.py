"""The one interface of stream agents. `pipeline.py` lists those that run.

An agent is a deterministic function of its events, settings and state: after a crash it is given the same
records again, and must say the same. So it has no clock, randomness or I/O, and keeps nothing on `self`
but what it compiled from its settings. Whatever it raises refuses the event.
"""

from collections.abc import Callable, Iterable
from enum import Enum
from typing import Any, ClassVar, NamedTuple, TypeVar

from guardstream.agents.engine.compiled_policy import CompiledPolicy
from guardstream.agents.engine.context import Context, Refusal
from guardstream.agents.engine.idle_store import Label
from guardstream.agents.engine.outbox import Details
from guardstream.agents.engine.partition import Partition, Store
from guardstream.agents.engine.slots import Deadline, Slot
from guardstream.agents.engine.state import Run, Session, Stream
from guardstream.schemas.events import Event, Input, Result
from guardstream.schemas.reports import PolicyState
from guardstream.schemas.rules import Rule
from guardstream.schemas.settings import Section
from guardstream.schemas.tools import Tool
from guardstream.schemas.verdicts import Kill, Reason

Method = TypeVar("Method", bound=Callable[..., Any])


class Phase(Enum):
    """When an event's handler runs. Within a phase, agents run in the pipeline's order."""

    CHECK = "check"
    """On each new event of a live run, even if an earlier agent has refused it."""
    ADMIT = "admit"
    """Next, as long as the event still passes or is only observed: for budgets, and for asking a person."""
    RECORD = "record"
    """Next, if it has passed or is only observed: for what is true only once it goes on."""
    REFUSED = "refused"
    """In place of those three, on a result that was refused unread. Its tool has run all the same."""
    REPEAT = "repeat"
    """In place of those three, on an event that keeps its first decision. It must change no state."""
    FINISH = "finish"
    """On any of these that passes, to tell the caller what it needs to go on."""
    REPORT = "report"
    """After a new verdict has been emitted."""
    CHUNK = "chunk"
    """For `Output`: takes a `ChunkContext` and a text, and returns the text for the next agent."""


class Subscription(NamedTuple):
    what: type | Deadline
    phase: Phase
    when: Callable[[Any], object] | None


class ScoreRequest(NamedTuple):
    part: Input | Result
    """The event, with only what the model is to read."""
    seconds: float
    """How long the event may wait."""


def handles(
    *what: type | Deadline, phase: Phase = Phase.CHECK, when: Callable[[Any], object] | None = None
) -> Callable[[Method], Method]:
    """Marks a method as a handler. It may be used more than once on one method.

    For kinds of event, the method takes a `Context`. For kinds of control record it takes the partition
    and the record, and returns the data of the reply. For a `Deadline` it takes the partition, the session
    and the timer's key. `when` is given the agent as the policy is compiled, and can leave the handler out.
    """

    def mark(method: Method) -> Method:
        vars(method).setdefault("subscriptions", []).extend(Subscription(one, phase, when) for one in what)
        return method

    return mark


class StreamAgent:
    """Most agents need only the declarations and some handlers. The other methods are optional hooks."""

    Settings: ClassVar[type[Section]] = Section
    """Its fields become keys of the policy. Each has a default."""
    rules: ClassVar[tuple[Rule, ...]] = ()
    state: ClassVar[tuple[Slot[Any, Any], ...]] = ()
    stores: ClassVar[tuple[type[Store], ...]] = ()

    def __init__(self, settings: Any, policy: CompiledPolicy) -> None:
        """Compile the settings. Raise `ValueError`, naming the key, if they cannot be enforced."""

    # Before an event reaches the handlers

    def score_request(
        self, partition: Partition, session: Session, event: Input | Result
    ) -> ScoreRequest | None:
        """What to ask of a model, if the event must wait for its score."""
        return None

    def screen_sender(self, partition: Partition, session: Session, event: Event) -> Refusal | None:
        """Refuse an event for its credential, before it can start, end or stop any run."""
        return None

    def screen(self, partition: Partition, session: Session, event: Event, run: str) -> Refusal | None:
        """Refuse an event, a chunk or a repeat unread. A `stop` ends the run with no closing answer."""
        return None

    def tool_named(self, name: str) -> Tool | None:
        """How the policy describes a tool. Agents that come before the action gate ask through this."""
        return None

    def may_screen(self, partition: Partition, tenant: str) -> bool | None:
        """True if a screen could refuse one of the tenant's events now. It is asked of those that cannot be read."""
        return None

    # Runs

    def run_of_token(self, session: Session, token: str) -> str | None:
        """The run that an event with this approval token belongs to."""
        return None

    def runs_in_use(self, session: Session) -> Iterable[str]:
        """Runs that must be kept although the user has moved on."""
        return ()

    def waits_for_person(self, session: Session, run: Run) -> bool:
        """While this is true the run's time stands still. It is asked only of sessions that have a timer."""
        return False

    def on_new_turn(self, run: Run) -> None:
        """The user has spoken again within the run."""

    def on_run_over(self, partition: Partition, session: Session, run: Run, stop: Reason | None) -> None:
        """The run has been stopped or, with no `stop`, ended by the application."""

    def on_agent_stopped(self, partition: Partition, session: Session, run: Run, agent: str) -> None:
        """One member of the run has been stopped, and the others go on."""

    def on_kill(
        self, partition: Partition, kill: Kill, reason: Reason, agents: list[str], subjects: list[str]
    ) -> None:
        """A run's stop has been announced. Of those who took part, whoever's event led to it comes first."""

    def details_for_audit(
        self, session: Session, event: Event, context: Context[Any] | None
    ) -> Details | None:
        """What the audit records of a decision beside its verdict. An event refused unread may have no context."""
        return None

    def on_stream_close(self, stream: Stream) -> None:
        """The last chance to add to the stream's `reasons` and `shadow`."""

    def refuse_pending(self, partition: Partition, session: Session, reason: Reason) -> None:
        """Something in the session raised. Refuse what is under way: its timers are about to be dropped."""

    # The partition

    def adjustment(self, before: CompiledPolicy) -> Any:
        """What sessions' state needs now that these settings follow `before`, as JSON data, if it needs anything."""
        return None

    def adjust(self, session: Session, adjustment: Any) -> bool:
        """Apply an `adjustment`, which may be of an earlier policy. Returns whether the session changed."""
        return False

    def labels(self, session: Session) -> Iterable[Label]:
        """What a session that is moving out of memory can be found by. No scope and name may come twice."""
        return ()

    def catch_up(self, partition: Partition, session: Session) -> None:
        """Something is about to be judged in this session. Do now what a store has left to do to it."""

    def on_candidate(self, live: Partition, candidate: Partition) -> None:
        """A policy starts in shadow, on copies of the sessions. Copy what it needs of the stores."""

    def on_hour(self, partition: Partition, now_ms: int) -> None:
        """The clock has entered another hour: drop what has expired from the stores."""

    def describe_policy(self, state: PolicyState) -> None:
        """Fill in this agent's part of what is reported of the policy in force."""
