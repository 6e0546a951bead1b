"""Takes one session's events in order, and sees that each gets exactly one decision."""

from collections import deque
from collections.abc import Callable
from typing import Any

from guardstream.agents import chunks, guards, recent, runs, waiting
from guardstream.agents.fingerprint import digest, fingerprint
from guardstream.agents.guards import ALLOW, Ruling
from guardstream.agents.outbox import Outbox
from guardstream.agents.rules import Rules
from guardstream.agents.state import NEVER, Agent, Note, Run, Session
from guardstream.agents.switches import Switches, ruling
from guardstream.schemas.events import Action, End, Event, Input, Output, Result, Step, session_key
from guardstream.schemas.journal import Unreadable
from guardstream.schemas.verdicts import Chunk, Kill, Reason, Rejected, Verdict

CONFLICT = Reason(
    "event.conflict", "error", "An earlier event of this session has this id and other content."
)

_CHECKS: dict[type, Callable[[Session, Run, Agent, Any, Rules], Ruling]] = {
    Input: guards.check_input,
    Step: guards.check_step,
    Action: guards.check_action,
    Result: guards.check_result,
}


class Judge:
    def __init__(self, partition: int, rules: Rules) -> None:
        self.out = Outbox(partition)
        self.switches = Switches()
        self.rules = rules
        self.versions = {rules.version: rules}
        """The rules in force, and older ones that open streams began with."""
        self.chunks = chunks.Chunks(self.out, self.versions.__getitem__)

    def accept(self, session: Session, event: Event, ticket: str | None = None) -> None:
        """Judge the event now, or when what it follows has come. `session.now` must be current."""
        if event.id is None:
            event.id = self.out.made_id()
        event.time = None  # a retry may be stamped anew, and is still the same event
        if self._judge_or_wait(session, event, ticket) and session.waiting:
            self.release(session, [event.id])

    def refuse(self, record: Unreadable | Event, reason: Reason, ticket: str | None) -> None:
        """Deny a record that no session will hear of."""
        out, start = self.out, len(self.out.items)
        key, event_id = session_key(record.tenant, record.session), record.id or out.made_id()
        address = Session(key, record.tenant, record.session, 0, 0)
        out.verdict(address, event_id, None, None, "deny", (reason,), self.rules.version)
        if type(record) is Unreadable:
            note = Rejected(
                out.next_id(),
                event_id,
                record.tenant,
                record.session,
                record.origin,
                record.rule,
                record.message,
            )
            out.items.append((key, note))
        if ticket is not None:
            out.reply(ticket, start)

    def refuse_unreadable(self, record: Unreadable, ticket: str | None = None) -> None:
        self.refuse(record, Reason(record.rule, "error", f"{record.origin}: {record.message}"), ticket)

    def next_due(self, session: Session) -> int:
        """When a wait or a stream of this session next runs out."""
        waits = (held[0].due for held in session.waiting.values())
        return min((*waits, *map(chunks.stream_due, session.streams.values())), default=NEVER)

    def fire(self, session: Session, now: int) -> None:
        """Deal with every deadline up to `now`, the earliest first."""
        while (session.waiting or session.streams) and (due := self.next_due(session)) <= now:
            if due != NEVER:
                session.now = max(session.now, due)
            awaited_id = next((name for name, held in session.waiting.items() if held[0].due == due), None)
            if awaited_id is not None:
                self._give_up(session, awaited_id)
                continue
            name, stream = next(pair for pair in session.streams.items() if chunks.stream_due(pair[1]) == due)
            self.chunks.time_out(session, name, stream)
            self.release(session, [])

    def stop_by_switch(self, session: Session, run: Run, reason: Reason, kill: Kill) -> None:
        self._stop(session, run, reason, kill.by or "switch", may_answer=False)

    def _judge_or_wait(self, session: Session, event: Event, ticket: str | None) -> bool:
        refusal = None
        if event.after is not None or type(event) is Result:
            awaited_id = waiting.awaited(session, event)
            if awaited_id is not None and not recent.was_judged(session.recent, event.id or ""):
                if held := waiting.put_aside(session, event, ticket):
                    session.waiting.setdefault(awaited_id, []).append(held)
                    return False
                refusal = waiting.NO_ROOM
        self._judge(session, event, ticket, refusal)
        return True

    def release(self, session: Session, judged: list[str]) -> None:
        """Judge whatever was waiting for these events, and for those in turn."""
        queue = deque(judged)
        while queue or self.chunks.judged:
            queue += self.chunks.judged
            self.chunks.judged.clear()
            for held in session.waiting.pop(queue.popleft(), ()):
                event = waiting.take_up(session, held)
                if self._judge_or_wait(session, event, held.ticket):
                    queue.append(event.id or "")

    def _give_up(self, session: Session, awaited_id: str) -> None:
        held = session.waiting[awaited_id].pop(0)
        if not session.waiting[awaited_id]:
            del session.waiting[awaited_id]
        event = waiting.take_up(session, held)
        self._judge(session, event, held.ticket, waiting.never_came(event, awaited_id))
        self.release(session, [event.id or ""])

    def _judge(self, session: Session, event: Event, ticket: str | None, refusal: Reason | None) -> None:
        start = len(self.out.items)
        if type(event) is not Output or event.stream is None:
            self._judge_whole(session, event, refusal)
            if ticket is not None:
                self.out.reply(ticket, start)
            return
        self._judge_chunk(session, event.stream, event, refusal)
        if ticket is not None:
            answer = self.out.reply(ticket, start)
            if not answer.verdicts and (closed := session.streams_closed.get(event.stream)):
                answer.verdicts.append(chunks.closing_verdict(closed))

    def _judge_whole(self, session: Session, event: Event, refusal: Reason | None) -> None:
        event_id = event.id or ""
        hashed, content = recent.id_hash(event_id), digest(event)
        if (seen := recent.lookup(session.recent, hashed)) is not None:
            self._repeat(session, event, seen, content)
            return
        run = runs.run_for(session, event)
        verdict = Verdict(
            "", event_id, session.tenant, session.name, run.name, event.agent, "allow", (), self.rules.version
        )
        try:
            decided = ("deny", (refusal,)) if refusal else self._decide(session, run, event)
            verdict.decision, verdict.reasons = decided
            if decided[0] == "allow" or decided[0] == "warn":
                self._clean(session, event, verdict)
        except Exception as error:
            verdict.decision, verdict.reasons = decided = "deny", (self.out.fault(error),)
        if type(event) is Output:
            self._show_whole(session, event, verdict)
        verdict.id = self.out.next_id()
        self.out.items.append((session.key, verdict))
        note = None if decided is ALLOW and run.stop is None else Note(*decided, run.stop)
        recent.record(session.recent, hashed, content, run.number, note)

    def _decide(self, session: Session, run: Run, event: Event) -> Ruling:
        if type(event) is End:
            runs.end(session, run)
            return ALLOW
        if (barred := self._barred(session, run, event)) is not None:
            return barred
        if type(event) is Output:
            return ALLOW
        decided = _CHECKS[type(event)](session, run, run.agents[event.agent or ""], event, self.rules)
        if decided[0] == "stop":
            self._stop(session, run, decided[1][0], "guardstream", may_answer=True, agent=event.agent)
        return decided

    def _barred(self, session: Session, run: Run, event: Event) -> Ruling | None:
        """Whether a switch or an earlier stop keeps this event from the guards."""
        if self.switches.by_key and (kill := self._switch(session, run, event)):
            decision, reason = ruling(kill)
            if decision == "stop":
                self.stop_by_switch(session, run, reason, kill)
            if decision == "stop" or run.stop is None:
                return decision, (reason,)
        if run.stop is not None:
            if run.may_answer and type(event) is Output:
                run.may_answer = False
                return None
            return "stop", (run.stop,)
        if (event.agent or "") not in run.agents:
            if len(run.agents) >= runs.AGENTS_MAX:
                self._stop(session, run, runs.TOO_MANY_AGENTS, "guardstream", may_answer=True)
                return "stop", (runs.TOO_MANY_AGENTS,)
            run.agents[event.agent or ""] = Agent()
        return None

    def _switch(self, session: Session, run: Run, event: Event) -> Kill | None:
        tool = event.tool if type(event) is Action else None
        return self.switches.match(session.now, session.tenant, session.name, run.name, event.agent, tool)

    def _stop(
        self, session: Session, run: Run, reason: Reason, by: str, may_answer: bool, agent: str | None = None
    ) -> None:
        announce = run.stop is None
        run.stop, run.may_answer = reason, may_answer
        for name, stream in list(session.streams.items()):
            if stream.run == run.name:
                if run.may_answer and stream.agent == agent:
                    run.may_answer = False  # what the agent is saying right now is its closing answer
                else:
                    self.chunks.cut(session, name, "stop", reason)
        if announce:
            kill = Kill(
                id=self.out.next_id(), scope="run", tenant=session.tenant, target=run.name,
                session=session.name, reason=f"{reason.rule}: {reason.message}", by=by,
            )  # fmt: skip
            self.out.items.append((session.key, kill))

    def _clean(self, session: Session, event: Event, verdict: Verdict) -> None:
        """Mask the event's content. It changes nothing when done again, as it is for a repeat."""
        content = self.rules.content
        if type(event) is Output:
            answer = content.open()
            shown = content.feed(session.memory, answer, event.text or "", True)
            if answer.refusal is not None:
                verdict.decision, verdict.reasons = (
                    "deny",
                    chunks.with_refusal(answer.refusal, answer.reasons),
                )
            else:
                verdict.reasons += tuple(answer.reasons)
                verdict.text = None if shown == (event.text or "") else shown
        elif type(event) is not End and (cleaned := content.clean(session.memory, event)):  # type: ignore[arg-type]
            verdict.reasons += cleaned.reasons
            if cleaned.refused:
                verdict.decision = "deny"
            else:
                verdict.text, verdict.args = cleaned.text, cleaned.args
                verdict.messages, verdict.thinking = cleaned.messages, cleaned.thinking

    def _show_whole(self, session: Session, event: Output, verdict: Verdict) -> None:
        chunk = Chunk(
            self.out.next_id(), verdict.event, session.tenant, session.name, verdict.run, event.agent,
            verdict.event, 0, "", True, event.usage,
        )  # fmt: skip
        if verdict.decision in ("allow", "warn"):
            chunk.text = (event.text or "") if verdict.text is None else verdict.text
        else:
            chunk.reason = verdict.reasons[0].rule
        self.out.items.append((session.key, chunk))

    def _repeat(self, session: Session, event: Event, seen: recent.Seen, content: bytes) -> None:
        run = runs.find_numbered(session, seen.run_number, event.run)
        note = seen.note or Note(*ALLOW, None)
        decision, reasons = note.decision, note.reasons
        if content != seen.content:
            decision, reasons = "deny", (CONFLICT,)
        elif type(event) is not End and decision != "stop":
            if kill := self._switch(session, run, event):
                decision, reason = ruling(kill)
                reasons = (reason,)
            elif run.stop is not None and run.stop != note.stop:
                decision, reasons = "stop", (run.stop,)
        verdict = self.out.verdict(
            session, event.id or "", run.name, event.agent, decision, reasons, self.rules.version
        )
        if decision == "allow" or decision == "warn":
            try:
                self._clean(session, event, verdict)
            except Exception as error:
                verdict.decision, verdict.reasons = "deny", (self.out.fault(error),)

    def _judge_chunk(self, session: Session, name: str, event: Output, refusal: Reason | None) -> None:
        stream = session.streams.get(name)
        barred: Ruling | None = None
        if stream is None:
            if self._is_late(session, name, event):
                self.chunks.note(session, event.id or "")
                return
            run = runs.run_for(session, event)
            barred = self._barred(session, run, event)
            stream = self.chunks.open(session, name, run, event, self.rules)
            if len(session.streams) > chunks.OPEN_STREAMS_MAX:
                refusal = chunks.TOO_MANY
        elif self.switches.by_key:
            # The sweep of a new switch reaches live runs; a stream can outlive its run.
            where = session.tenant, session.name, stream.run, stream.agent
            if kill := self.switches.match(session.now, *where, None):
                barred = "stop", (ruling(kill)[1],)
        if refusal is not None:
            barred = barred or ("deny", (refusal,))
        if barred is None:
            self.chunks.add(session, name, stream, event)
        else:
            stream.last_event = event.id or ""
            self.chunks.note(session, stream.last_event)
            self.chunks.cut(session, name, barred[0], barred[1][0])

    def _is_late(self, session: Session, name: str, event: Output) -> bool:
        """Whether the chunk belongs to a stream that has closed. A later run may use the name again."""
        closed = session.streams_closed.get(name)
        if closed is None:
            return False
        if event.seq != 0 or recent.was_judged(session.recent, event.id or ""):
            return True
        if closed.run != (event.run or session.run or closed.run):
            return False
        if closed.first and closed.first != fingerprint(event.text):
            reasons = (chunks.NAME_TAKEN,)
            self.out.verdict(
                session, event.id or "", closed.run, event.agent, "deny", reasons, self.rules.version
            )
        return True
