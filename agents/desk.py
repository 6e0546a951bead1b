"""Answers what people and gateways ask of a partition: queries, reviews, appeals and erasure."""

import heapq
from typing import TYPE_CHECKING

from guardstream.agents.actions import holds, reviews
from guardstream.agents.actions.vetting import may_see
from guardstream.agents.fingerprint import digest
from guardstream.agents.rules import Rules
from guardstream.agents.state import NEVER, Session
from guardstream.agents.switches import Switches
from guardstream.agents.tally import Flag
from guardstream.schemas.appeals import Appeal
from guardstream.schemas.approvals import ReviewReport
from guardstream.schemas.events import session_key
from guardstream.schemas.journal import (
    AppealFiled,
    AppealLabelled,
    AppealsQuery,
    ApprovalsQuery,
    Control,
    Erase,
    PolicyQuery,
    Review,
    SessionQuery,
    StatsQuery,
    ToolsQuery,
)
from guardstream.schemas.reports import PolicyInForce
from guardstream.schemas.stats import SessionSummary, Stats
from guardstream.schemas.verdicts import EVERY_TENANT, Reason

if TYPE_CHECKING:
    from guardstream.agents.engine import Engine

APPEALS_PER_TENANT_MAX = 500
LISTED_MAX = 200
LISTED_BYTES_MAX = 8 << 20
RECENT_SESSIONS = 50

_ERASED = Reason("approval.void", "error", "The session has been erased.")


def serve(engine: "Engine", record: Control) -> object:
    """Returns the data of the reply."""
    rules = engine.judge.rules
    match record:
        case SessionQuery(tenant, name):
            session = engine.sessions.get(session_key(tenant, name))
            return (session.since, session.first_offset) if session else (0, 0)
        case ApprovalsQuery(tenant, hold):
            return _approvals(engine, tenant, hold and hold.partition(".")[0])
        case ToolsQuery():
            return visible_tools(record, rules, engine.judge.switches, engine.clock)
        case PolicyQuery():
            candidate = engine.candidate.judge.rules.version if engine.candidate else None
            return PolicyInForce(rules.version, rules.policy, rules.custom.registry, candidate)
        case StatsQuery(tenant, since):
            return _stats(engine, tenant, since)
        case AppealsQuery(tenant):
            return [appeal for appeal in engine.appeals.values() if tenant in (appeal.tenant, EVERY_TENANT)]
        case Review():
            return _review(engine, record)
        case AppealFiled(appeal):
            return list(filter(None, [_file(engine, appeal)]))
        case AppealLabelled():
            return list(filter(None, [_label(engine, record)]))
        case Erase():
            return _erase(engine, record)
    return None


def _holding(engine: "Engine", tenant: str) -> list[Session]:
    engine.holding = {key for key in engine.holding if key in engine.sessions and engine.sessions[key].holds}
    sessions = (engine.sessions[key] for key in sorted(engine.holding))
    return [session for session in sessions if tenant in (session.tenant, EVERY_TENANT)]


def _approvals(engine: "Engine", tenant: str, only: str | None) -> object:
    """The oldest, as far as they fit in a reply."""
    held = [
        (hold, session, name) for session in _holding(engine, tenant) for name, hold in session.holds.items()
    ]
    held = [one for one in held if only in (None, one[2])]
    requests, size = [], 0
    for hold, session, name in sorted(held, key=lambda one: one[0].created)[:LISTED_MAX]:
        if (size := size + len(hold.event)) <= LISTED_BYTES_MAX:
            requests.append(reviews.describe(session, name, engine.judge.rules))
    return requests


def visible_tools(query: ToolsQuery, rules: Rules, switches: Switches, now_ms: int) -> list[str]:
    def is_off(name: str) -> bool:
        tool = rules.tools.find(name)
        acts = tool is None or tool.spec.effect != "read"
        return switches.match(now_ms, query.tenant, "", [("tool", name)], acts) is not None

    names = rules.tools.names() if query.tools is None else query.tools
    return [name for name in names if may_see(name, query.roles, query.task, rules) and not is_off(name)]


def _review(engine: "Engine", record: Review) -> ReviewReport:
    name, rules, out = record.hold.partition(".")[0], engine.judge.rules, engine.out
    session = engine.sessions.get(session_key(record.tenant, record.session))
    if session is None or name not in session.holds or engine.policies.broken:
        return reviews.UNKNOWN
    hold = session.holds[name]
    engine.wake(session)
    report = reviews.review(session, name, record, rules, out)
    engine.settle(session)
    where = {"tenant": session.tenant, "session": session.name, "run": hold.run}
    out.audit.add(
        session.key, "review", rules.version, **where, hold=record.hold, decision=report.status,
        digest=digest(rules.key, hold.plan).hex(), by=record.approver,
    )  # fmt: skip
    return report


def _file(engine: "Engine", appeal: Appeal) -> Appeal | None:
    """None if the tenant has too many that nobody has labelled."""
    ours = sorted(
        (one for one in engine.appeals.values() if one.tenant == appeal.tenant),
        key=lambda one: (one.time, one.id),
    )
    if same := next(
        (one for one in ours if (one.session, one.event) == (appeal.session, appeal.event)), None
    ):
        return same
    if len(ours) >= APPEALS_PER_TENANT_MAX:
        if (oldest := next((one for one in ours if one.label), None)) is None:
            return None
        engine.put_appeal(oldest.id, None)
    appeal.id, appeal.time = engine.out.next_id(), engine.clock
    _store(engine, appeal, appeal.claim, appeal.by)
    return appeal


def _label(engine: "Engine", record: AppealLabelled) -> Appeal | None:
    appeal = engine.appeals.get(record.appeal)
    if appeal is None or (record.tenant, record.session) != (appeal.tenant, appeal.session):
        return None
    if appeal.label != record.label:
        engine.out.tally.count_appeal(appeal.tenant, record.label, engine.clock)
    appeal.label, appeal.reviewer, appeal.review_note = record.label, record.reviewer, record.note
    _store(engine, appeal, f"labelled {record.label}", record.reviewer)
    return appeal


def _store(engine: "Engine", appeal: Appeal, what: str, by: str) -> None:
    engine.put_appeal(appeal.id, appeal)
    engine.out.audit.add(
        session_key(appeal.tenant, appeal.session), "appeal", engine.judge.rules.version, tenant=appeal.tenant,
        session=appeal.session, id=appeal.id, event=appeal.event, decision=what, by=by,
    )  # fmt: skip


def _erase(engine: "Engine", record: Erase) -> int:
    def is_meant(tenant: str, session: str) -> bool:
        return tenant == record.tenant and record.session in (None, session)

    keys = sorted(key for key, session in engine.sessions.items() if is_meant(session.tenant, session.name))
    for key in keys:
        holds.void(engine.sessions[key], _ERASED, engine.judge.rules.version, engine.out, lambda _: True)
        engine.judge.fire(engine.sessions[key], NEVER)
        engine.forget(key)
    for appeal in [one for one in engine.appeals.values() if is_meant(one.tenant, one.session)]:
        engine.put_appeal(appeal.id, None)
    key, version = session_key(record.tenant, record.session or ""), engine.judge.rules.version
    engine.out.audit.add(key, "erase", version, tenant=record.tenant, session=record.session, by=record.by)
    return len(keys)


def _stats(engine: "Engine", tenant: str, since: int) -> Stats:
    tally = engine.out.tally

    def latest(some: list[Session]) -> list[SessionSummary]:
        chosen = heapq.nlargest(RECENT_SESSIONS, some, key=lambda one: (one.now, one.key))
        return [_summary(one, tally.flagged.get((one.tenant, one.name))) for one in chosen]

    sessions = [one for one in engine.sessions.values() if tenant in (one.tenant, EVERY_TENANT)]
    flagged = [
        session
        for (whose, name), flag in tally.flagged.items()
        if tenant in (whose, EVERY_TENANT)
        and (session := engine.sessions.get(session_key(whose, name)))
        and flag.time >= session.since
        and (flag.refused or session.holds or _is_tainted(session))
    ]
    return Stats(tally.buckets(tenant, since), len(sessions), latest(sessions), flagged=latest(flagged))


def _is_tainted(session: Session) -> bool:
    return session.provenance is not None and session.provenance.alarm is not None


def _summary(session: Session, flag: Flag | None) -> SessionSummary:
    run = session.runs.get(session.run or "")
    # An older flag is of a session that had this name, and was forgotten.
    flag = flag if flag and flag.time >= session.since else None
    agents = [name for name in (run.agents if run else [flag.agent] if flag else []) if name][:8]
    stopped = run.stop.rule if run and run.stop else None
    tainted = _is_tainted(session)
    return SessionSummary(
        session.tenant, session.name, session.now, session.run, agents, stopped, len(session.holds), tainted,
        flag.refused if flag else None,
    )  # fmt: skip
