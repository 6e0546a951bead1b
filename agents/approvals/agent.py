"""The keeper of approvals. Other agents ask it for a hold through `Context.ask_for_approval`."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from guardstream.agents.action_gate.agent import ActionGate
from guardstream.agents.action_gate.registry import ToolRules
from guardstream.agents.action_gate.state import PROPOSAL
from guardstream.agents.approvals import holds, requests
from guardstream.agents.approvals.grants import Granter
from guardstream.agents.approvals.reviews import UNKNOWN, Reviews
from guardstream.agents.approvals.rules import RULES
from guardstream.agents.approvals.settings import ApprovalSettings
from guardstream.agents.approvals.state import GRANT_TERMS, HOLD_ENDS, HOLDS, REJECTED, SLOTS, Hold
from guardstream.agents.approvals.tokens import Signer
from guardstream.agents.engine.compiled_policy import CompiledPolicy
from guardstream.agents.engine.context import Context, tighten
from guardstream.agents.engine.control import sessions_to_erase
from guardstream.agents.engine.interface import Phase, StreamAgent, handles
from guardstream.agents.engine.partition import Partition
from guardstream.agents.engine.state import Run, Session
from guardstream.agents.text.fingerprints import digest
from guardstream.schemas.approvals import ApprovalRequest, ReviewReport
from guardstream.schemas.credentials import full_name
from guardstream.schemas.events import Action, Input, session_key
from guardstream.schemas.journal import ApprovalsQuery, Erase, Review
from guardstream.schemas.verdicts import Reason

_EXPIRED = Reason("approval.timeout", "error", "Nobody approved this in time.")
_STILL_REJECTED = Reason(
    "approval.rejected", "error", "A person has rejected this very plan, and that stands."
)
_ENDED = Reason("approval.void", "error", "The run has ended.")
_ERASED = Reason("approval.void", "error", "The session has been erased.")


class ApprovalKeeper(StreamAgent):
    Settings = ApprovalSettings
    rules = RULES
    state = SLOTS

    def __init__(self, settings: ApprovalSettings, policy: CompiledPolicy) -> None:
        self.tools = policy.agent(ActionGate).tools
        self.granter = Granter(policy.key, settings.approvals)
        self._signer = Signer(policy.key, settings.approvals.keys)
        self._reviews = Reviews(policy, self._signer, settings.approvals.token_seconds)
        self._wait_seconds = settings.approvals.wait_seconds

    @handles(Input, Action)
    def check_token(self, context: Context[Input | Action]) -> None:
        if context.event.approval is None and not REJECTED.peek(context.session):
            return
        event, tool = _subject(context)
        if event.approval is not None:
            if fault := holds.spend(context, event, tool, self._signer):
                context.flag("deny", fault)
            context.is_approved = fault is None
        if holds.was_rejected(context.session, event):
            tighten(context.verdict, "deny", _STILL_REJECTED)

    @handles(Input, Action, phase=Phase.ADMIT)
    def hold(self, context: Context[Input | Action]) -> None:
        request, context.hold_request = context.hold_request, None
        if request is not None and not context.is_approved:
            holds.ask(context, *_subject(context), request, self._wait_seconds)

    @handles(Action, phase=Phase.FINISH, when=lambda self: self.tools.has_audiences)
    def grant(self, context: Context[Action]) -> None:
        """A repeat gets the very grant that the first verdict had."""
        if (audience := self.tools.rules_for(context.event.tool).spec.audience) is None:
            return
        if not context.is_repeat:
            GRANT_TERMS.put(context.kept(), self.granter.terms(audience, context.session.now))
        if context.note is not None and (terms := GRANT_TERMS.peek(context.note)):
            context.verdict.grant = self.granter.sign(terms, context.event, context.verdict)

    @handles(HOLD_ENDS)
    def time_out(self, partition: Partition, session: Session, name: str) -> None:
        if holds.holds_in(session)[name].status == "delayed":
            self._reviews.issue_token(partition, session, name)
        else:
            holds.answer(partition, session, name, "deny", (_EXPIRED,))

    @handles(Review)
    def take_review(self, partition: Partition, review: Review) -> ReviewReport:
        name, policy = review.hold.partition(".")[0], partition.policy
        session = partition.sessions.by_key.get(session_key(review.tenant, review.session))
        if session is None or (hold := holds.holds_in(session).get(name)) is None or partition.policy_fault:
            return UNKNOWN
        partition.wake(session)
        report = self._reviews.take(partition, session, name, review)
        partition.settle(session)
        held = holds.held_event(hold.event)
        partition.out.audit.add(
            session.key, "review", policy.version, tenant=session.tenant, session=session.name, run=hold.run,
            hold=review.hold, decision=report.status, digest=digest(policy.key, hold.plan).hex(),
            by=full_name(review.approver, review.maker), offset=partition.out.offset,
            agent=held.agent, subject=held.subject, tool=held.tool if isinstance(held, Action) else None,
        )  # fmt: skip
        return report

    @handles(ApprovalsQuery)
    def list_requests(self, partition: Partition, query: ApprovalsQuery) -> list[ApprovalRequest]:
        return requests.page(partition, query, self.tools)

    @handles(Erase)
    def void_erased(self, partition: Partition, order: Erase) -> None:
        for session in sessions_to_erase(partition, order):
            if holds.holds_in(session):
                holds.void(partition, session, _ERASED, lambda _: True)
                partition.settle(session)  # it may be removed only after the next checkpoint

    def run_of_token(self, session: Session, token: str) -> str | None:
        return next((hold.run for hold in holds.holds_in(session).values() if hold.token == token), None)

    def runs_in_use(self, session: Session) -> Iterable[str]:
        return [hold.run for hold in holds.holds_in(session).values()]

    def waits_for_person(self, session: Session, run: Run) -> bool:
        return any(
            one.run == run.name and one.status != "approved" for one in holds.holds_in(session).values()
        )

    def on_run_over(self, partition: Partition, session: Session, run: Run, stop: Reason | None) -> None:
        if session.timers:
            holds.void(partition, session, stop or _ENDED, lambda hold: hold.run == run.name)

    def on_agent_stopped(self, partition: Partition, session: Session, run: Run, agent: str) -> None:
        def is_own(hold: Hold) -> bool:
            return hold.run == run.name and (holds.held_event(hold.event).agent or "") == agent

        holds.void(partition, session, run.members[agent].stop or _ENDED, is_own)

    def refuse_pending(self, partition: Partition, session: Session, reason: Reason) -> None:
        for name in list(holds.holds_in(session)):
            with suppress(Exception):  # it may be the very thing that failed
                holds.answer(partition, session, name, "deny", (reason,))
        HOLDS.clear(session)


def _subject(context: Context[Any]) -> tuple[Input | Action, ToolRules | None]:
    """What a person approves: the input, or the action with the arguments that its tool will be given."""
    proposal = PROPOSAL.peek(context)
    return (proposal.action, proposal.tool) if proposal else (context.event, None)
