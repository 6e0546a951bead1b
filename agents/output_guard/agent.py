"""The output guard. Each chunk of an answer is masked and checked here, before a person sees it."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from guardstream.agents.action_gate.flows.provenance import PROVENANCE, Provenance
from guardstream.agents.desensitizer.agent import Desensitizer
from guardstream.agents.desensitizer.state import SHADOW_VAULT, VAULT
from guardstream.agents.engine.compiled_policy import CompiledPolicy
from guardstream.agents.engine.context import ChunkContext, Context, tighten
from guardstream.agents.engine.interface import Phase, StreamAgent, handles
from guardstream.agents.engine.state import Session, Stream
from guardstream.agents.output_guard.checks import AnswerChecks, AnswerState, SessionData
from guardstream.agents.output_guard.prompt_filter import FilterFull
from guardstream.agents.output_guard.rules import RULES
from guardstream.agents.output_guard.settings import AnswerRules, OutputSettings
from guardstream.agents.output_guard.state import (
    ANSWER,
    EVIDENCE,
    SHADOW_ANSWER,
    SHADOW_EVIDENCE,
    SLOTS,
    UNTRACKED,
)
from guardstream.agents.text import work
from guardstream.schemas.events import Input, Output, Result
from guardstream.schemas.verdicts import Reason

# For each check: its rules, and the settings that turn it off.
_SETTINGS_THAT_DISABLE: dict[tuple[str, ...], dict[str, Any]] = {
    ("schema",): {"schema": None},
    ("banned",): {"banned_terms": (), "banned_patterns": ()},
    ("script", "html", "image", "link"): {"markup": "allow"},
    ("canary",): {"canaries": ()},
    ("prompt_leak",): {"prompt_leak_chars": None},
    ("encoded",): {"encoded": "allow"},
    ("claim",): {"claims": ()},
    ("citation",): {"citations": None},
    ("command",): {"commands": "allow"},
}

_NOTHING_READ = Provenance()
_TOO_MANY_PROMPTS = Reason(
    "event.capacity",
    "error",
    "This session has no room to protect another system prompt from leaking. Send retrieved text as a "
    "`document`, or start a new session.",
)


class OutputGuard(StreamAgent):
    Settings = OutputSettings
    rules = RULES
    state = SLOTS

    def __init__(self, settings: OutputSettings, policy: CompiledPolicy) -> None:
        desensitizer, self._waivers = policy.agent(Desensitizer), policy.waivers
        enforced = _without_shadow(settings.output, self._waivers.in_shadow)
        self.shadow_checks: AnswerChecks | None = None
        """If any content rule is in shadow, a second set of checks that includes those rules."""
        if enforced != settings.output or desensitizer.shadow_masker:
            self.shadow_checks = AnswerChecks(desensitizer.full_detector_set, settings.output, policy.key)
        self._checks = AnswerChecks(desensitizer.detector_set, enforced, policy.key)
        self._is_tracked = _tracks_reading(policy)

    @handles(Input, phase=Phase.RECORD)
    @handles(Result)
    @handles(Result, phase=Phase.REFUSED)
    def collect_evidence(self, context: Context[Input | Result]) -> None:
        """Record what the model is about to read, so that its answers can be checked against it."""
        if context.goes_on:
            session, event, tool = context.session, context.event, context.call.tool if context.call else None
            try:
                self._checks.collector.collect(EVIDENCE.of(session), event, tool)
            except FilterFull:
                tighten(context.verdict, "deny", _TOO_MANY_PROMPTS)
                return
            if self.shadow_checks is not None:
                with work.WorkBudget(event), suppress(work.TooCostly, FilterFull):
                    self.shadow_checks.collector.collect(SHADOW_EVIDENCE.of(session), event, tool)

    @handles(Output, phase=Phase.CHUNK)
    def check_chunk(self, chunk: ChunkContext, text: str) -> str:
        session, stream, event = chunk.session, chunk.stream, chunk.event
        is_final = event.final or event.stream is None
        if self.shadow_checks is not None and not chunk.is_repeat:
            self._check_in_shadow(self.shadow_checks, chunk, text, is_final)
        if chunk.refusal is not None:
            return ""
        if (answer := ANSWER.peek(stream)) is None:
            ANSWER.put(stream, answer := AnswerState(kind=stream.kind))
        known = SessionData(VAULT.of(session), EVIDENCE.peek(session), self._provenance(session))
        shown = self._checks.feed(known, answer, text, is_final)
        if is_final and answer.reasons and self._is_excepted(chunk, answer):
            stream.shadow += tuple(answer.reasons)
            ANSWER.clear(stream)
            return text
        if answer.refusal is not None:
            chunk.cut("deny", answer.refusal)
        return shown

    def on_stream_close(self, stream: Stream) -> None:
        if answer := ANSWER.peek(stream):
            stream.reasons += tuple(answer.reasons)
        if self.shadow_checks is not None and (answer := SHADOW_ANSWER.peek(stream)):
            stream.shadow += tuple(one for one in answer.reasons if self._waivers.in_shadow(one.rule))

    def adjustment(self, before: CompiledPolicy) -> bool:
        return self._is_tracked != _tracks_reading(before)

    def adjust(self, session: Session, adjustment: bool) -> bool:
        """A session that lived while taint was disabled may have read anything."""
        UNTRACKED.put(session, True)
        return True

    def _provenance(self, session: Session) -> Provenance | None:
        if not self._is_tracked or UNTRACKED.peek(session):
            return None
        return PROVENANCE.peek(session) or _NOTHING_READ

    def _is_excepted(self, chunk: ChunkContext, answer: AnswerState) -> bool:
        """An exception covers one exact text, so it cannot apply once part of an answer has been shown."""
        waivers = self._waivers
        if not (waivers.has_exceptions and chunk.is_whole):
            return False
        return all(waivers.covers(reason.rule, chunk.event) for reason in answer.reasons)

    def _check_in_shadow(self, checks: AnswerChecks, chunk: ChunkContext, text: str, is_final: bool) -> None:
        """Rules in shadow get a work budget of their own, so that their cost never causes a refusal."""
        if (answer := SHADOW_ANSWER.peek(chunk.stream)) is None:
            SHADOW_ANSWER.put(chunk.stream, answer := AnswerState(kind=chunk.stream.kind))
        session = chunk.session
        known = SessionData(
            SHADOW_VAULT.of(session), SHADOW_EVIDENCE.peek(session), self._provenance(session)
        )
        with work.WorkBudget(chunk.event), suppress(work.TooCostly):
            checks.feed(known, answer, text, is_final)


def _tracks_reading(policy: CompiledPolicy) -> bool:
    return bool(policy.settings.taint.mode != "disabled")


def _without_shadow(output: AnswerRules, in_shadow: Callable[[str], bool]) -> AnswerRules:
    """The settings with the rules in shadow turned off."""
    for rules, settings in _SETTINGS_THAT_DISABLE.items():
        shadowed = [in_shadow(f"output.{rule}") for rule in rules]
        if all(shadowed):
            output = replace(output, **settings)
        elif any(shadowed):
            raise ValueError(
                f"shadow: the rules output.{', output.'.join(rules)} go into shadow only together"
            )
    return output
