"""People approve, edit and reject what is held."""

from datetime import UTC, datetime

import msgspec

from guardstream.agents.actions import holds
from guardstream.agents.actions.conditions import facts_of
from guardstream.agents.actions.tokens import Claims, plan_digest
from guardstream.agents.actions.vetting import count_items, vet
from guardstream.agents.outbox import Outbox
from guardstream.agents.rules import Rules
from guardstream.agents.state import Hold, Run, Session
from guardstream.schemas.approvals import ApprovalRequest, ReviewReport
from guardstream.schemas.events import Action, Input, Resource, message_text
from guardstream.schemas.journal import Review
from guardstream.schemas.tools import Approval
from guardstream.schemas.verdicts import Reason

UNKNOWN = ReviewReport("unknown", "There is no such request. It may have been decided, or have expired.")
_EDITED = Reason(
    "approval.edited",
    "warning",
    "A person changed this call. Make it exactly as given here, and tell the user.",
)


class _Refusal(Exception):
    pass


def review(session: Session, name: str, record: Review, rules: Rules, out: Outbox) -> ReviewReport:
    hold = session.holds[name]
    try:
        if record.hold != holds.shown_id(name, hold):
            raise _Refusal(
                f"The plan has been edited, and is now {holds.shown_id(name, hold)}. Look at it again."
            )
        if not record.approve:
            return _reject(session, name, record, rules, out)
        if hold.status != "pending":
            raise _Refusal("This request has been approved already.")
        return _approve(session, name, record, rules, out)
    except _Refusal as refusal:
        return ReviewReport("refused", str(refusal), describe(session, name, rules))


def time_out(session: Session, name: str, rules: Rules, out: Outbox) -> None:
    if session.holds[name].status == "delayed":
        _issue(session, name, rules, out)
    else:
        holds.answer(session, name, "deny", (holds.EXPIRED,), rules.version, out)


def describe(session: Session, name: str, rules: Rules) -> ApprovalRequest:
    hold = session.holds[name]
    event = holds.held_event(hold.event)
    action = event if isinstance(event, Action) else None
    return ApprovalRequest(
        id=holds.shown_id(name, hold),
        status=hold.status,
        tenant=session.tenant,
        session=session.name,
        run=hold.run,
        agent=event.agent,
        subject=event.subject,
        tool=action.tool if action else None,
        args=(action.args or {}) if action else None,
        text=None
        if isinstance(event, Action)
        else event.text or "\n".join(map(message_text, event.messages or ())),
        original=msgspec.json.decode(hold.original) if hold.original else None,
        items=hold.items,
        resource=action.resource if action else None,
        plan=hold.plan,
        reasons=hold.reasons,
        evidence=hold.evidence,
        approvers=hold.approvers,
        approvers_needed=_terms(event, rules).approvers,
        created=_moment(hold.created),
        expires=_moment(hold.due),
    )


def _approve(session: Session, name: str, record: Review, rules: Rules, out: Outbox) -> ReviewReport:
    hold = session.holds[name]
    event = holds.held_event(hold.event)
    _require_standing(event, record, rules)
    if isinstance(event, Action):
        args = event.args if record.args is None else record.args
        proposed = msgspec.structs.replace(event, tool=record.tool or event.tool, args=args)
        _judge_anew(session, hold, event, proposed, rules, out)
        event = proposed
    elif record.args is not None or record.tool is not None:
        raise _Refusal("Only a tool call can be edited.")
    terms = _terms(event, rules)
    # Whoever edits a plan into one that they may not approve leaves it for someone who may.
    if _lacks_standing(event, record, rules) is None:
        if record.approver in hold.approvers:
            raise _Refusal("You have approved this already. It needs someone else as well.")
        hold.approvers.append(record.approver)
    if len(hold.approvers) < terms.approvers:
        message = f"It has {len(hold.approvers)} of the {terms.approvers} approvals that it needs."
    elif terms.delay_seconds:
        hold.status, hold.due = "delayed", session.deadline(int(terms.delay_seconds * 1000))
        message = f"It goes ahead in {terms.delay_seconds:g} s, unless it is rejected before then."
    else:
        _issue(session, name, rules, out)
        message = "The agent may now do this, once."
    return ReviewReport(hold.status, message, describe(session, name, rules))


def _judge_anew(
    session: Session, hold: Hold, held: Action, action: Action, rules: Rules, out: Outbox
) -> None:
    """Every guard has its say on the plan, as the policy now stands. An edit then replaces the old plan."""
    tool, plan = rules.tools.rules_for(action.tool), plan_digest(action)
    vetting = vet(session, session.runs.get(hold.run) or Run(hold.run, 0, True), action, tool, rules)
    denials = vetting.denials
    if rules.tools.find(action.tool) is None:
        denials.append(Reason("tool.unlisted", "error", f"The policy does not list `{action.tool}`."))
    if plan != hold.plan:
        board, found = session.board, rules.custom.run(session, action, out.faults)
        session.board = board  # the guards see the plan again when its token is presented
        denials += [one for one in found if one.severity == "critical"]
        if (cleaned := rules.content.clean(session.memory, action)) and (cleaned.refused or cleaned.args):
            raise _Refusal(
                "The edited arguments hold a value that would be masked or replaced for this tool."
            )
        if bytes.fromhex(plan)[: holds.PLAN_BYTES] in session.actions.rejected:
            raise _Refusal("That plan has been rejected before.")
    if denied := [reason for reason in denials if not rules.in_shadow(reason.rule)]:
        raise _Refusal(f"The policy denies this plan. {denied[0].rule}: {denied[0].message}")
    if plan != hold.plan:
        hold.original = hold.original or msgspec.json.encode({"tool": held.tool, "args": held.args or {}})
        hold.event, hold.plan, hold.revision = msgspec.json.encode(action), plan, hold.revision + 1
        hold.reasons, hold.evidence = tuple(vetting.holds) or hold.reasons, vetting.evidence
        hold.items, hold.approvers = count_items(action, tool), []


def _reject(session: Session, name: str, record: Review, rules: Rules, out: Outbox) -> ReviewReport:
    hold = session.holds[name]
    event = holds.held_event(hold.event)
    if record.approver != event.subject:  # anyone may call off what is being done in their name
        _require_standing(event, record, rules)
    session.actions.rejected += bytes.fromhex(hold.plan)[: holds.PLAN_BYTES]
    if hold.original is not None:
        original = msgspec.structs.replace(event, **msgspec.json.decode(hold.original))
        session.actions.rejected += bytes.fromhex(plan_digest(original))[: holds.PLAN_BYTES]
    message = f"A person rejected this{f': {record.note}' if record.note else '.'} Do not ask again."
    reason = Reason("approval.rejected", "error", message)
    holds.void(session, reason, rules.version, out, lambda other: other.plan == hold.plan)
    return ReviewReport("rejected", "The agent has been told, and cannot ask for this plan again.")


def _issue(session: Session, name: str, rules: Rules, out: Outbox) -> None:
    hold = session.holds[name]
    event = holds.held_event(hold.event)
    action = event if isinstance(event, Action) else None
    resource = (action.resource if action else None) or Resource()
    hold.status, hold.due = "approved", session.deadline(int(rules.policy.approvals.token_seconds * 1000))
    claims = Claims(
        session.tenant,
        session.name,
        hold.run,
        event.subject,
        holds.shown_id(name, hold),
        action.tool if action else None,
        hold.plan,
        resource.id,
        resource.version,
        hold.approvers,
        hold.due,
        rules.signer.nonce(out.made_id()),
    )
    hold.token = rules.signer.sign(claims)
    granted = Reason("approval.granted", "info", f"Approved by {' and '.join(hold.approvers)}.")
    reasons = (_EDITED, granted) if hold.original else (granted,)
    for verdict in holds.answer(session, name, "approved", reasons, rules.version, out):
        verdict.approval = hold.token
        if hold.original and action:
            verdict.tool, verdict.args = action.tool, action.args or {}


def _require_standing(event: Action | Input, record: Review, rules: Rules) -> None:
    if why := _lacks_standing(event, record, rules):
        raise _Refusal(why)


def _lacks_standing(event: Action | Input, record: Review, rules: Rules) -> str | None:
    if isinstance(event, Input):
        return "Nobody reviews their own input." if record.approver == event.subject else None
    tool = rules.tools.rules_for(event.tool)
    terms, is_requester = tool.terms, record.approver == event.subject
    if terms.by != "anyone" and (event.subject is None or is_requester != (terms.by == "requester")):
        return (
            "Only the user who asked may confirm this."
            if terms.by == "requester"
            else "Someone else must decide."
        )
    permissions = tool.spec.permissions if terms.permissions is None else terms.permissions
    if lacking := rules.tools.lacking(record.roles, permissions):
        return f"None of your roles grants `{lacking}`."
    facts = {**facts_of(event), "approver": {"id": record.approver, "roles": list(record.roles)}}
    if tool.approver_condition and tool.approver_condition.value(facts) is not True:
        return f"An approver must meet `{tool.approver_condition.source}`."
    return None


def _terms(event: Action | Input, rules: Rules) -> Approval:
    return rules.tools.rules_for(event.tool).terms if isinstance(event, Action) else Approval()


def _moment(ms: int) -> datetime:
    return datetime.fromtimestamp(min(ms // 1000, 2**37), UTC)
