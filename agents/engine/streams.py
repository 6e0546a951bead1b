"""The life of a streamed answer: chunks in any order go in, and clean chunks in order come out.

However a stream ends, it gets one final chunk and one verdict. Text that a stream agent still holds
back when the stream is cut has not been judged, and is dropped.

In observe mode each chunk comes out at once as it came, and only a switch cuts a stream.
"""

from typing import Any, cast

import msgspec

from guardstream.agents.engine import answers, byte_budget, deduplication, observing, runs, waiting
from guardstream.agents.engine.context import ChunkContext, Context, Refusal
from guardstream.agents.engine.partition import Partition
from guardstream.agents.engine.state import NEVER, ClosedStream, Member, Run, Session, Stream
from guardstream.agents.text.fingerprints import fingerprint
from guardstream.schemas.events import Output
from guardstream.schemas.reading import join_halves
from guardstream.schemas.verdicts import Chunk, Reason, Verdict

OPEN_STREAMS_MAX = 256
CLOSED_STREAMS_KEPT = 32
_STATE_PER_CHAR = 4  # bytes that the agents may keep for each character that they hold back
_STREAM_BYTES = 512  # about what is stored of a stream that holds no text back

TOO_MANY = Reason(
    "output.streams", "error", f"A session may have {OPEN_STREAMS_MAX} streams open.", limit=OPEN_STREAMS_MAX
)
_ABANDONED = Reason("output.abandoned", "error", "The stream went silent before its final chunk.")


def start(
    partition: Partition, session: Session, name: str, run: Run, event: Output, is_observed: bool
) -> Stream:
    policy = partition.policy
    if is_observed and len(session.streams) >= OPEN_STREAMS_MAX:
        _close_quietest(partition, session)
    stream = Stream(run.name, event.agent, policy.version, event.kind, event.guards, event.id or "")
    stream.due = partition.working_deadline(session, policy.stream_idle_ms)
    stream.party = event.subject, event.credential
    stream.is_observed, stream.offset = is_observed, partition.out.event_offset
    session.streams[name] = stream
    session.streams_closed.pop(name, None)
    byte_budget.note_change(session, _STREAM_BYTES)
    return stream


def add(partition: Partition, session: Session, name: str, stream: Stream, event: Output) -> Refusal | None:
    """Judge the chunk and those that were waiting for it. Returns the refusal, if an agent cut the stream."""
    seq = event.seq or 0
    if seq != stream.seq_in:
        if seq > stream.seq_in and seq not in stream.early:
            if early := waiting.put_aside(partition, session, event, None, None):
                stream.early[seq] = early
            elif stream.is_observed:
                while stream.early and min(stream.early) < seq and name in session.streams:
                    _skip_gap(partition, session, name, stream)
                if name in session.streams:
                    stream.would_cut, stream.seq_in = stream.would_cut or ("deny", waiting.NO_ROOM), seq
                    add(partition, session, name, stream, event)
            else:
                cut(partition, session, name, Refusal("deny", waiting.NO_ROOM))
        return None
    policy = partition.policies[stream.policy]
    stream.due = partition.working_deadline(session, policy.stream_idle_ms)
    if seq == 0:
        stream.first = fingerprint(event.text)
    while True:
        stream.seq_in += 1
        stream.last_event = event.id or ""
        note_judged(partition, session, stream.last_event)
        text = _rejoined(stream, event) if stream.half or event.halves else event.text or ""
        chunk = ChunkContext(partition, policy, session, stream, event, text)
        try:
            shown = "" if stream.would_cut else answers.check_chunk(chunk)
            byte_budget.note_change(session, _STATE_PER_CHAR * len(text))
        except Exception as error:
            shown, chunk.refusal = "", Refusal("deny", partition.out.fault(error))
        if stream.is_observed:
            if chunk.refusal:
                stream.would_cut = chunk.refusal.decision, chunk.refusal.reason
            if event.final:
                _close(partition, session, name, text, event.usage, None, shown)
                return None
            _emit(partition, session, name, stream, text, event.usage).masked = shown
        elif chunk.refusal or event.final:
            _close(partition, session, name, shown, event.usage, chunk.refusal)
            return chunk.refusal
        elif shown or event.usage:
            _emit(partition, session, name, stream, shown, event.usage)
        if stream.seq_in not in stream.early:
            return None
        event = cast(Output, waiting.take_up(session, stream.early.pop(stream.seq_in)))


def cut(partition: Partition, session: Session, name: str, refusal: Refusal) -> None:
    _close(partition, session, name, "", None, refusal)


def time_out(partition: Partition, session: Session, name: str) -> None:
    stream = session.streams[name]
    if not stream.is_observed:
        cut(partition, session, name, Refusal("deny", _gap_in(stream) if stream.early else _ABANDONED))
    elif stream.early:
        _skip_gap(partition, session, name, stream)
    elif stream.due == NEVER:
        _close_unfinished(partition, session, name)
    else:  # It may yet go on, so it stays open for as long as its session does.
        stream.due, stream.would_cut = NEVER, stream.would_cut or ("deny", _ABANDONED)


def note_judged(partition: Partition, session: Session, chunk_id: str) -> None:
    deduplication.record_briefly(session.recent, deduplication.id_hash(chunk_id))
    if session.waiting:
        partition.judged_chunks.append(chunk_id)


def closing_verdict(closed: ClosedStream) -> Verdict:
    return msgspec.json.decode(closed.verdict, type=Verdict)


def _gap_in(stream: Stream) -> Reason:
    return Reason("event.order", "error", f"Chunk {stream.seq_in} of the stream did not come.")


def _skip_gap(partition: Partition, session: Session, name: str, stream: Stream) -> None:
    """In observe mode, go on without the chunks that are missing."""
    stream.would_cut = stream.would_cut or ("deny", _gap_in(stream))
    stream.seq_in = min(stream.early)
    add(
        partition,
        session,
        name,
        stream,
        cast(Output, waiting.take_up(session, stream.early.pop(stream.seq_in))),
    )


def _close_quietest(partition: Partition, session: Session) -> None:
    """In observe mode, make room for another stream. One that was abandoned goes first."""
    observed = [(one.due != NEVER, one.due, name) for name, one in session.streams.items() if one.is_observed]
    if observed:
        _close_unfinished(partition, session, min(observed)[2])


def _close_unfinished(partition: Partition, session: Session, name: str) -> None:
    stream = session.streams[name]
    stream.would_cut = stream.would_cut or ("deny", _ABANDONED)
    _close(partition, session, name, "", None, None, "")


def _emit(
    partition: Partition, session: Session, name: str, stream: Stream, text: str, usage: dict[str, Any] | None
) -> Chunk:
    chunk = Chunk(
        partition.out.next_id(), stream.last_event, session.tenant, session.name, stream.run, stream.agent,
        name, stream.seq_out, text, False, usage,
    )  # fmt: skip
    stream.seq_out += 1
    partition.out.batch.items.append((session.key, chunk))
    return chunk


def _close(
    partition: Partition,
    session: Session,
    name: str,
    text: str,
    usage: dict[str, Any] | None,
    refusal: Refusal | None,
    masked: str | None = None,
) -> None:
    stream = session.streams.pop(name)
    last = _emit(partition, session, name, stream, text, usage)
    last.final, last.reason, last.masked = True, refusal.reason.rule if refusal else None, masked
    byte_budget.give_back(session, len(msgspec.msgpack.encode(stream.states)))
    for early in stream.early.values():
        note_judged(partition, session, waiting.take_up(session, early).id or "")
    policy, where = (
        partition.policies[stream.policy],
        (session.tenant, session.name, stream.run, stream.agent),
    )
    verdict = Verdict("", stream.last_event, *where, "allow", (), stream.policy, name)
    is_unenforced = stream.is_observed and refusal is None
    if is_unenforced and stream.would_cut:
        refusal = Refusal(*stream.would_cut)
    answers.conclude(stream, refusal, policy, verdict)
    judged, verdict = verdict, observing.unenforced(verdict) if is_unenforced else verdict
    details = {"subject": stream.party[0], "by": stream.party[1], "offset": stream.offset}
    partition.out.emit(session.key, verdict, details=details)
    for report in policy.on_event[Output].report:
        whole = Output(
            session=session.name, tenant=session.tenant, agent=stream.agent, subject=stream.party[0]
        )
        run = runs.run_of_stream(stream)
        report(
            Context(partition, policy, session, run, Member(), whole, judged, is_observed=stream.is_observed)
        )
    closed = session.streams_closed
    closed[name] = ClosedStream(stream.run, stream.first, msgspec.json.encode(verdict))
    if len(closed) > CLOSED_STREAMS_KEPT:
        del closed[next(iter(closed))]


def _rejoined(stream: Stream, event: Output) -> str:
    """The chunk's text, with a surrogate pair that was cut in two put together again."""
    before, after = event.halves or (0, 0)
    text = event.text or ""
    if not (text or before or after or event.final):
        return ""
    text = "".join(map(chr, filter(None, (stream.half, before)))) + text
    stream.half = 0 if event.final else after
    return join_halves(text + (chr(after) if after and event.final else ""))
