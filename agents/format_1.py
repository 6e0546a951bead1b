"""Migrates checkpoints of format 1, in which one row held the fields of all the stream agents side by side.

Parts whose layout has not changed are passed on undecoded, as lists. The result is then read like any row.
"""

import re
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import msgspec

from guardstream.agents.action_gate import state as gate
from guardstream.agents.action_gate.flows.provenance import PROVENANCE, Provenance, Source
from guardstream.agents.action_gate.flows.reading import names_in
from guardstream.agents.approvals import state as approvals
from guardstream.agents.audit.chain import CHAIN_HEAD
from guardstream.agents.breakers.counts import SIGNALS, SignalNumbers
from guardstream.agents.breakers.signals import LAST_TOOL
from guardstream.agents.custom_guards import state as custom
from guardstream.agents.desensitizer import state as desensitizer
from guardstream.agents.engine.checkpoints import HEAD, Head, dump, dump_session
from guardstream.agents.engine.slots import Slot
from guardstream.agents.engine.state import Call, Member, Note, Recent, Run, Session, Stream
from guardstream.agents.kill_switch.state import READ_SOURCES
from guardstream.agents.loop_detector import state as loops
from guardstream.agents.output_guard import state as output
from guardstream.agents.step_counter import state as counter
from guardstream.agents.step_counter.allowances import ACTIONS, STEPS

# The fields of each row of format 1, in their order.
_SESSION = """key tenant name since now due recent runs run runs_started runs_closed spent paused_ms actions
provenance holds board touched watched scoring streams streams_closed waiting waiting_count waiting_bytes memory
first_offset"""
_RUN = """name number named agents spent warned active_at polling task tools parties last_tool handoffs opening
after_result barred read_only stop may_answer waited"""
_CALL = "run agent tool exact loose allowed_at key approved excused asked"
_STREAM = "run agent policy answer last_event due seq_in seq_out first half early echo watched guards withheld party"
_HOLD_DUE, _CALLS_SINCE_STEP = 8, 4  # places in the rows of a hold and of a trail
_ASKED_WORDS_MAX = 32  # a call's arguments were cut off after this many words
_NAMED_SOURCE = re.compile(r"the (result of|document) `(.*)`", re.DOTALL)


def upgrade_head(head: bytes) -> dict[bytes, bytes]:
    old = msgspec.json.decode(head)
    new = msgspec.json.decode(head, type=Head)
    signals = SignalNumbers(old["signals_sent"], old["signals_taken"])
    return {HEAD: dump(new), CHAIN_HEAD: dump(old["audit"]), SIGNALS: dump(signals)}


def upgrade_session(row: bytes) -> bytes:
    old = _named(_SESSION, msgspec.msgpack.decode(row))
    (ring, notes, earlier), (calls, windows, polled, writes, rejected) = old.recent, old.actions
    session = Session(
        old.key, old.tenant, old.name, old.since, old.now, old.due, old.paused_ms, old.first_offset,
        recent=Recent(ring, {key: _note(note) for key, note in notes.items()}, earlier),
        runs={name: _run(run) for name, run in old.runs.items()},
        run=old.run, runs_started=old.runs_started, runs_closed=old.runs_closed,
        calls={name: _call(call) for name, call in calls.items()},
        streams={name: _stream(stream) for name, stream in old.streams.items()},
        streams_closed=old.streams_closed, waiting=old.waiting, waiting_count=old.waiting_count,
        scoring=old.scoring, size=len(row),
    )  # fmt: skip
    for name, hold in old.holds.items():
        approvals.HOLD_ENDS.set_at(session, name, hold.pop(_HOLD_DUE))
    watched = old.watched or {}
    session.states = _states(
        (counter.SESSION_SPENT, old.spent),
        (loops.RATE_WINDOWS, windows),
        (loops.LAST_POLLS, polled),
        (gate.WRITES, writes),
        (PROVENANCE, old.provenance and _provenance(old.provenance)),
        (approvals.HOLDS, old.holds),
        (approvals.REJECTED, rejected),
        (custom.BOARD, old.board),
        (READ_SOURCES, old.touched),
        (desensitizer.VAULT, {"values": old.memory.get("values")}),
        (desensitizer.SHADOW_VAULT, watched and {"values": watched.get("values")}),
        (output.EVIDENCE, old.memory.get("evidence")),
        (output.SHADOW_EVIDENCE, watched.get("evidence")),
    )
    return dump_session(session)


def _run(row: list[Any]) -> Run:
    old = _named(_RUN, row)
    pollers = tuple(
        name for name, (_, trail) in old.agents.items() if old.polling and trail[_CALLS_SINCE_STEP]
    )
    return Run(
        old.name, old.number, old.named, {name: _member(*agent) for name, agent in old.agents.items()},
        old.active_at, old.task, old.parties, old.opening, bool(old.spent[STEPS] or old.spent[ACTIONS]),
        old.after_result, old.barred, old.stop, old.may_answer,
        _states(
            (counter.RUN_USAGE, counter.RunUsage(old.spent, old.warned, old.polling, old.waited, pollers)),
            (gate.TOOLS_USED, old.tools),
            (gate.READ_ONLY, old.read_only),
            (loops.HANDOFFS, old.handoffs),
            (LAST_TOOL, old.last_tool),
        ),
    )  # fmt: skip


def _member(spent: list[int], trail: list[Any]) -> Member:
    history = trail[-1]
    retries = history.pop() if history else None
    return Member(
        _states(
            (counter.MEMBER_SPENT, spent),
            (loops.TRAIL, trail),
            (gate.RETRIES, retries),
        )
    )


def _call(row: list[Any]) -> Call:
    old = _named(_CALL, row)
    asked = None if len(old.asked) >= _ASKED_WORDS_MAX else old.asked
    states = _states(
        (gate.CALL_TERMS, gate.CallTerms(old.key, old.approved, asked)),
        (loops.CALL_TRACE, loops.CallTrace(old.loose, old.excused)),
    )
    return Call(old.run, old.agent, old.tool, old.allowed_at, old.exact, states=states)


def _stream(row: list[Any]) -> Stream:
    old = _named(_STREAM, row)
    states = _states(
        (output.ANSWER, old.answer), (output.SHADOW_ANSWER, old.watched), (loops.REPETITION, old.echo)
    )
    if old.withheld is not None:
        states[custom.WITHHELD.name] = old.withheld
    return Stream(
        old.run, old.agent, old.policy, None, old.guards, old.last_event, old.due, old.party, old.seq_in,
        old.seq_out, old.first, old.half, old.early, states=states,
    )  # fmt: skip


def _note(row: list[Any]) -> Note:
    decision, reasons, stop, hold, approval, retry, grant = row
    return Note(decision, reasons, stop, hold, approval, retry, _states((approvals.GRANT_TERMS, grant)))


def _provenance(row: list[Any]) -> Provenance:
    """Format 1 kept the words of each tool's results together, under a description with the tool's name in it."""
    trusted, sources, said, overflowed, alarm, trusted_bulk, listed = row
    provenance = Provenance(
        trusted, trusted_bulk, f" {' '.join(names_in(said))} ", overflowed=overflowed, alarm=alarm
    )
    for number, (description, words) in enumerate(sources.items()):
        named = _NAMED_SOURCE.fullmatch(description)
        tool, document = (named[2], None) if named and named[1] == "result of" else (None, named and named[2])
        provenance.sources.append(Source("private", tool, document))
        provenance.records.append(number)
        provenance.words.add_record(words)
        provenance.values.add_record(b"" if number else listed)
    provenance.first_untrusted = next(iter(provenance.sources), None)
    return provenance


def _named(fields: str, row: Sequence[Any]) -> SimpleNamespace:
    return SimpleNamespace(**dict(zip(fields.split(), row, strict=True)))


def _states(*values: tuple[Slot[Any, Any], object]) -> dict[str, Any]:
    return {slot.name: value for slot, value in values if value}
