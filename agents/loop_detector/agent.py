"""The loop detector."""

from typing import Any

from guardstream.agents.action_gate.agent import ActionGate
from guardstream.agents.action_gate.state import PROPOSAL
from guardstream.agents.engine.compiled_policy import CompiledPolicy
from guardstream.agents.engine.context import ChunkContext, Context
from guardstream.agents.engine.interface import Phase, StreamAgent, handles
from guardstream.agents.engine.state import Run, Session
from guardstream.agents.input_guard.state import result_text
from guardstream.agents.loop_detector import failures, likeness, repetition
from guardstream.agents.loop_detector.loops import LoopFinder
from guardstream.agents.loop_detector.progress import Outcome
from guardstream.agents.loop_detector.rates import Rates, RateTable, is_allowed_poll, note_poll, terms_in
from guardstream.agents.loop_detector.rules import RULES
from guardstream.agents.loop_detector.settings import LoopSettings
from guardstream.agents.loop_detector.state import (
    CALL_TRACE,
    HANDOFFS,
    RATE_WINDOWS,
    REPETITION,
    SLOTS,
    TRAIL,
    CallTrace,
)
from guardstream.agents.step_counter import spending
from guardstream.agents.step_counter.agent import StepCounter
from guardstream.schemas.events import Action, Output, Result, Step

_OPERATION_CHARS_MAX = 64


class LoopDetector(StreamAgent):
    Settings = LoopSettings
    rules = RULES
    state = SLOTS

    def __init__(self, settings: LoopSettings, policy: CompiledPolicy) -> None:
        self._finder = LoopFinder(settings.loops)
        self._tools = policy.agent(ActionGate).tools
        self._rates = Rates(self._tools, policy.agent(StepCounter).limits.rate)
        self.reads_texts = "stream" not in settings.loops.disable

    @handles(Step)
    def check_step(self, context: Context[Step]) -> None:
        if context.verdict.decision != "stop":
            self._finder.note_step(context, TRAIL.of(context.member))

    @handles(Action)
    def check_action(self, context: Context[Action]) -> None:
        proposal, call = PROPOSAL.peek(context), context.call
        if proposal is None or call is None or context.is_continued:
            return
        loose = likeness.loose_call(call.tool, proposal.action.args or {}, call.fingerprint)
        is_poll = is_allowed_poll(context.session, proposal.tool, loose)
        if not is_poll:
            spending.end_polling(context)
        trace = CallTrace(loose, proposal.is_retry or is_poll, is_poll, bool(proposal.action.args))
        trace.takes_items = likeness.takes_items(call.tool) or _asks_to_take(proposal.action.args or {})
        CALL_TRACE.put(call, trace)
        if not context.is_approved:  # it was noted when it was held
            self._finder.note_call(context, TRAIL.of(context.member), call, trace)
        self._rates.check(context, proposal.tool)

    @handles(Action, phase=Phase.RECORD)
    def record_action(self, context: Context[Action]) -> None:
        if (call := context.call) is None or context.is_continued:
            return
        trace = CALL_TRACE.of(call)
        if trace.is_poll:
            spending.start_polling(context)
            note_poll(context.session, trace.loose)
        self._rates.note_call(context.session, TRAIL.of(context.member).calls(), call.tool, trace)

    @handles(Result)
    def check_result(self, context: Context[Result]) -> None:
        call, run, retry = context.call, context.run, context.verdict.retry
        if call is None or context.event.paused or not context.event.ran or call.run != run.name:
            return
        tool, trace = self._tools.rules_for(call.tool), CALL_TRACE.of(call)
        trail = TRAIL.of(run.members.get(call.agent or "", context.member))
        is_poll = trace.is_excused and tool.spec.poll_seconds is not None
        trail.is_excused = is_poll or (retry is not None and retry.safe)
        if is_poll:
            trail.round_repeats = 0
            return
        text = result_text(context)
        error = failures.error_message(context.event, text)
        writes, failed = tool.spec.effect == "write", error is not None
        if error is not None and (not writes or likeness.looks_up(call.tool)) and failures.says_absent(error):
            writes = failed = False
            error = error if context.event.error is not None else None
        outcome = Outcome(trace, text, error, writes)
        progress = self._finder.note_result(context, trail, call, outcome)
        self._rates.note_result(context.session, trail.calls(), call.tool, trace, progress, failed)

    @handles(Step, when=lambda self: self.reads_texts)
    def check_step_text(self, context: Context[Step]) -> None:
        for text in context.event.thinking, context.event.output:
            if type(text) is str and (reason := repetition.look_at_whole(text)):
                context.flag("stop" if reason is repetition.STOP else "warn", reason)

    @handles(Output, phase=Phase.CHUNK, when=lambda self: self.reads_texts)
    def check_chunk(self, chunk: ChunkContext, text: str) -> str:
        """Reads the unmasked text, in which different values still differ."""
        if chunk.refusal or chunk.stream.kind == "data":
            return text
        if chunk.is_whole:
            reason = repetition.look_at_whole(chunk.raw_text)
        else:
            reason = repetition.look_at_more(REPETITION.of(chunk.stream), chunk.raw_text)
        if reason is repetition.STOP and chunk.flag("stop", reason):
            chunk.stream.reasons = tuple(one for one in chunk.stream.reasons if one != repetition.NUDGE)
        elif reason is repetition.NUDGE:
            chunk.flag("warn", reason)
        return text

    def on_new_turn(self, run: Run) -> None:
        HANDOFFS.clear(run)
        for member in run.members.values():
            TRAIL.clear(member)

    def adjustment(self, before: CompiledPolicy) -> tuple[RateTable, RateTable] | None:
        old, new = before.agent(LoopDetector)._rates.table(), self._rates.table()
        return None if old == new else (old, new)

    def adjust(self, session: Session, adjustment: tuple[RateTable, RateTable]) -> bool:
        """Calls that were counted under one rate are not held against another."""
        (old, new), windows = adjustment, RATE_WINDOWS.peek(session) or {}
        changed = [tool for tool in windows if terms_in(old, tool) != terms_in(new, tool)]
        for tool in changed:
            del windows[tool]
        return bool(changed)


def _asks_to_take(args: dict[str, Any]) -> bool:
    """For a tool with several operations."""
    operation = args.get("action") or args.get("operation") or args.get("command")
    return (
        type(operation) is str and len(operation) <= _OPERATION_CHARS_MAX and likeness.takes_items(operation)
    )
