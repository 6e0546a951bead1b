"""Events in, and server-sent events out."""

import codecs
import io
import time
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Annotated

import msgspec
from starlette.exceptions import HTTPException
from starlette.responses import Response, StreamingResponse

from guardstream.schemas.errors import GuardstreamError, Unavailable
from guardstream.schemas.events import NAME_CHARS_MAX, Event
from guardstream.schemas.journal import Answer, Unreadable
from guardstream.schemas.splitting import split
from guardstream.schemas.verdicts import Chunk, Verdict
from guardstream.service.gateway.access import Credential
from guardstream.service.gateway.routing import Call, Operation, json_response
from guardstream.streams.feed import Cursor
from guardstream.streams.runner import read

EVENTS_PER_REQUEST_MAX = 10_000

_decode_list = msgspec.json.Decoder(list[msgspec.Raw]).decode


class TokenRequest(msgspec.Struct, forbid_unknown_fields=True):
    seconds: Annotated[int, msgspec.Meta(ge=1, le=3600)] = 300


class BrowserToken(msgspec.Struct):
    token: str
    expires: int
    """In seconds since 1970."""


async def post_events(call: Call) -> Response:
    """Judge one event, or a list of them in order. The tenant is the token's.

    A bad event in a list gets a `deny` in its place. A body that is one bad event gets the same
    answer with status 400 or 413, and an `error`.
    """
    body, tenant = (await call.body()).removeprefix(codecs.BOM_UTF8), call.credential.tenant
    items = _list_items(body)
    if items is None:
        record = read(body, "the request", tenant)
        answer = await call.runner.judge([record])
        if isinstance(record, Unreadable):
            refusal = {"error": record.message, **msgspec.structs.asdict(answer)}
            return json_response(refusal, 413 if record.rule == "event.size" else 400)
        return json_response(answer)
    if len(items) > EVENTS_PER_REQUEST_MAX:
        raise HTTPException(413, f"A request may hold {EVENTS_PER_REQUEST_MAX:,} events at most.")
    return json_response(await call.runner.submit(items, tenant))


async def make_browser_token(call: Call) -> Response:
    """Make a short-lived token with which a browser can read this one session."""
    expires = int(time.time()) + (await call.parsed(TokenRequest)).seconds
    credential = Credential(call.credential.tenant, "browser", "browser", expires, _session(call))
    return json_response(BrowserToken(call.access.sign(credential), expires))


async def follow_session(call: Call) -> Response:
    """A session's chunks and verdicts, from its start or from `Last-Event-ID`.

    With a browser's token, verdicts carry the decision and the rules, and no content.
    """
    session, request = _session(call), call.request
    if call.credential.session not in (None, session):
        raise HTTPException(403, "This token is for another session.")
    cursor = Cursor(request.headers.get("last-event-id") or request.query_params.get("last_event_id", ""))
    return _event_stream(_frames(call, call.credential.tenant, session, cursor))


async def follow_verdicts(call: Call) -> Response:
    """The tenant's verdicts from now on. An admin of the default tenant gets those of every tenant."""
    tenant = None if call.credential.is_operator else call.credential.tenant
    return _event_stream(_frames(call, tenant, None, Cursor()))


def _list_items(body: bytes) -> list[bytes] | None:
    """The items of a list, each still unread. None if the body is not a whole list."""
    if not body.lstrip().startswith(b"["):
        return None
    try:
        return [bytes(item) for item in _decode_list(body)]
    except (ValueError, RecursionError):
        items = []
        try:
            for item in split(io.BytesIO(body).read):
                items += [item.raw] if item.raw else []
                if len(items) > EVENTS_PER_REQUEST_MAX:
                    break
        except GuardstreamError:
            return None
        return items


def _session(call: Call) -> str:
    session: str = call.request.path_params["session"]
    if not 0 < len(session) <= NAME_CHARS_MAX:
        raise HTTPException(400, f"A session's name has 1 to {NAME_CHARS_MAX} characters.")
    return session


async def _frames(
    call: Call, tenant: str | None, session: str | None, cursor: Cursor
) -> AsyncIterator[bytes]:
    try:
        async with aclosing(call.runner.follow(tenant, session, cursor)) as outs:
            async for out in outs:
                if call.credential.is_expired:
                    return
                if out is None:
                    yield b": live\n\n"
                    continue
                if call.credential.role == "browser" and type(out) is Verdict:
                    out = _decision_only(out)
                kind = b"chunk" if type(out) is Chunk else b"verdict"
                yield b"id: %b\nevent: %b\ndata: %b\n\n" % (
                    str(cursor).encode(),
                    kind,
                    msgspec.json.encode(out),
                )
    except Unavailable:
        return  # the reader connects again, and goes on from its last id


def _decision_only(verdict: Verdict) -> Verdict:
    """Built up from what may be shown, so that a field added to verdicts stays hidden."""
    reasons = tuple(msgspec.structs.replace(reason, message="") for reason in verdict.reasons)
    return Verdict(
        verdict.id, verdict.event, verdict.tenant, verdict.session, verdict.run, verdict.agent,
        verdict.decision, reasons, verdict.policy, verdict.stream,
    )  # fmt: skip


def _event_stream(frames: AsyncIterator[bytes]) -> Response:
    headers = {"cache-control": "no-store", "x-accel-buffering": "no"}
    return StreamingResponse(frames, headers=headers, media_type="text/event-stream")


OPERATIONS = [
    Operation("POST", "/v1/events", ("admin", "publisher"), post_events, Answer, takes=Event | list[Event]),
    Operation(
        "POST",
        "/v1/sessions/{session}/token",
        ("admin", "publisher"),
        make_browser_token,
        BrowserToken,
        takes=TokenRequest,
    ),
    Operation(
        "GET",
        "/v1/sessions/{session}/events",
        ("admin", "publisher", "browser"),
        follow_session,
        Verdict | Chunk,
        streams=True,
        query={
            "token": "A browser's token",
            "last_event_id": "In place of the header, on a first connection",
        },
    ),
    Operation("GET", "/v1/verdicts", ("admin",), follow_verdicts, Verdict, streams=True),
]
