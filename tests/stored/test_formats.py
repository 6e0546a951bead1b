"""Each folder here was written by a release, and every later one must open it whole. Never rewrite one.

Its state rows and audit records are the very ones that a worker stores in Kafka.
"""

import shutil
import time
from pathlib import Path

import pytest

from guardstream.agents.audit import Verifier
from guardstream.streams.embedded import Embedded
from guardstream.streams.runner import read

WRITTEN_MS = 1_800_000_000_000


@pytest.mark.parametrize("folder", ["format-1"])
async def test_a_released_data_folder_opens_whole(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("GUARDSTREAM_KEY", "the key of the stored samples, and of nothing else")
    monkeypatch.setattr(time, "time_ns", lambda: (WRITTEN_MS + 1000) * 10**6)
    async with Embedded(shutil.copytree(Path(__file__).parent / folder, tmp_path / "data")) as runner:

        async def send(kind, **fields):
            return await runner.submit([read({"type": kind, "session": "s", **fields}, "test")])

        async def verdict(kind, **fields):
            return (await send(kind, **fields)).verdicts[0]

        (chunk,) = (await send("output", stream="o", seq=1, text="0138000。", final=True)).chunks
        assert chunk.text == "[PHONE]。"
        assert (
            await verdict("action", tool="send", args={"n": 1}, idempotency_key="k")
        ).outcome.output == "sent"
        assert (await verdict("action", tool="send", args={"to": "eve@evil.example"})).decision == "hold"
        held = await verdict("action", tool="pay", args={"amount": 60})
        assert "approval.pending" in [reason.rule for reason in held.reasons]
        assert (await verdict("step", session="t", agent="mailer")).decision == "stop"
        assert [(await verdict("step", output=text)).decision == "stop" for text in "ab"] == [False, True]

        verifier = Verifier(runner.key)
        async for records in runner.read_audit():
            for record in records:
                verifier.take(*record)
        report = verifier.report(WRITTEN_MS)
        assert (report.faults, report.head.first[0].seq) == ([], 1)
