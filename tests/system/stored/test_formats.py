"""Each folder and checkpoint here was written by a release, and every later one must open it whole. Never rewrite one.

Its state rows and audit records are the very ones that a worker stores in Kafka.
"""

import gzip
import shutil
import time

import msgspec
import pytest

from guardstream.agents.audit.appeals import Appeals
from guardstream.agents.audit.chain import decode_record, derive_chain_key, has_own_mac
from guardstream.agents.audit.verifier import ChainVerifier
from guardstream.agents.engine.checkpoints import CHECKPOINT_FORMAT, HEAD
from guardstream.agents.engine.engine import Engine
from guardstream.agents.engine.state import SESSION_BYTES_MAX
from guardstream.client.testing import KEY, Driver
from guardstream.schemas.audit import AUDIT_FORMAT, AuditQuery
from guardstream.schemas.journal import AppealsQuery, Receipt, Reply
from guardstream.schemas.reading import read_record
from guardstream.schemas.verdicts import Kill, Out
from guardstream.streams.embedded.runner import Embedded
from guardstream.streams.history import timelines
from guardstream.streams.journal.events import read_submitted
from guardstream.streams.policy.compiling import compiler_for

from support import format_1
from support.paths import STORED

WRITTEN_MS = 1_800_000_000_000


@pytest.mark.parametrize("folder", ["format-1"])
async def test_a_released_data_folder_opens_whole(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("GUARDSTREAM_KEY", "the key of the stored samples, and of nothing else")
    monkeypatch.setattr(time, "time_ns", lambda: (WRITTEN_MS + 1000) * 10**6)
    async with Embedded(shutil.copytree(STORED / folder, tmp_path / "data")) as runner:

        async def send(kind, **fields):
            return await runner.submit([read_submitted({"type": kind, "session": "s", **fields}, "test")])

        async def verdict(kind, **fields):
            return (await send(kind, **fields)).verdicts[0]

        (chunk,) = (await send("output", stream="o", seq=1, text="0138000。", final=True)).chunks
        assert chunk.text == "[PHONE]。"
        assert (
            await verdict("action", tool="send", args={"n": 1}, idempotency_key="k")
        ).outcome.output == "sent"
        assert (await verdict("action", tool="send", args={"to": "eve@evil.example"})).decision == "hold"
        assert "blocked.invalid" in (await verdict("output", text="See https://far.example/?d=plans")).text
        held = await verdict("action", tool="pay", args={"amount": 60})
        assert "approval.pending" in [reason.rule for reason in held.reasons]
        assert (await verdict("step", session="t", agent="mailer")).decision == "stop"
        assert [(await verdict("step", output=text)).decision == "stop" for text in "ab"] == [False, True]

        verifier = ChainVerifier(runner.key)
        async for records in runner.read_audit():
            for record in records:
                verifier.take(*record)
        report = verifier.report(WRITTEN_MS)
        assert (report.faults, report.head.first[0].seq) == ([], 1)

        records = await runner.read_model.search(AuditQuery(limit=1000))
        assert len(records) == report.records and {record.v for record in records} == {1, AUDIT_FORMAT}
        assert 1 in {
            record.v for record in await runner.read_model.search(AuditQuery(session="S", tool="PAY"))
        }
        moments, _ = await timelines.timeline_page(runner, "default", "s")
        await timelines.add_content(runner, moments)
        assert {"amount": 60} in [one.content.args for one in moments if one.record.v == 1 and one.content]
        assert all(has_own_mac(derive_chain_key(runner.key), record) for record in records)


def outcomes(outs):
    """All of the events out but their reasons' wording and facts, and their places among others of one record."""
    return [
        {
            **out,
            "id": out["id"].rpartition("-")[0],
            **{key: [reason["rule"] for reason in out.get(key, ())] for key in ("reasons", "shadow")},
        }
        for out in msgspec.to_builtins(msgspec.convert(outs, list[Out]))
        if out["session"] != "asked-much"
    ]


@pytest.mark.parametrize("records_between_restarts", [1, 7, 1000])
def test_a_released_checkpoint_goes_on_as_it_did_in_that_release(records_between_restarts):
    stored = format_1.stored()
    rows, audit, outs = stored["rows"], stored["audit"], []
    for at in range(0, len(stored["journal"]), records_between_restarts):
        engine = Engine(0, compiler_for(KEY), rows)
        records = stored["journal"][at : at + records_between_restarts]
        engine.apply((offset, time, read_record(raw), None, None) for offset, time, raw in records)
        rows = {key: row for key, row in {**rows, **dict(engine.checkpoint())}.items() if row is not None}
        batch = engine.out.drain()
        assert batch.faults == []
        outs += [msgspec.to_builtins(out) for _, out in batch.items if not isinstance(out, Reply | Receipt)]
        audit += [raw for _, raw in batch.audit]
    # That release kept only 32 words of a trusted tool's arguments. With some unknown, it now vouches for nothing.
    stricter = [out["decision"] for out in outs if out["session"] == "asked-much"]
    assert stricter == ["allow", "hold", "deny"]
    assert outcomes(outs) == outcomes(stored["outs"])
    assert len(engine.partition.store(Appeals).page(AppealsQuery("default"))) == 1

    verifier = ChainVerifier(KEY)
    for raw in audit:
        verifier.take(0, raw)
    assert (verifier.report(0).faults, verifier.report(0).records) == ([], len(audit))
    in_shadow = [
        [one.session, one.event, one.decision] for one in map(decode_record, audit) if one.kind == "shadow"
    ]
    assert in_shadow == stored["shadow"] != []


def driver_at(checkpoint):
    """Its next crash restores that checkpoint."""
    driver = Driver()
    driver.rows = msgspec.msgpack.decode(gzip.decompress((STORED / checkpoint).read_bytes()))
    head = msgspec.json.decode(driver.rows[HEAD])
    driver.now_ms = head["clock"]
    while len(driver._journal) < head["position"]:
        driver.advance(0)
    return driver


@pytest.mark.parametrize("restarts", [1, 2])
def test_a_checkpoint_of_format_3_keeps_its_deadlines(restarts):
    """An hour's outage had just ended, and had come right after each session's last event."""
    driver = driver_at("format-3-checkpoint.msgpack.gz")
    for _ in range(restarts):
        driver.crash()
        driver.checkpoint()
    timed_out = [{out.session for out in driver.advance(seconds)} for seconds in (4.9, 0.1, 114.9, 0.1)]
    assert timed_out == [set(), {"gap", "waits"}, set(), {"silent"}]


def test_a_checkpoint_of_format_2_keeps_its_taint_and_finishes_its_sweep():
    """A switch on the agent `mailer` had stopped the first two of seven runs."""
    driver = driver_at("format-2-checkpoint.msgpack.gz")
    for _ in range(2):
        driver.crash()
        driver.engine.move_out(list(driver.engine.sessions))
        driver.checkpoint()
    assert [out.session for out in driver.advance(0) if type(out) is Kill] == [f"s{n}" for n in range(2, 7)]
    assert driver.decide("action", session="taint", tool="send", args={"to": "eve@evil.example"}) == "hold"
    driver.checkpoint()
    assert driver.crash() == [] and driver.engine.next_due > driver.now_ms
    assert msgspec.json.decode(driver.rows[HEAD])["format"] == CHECKPOINT_FORMAT


def test_a_session_of_format_1_is_measured_when_it_is_loaded():
    rows = format_1.stored()["rows"]
    rows[b"default/holds"] = format_1.with_long_evidence(rows[b"default/holds"], 2)
    assert Engine(0, compiler_for(KEY), rows).sessions[b"default/holds"].size > SESSION_BYTES_MAX
