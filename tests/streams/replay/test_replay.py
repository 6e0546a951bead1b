"""`guardstream replay` and `demo`."""

import gzip
import json
import os
import pty
import subprocess

import msgspec
import pytest

from guardstream.agents.policy import Policy
from guardstream.agents.step_counter.settings import Limits
from guardstream.schemas.events import Step
from guardstream.schemas.verdicts import Verdict
from guardstream.streams.policy.compiling import compile_policy
from guardstream.streams.replay import replayer

from support.driver import rules, shown
from support.forked import cli
from support.paths import EXAMPLES
from support.processes import GUARDSTREAM

POLICY = EXAMPLES / "policy.yaml"
EVENTS = [json.loads(line) for line in (EXAMPLES / "events.jsonl").read_text().splitlines()]


def lines(values, end="\n"):
    return "".join(json.dumps(value, ensure_ascii=False) + end for value in values).encode()


def replay(content):
    done = cli("replay", "-", "--json", "--policy", POLICY, stdin=content)
    assert (done.returncode, done.stderr) == (0, "")
    return [json.loads(line) for line in done.stdout.splitlines()]


def decisions(outs):
    return [out["decision"] for out in outs if out["type"] == "verdict"]


def looping_chat():
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Hi"}]},
    ]
    for arguments in ('{"a": 1, "b": 2}', '{"b": 2, "a": 1}', '{"a":1,"b":2}'):
        call = {"id": "same", "type": "function", "function": {"name": "get_order", "arguments": arguments}}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": "same", "content": "not found"})
    return [*messages, {"role": "assistant", "content": "Write to help@shop.example"}]


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(lines(EVENTS)),
        b"\xef\xbb\xbf\r\n" + lines(EVENTS, "\r\n\r\n"),
        lines(EVENTS, "\r").rstrip(),
        json.dumps(EVENTS).encode(),
        json.dumps(EVENTS, indent=2).encode(),
        b"[\n" + lines(EVENTS, ",\n")[:-2] + b"\n]",
        "\n".join(json.dumps(event, indent=1) for event in EVENTS).encode(),
        lines([EVENTS[:4], EVENTS[4:]]),
    ],
    ids=["gzip", "windows", "cr", "array", "indented", "one a line", "concatenated", "lists"],
)
def test_every_form_of_a_file_gives_the_same_result(content):
    outs = replay(content)
    assert decisions(outs) == ["allow"] * 6 + ["stop", "allow", "deny", "allow"]
    assert shown(outs) == "请拨打[PHONE]。"


@pytest.mark.parametrize(
    ("content", "count"),
    [
        (json.dumps(looping_chat(), indent=1).encode(), 1),
        (lines(looping_chat()), 1),
        (json.dumps({"model": "m", "messages": looping_chat()}, indent=1).encode(), 1),
        (lines([looping_chat()] * 2), 2),
        (lines([{"id": "same", "messages": looping_chat()}] * 2), 2),
        (json.dumps([{"messages": looping_chat()}] * 2).encode(), 2),
        (json.dumps([looping_chat()] * 2).encode(), 2),
    ],
    ids=["list", "lines", "record", "lists", "records", "array of records", "array of lists"],
)
def test_transcripts(content, count):
    outs = replay(content)
    assert decisions(outs) == (["allow"] * 10 + ["stop", "stop", "allow"]) * count
    assert shown(outs) == "Write to [EMAIL]" * count


def test_the_summary_says_which_runs_were_stopped_where_and_why(tmp_path):
    (path := tmp_path / "chats.jsonl").write_bytes(
        lines([{"id": "chat\x1b[2J-7", "messages": looping_chat()}]) + b"{\n"
    )
    summary = cli("replay", path, "--policy", POLICY).stdout
    assert f"stopped run chat\\x1b[2J-7#1 at {path}:1, message 8" in summary
    assert "loop.call: The same call to `get_order`" in summary
    assert f"refused {path}:2: The event is not JSON" in summary
    assert "1 run stopped, 1 unreadable event" in summary


def test_a_terminal_gets_a_progress_bar():
    ours, theirs = pty.openpty()
    command = [GUARDSTREAM, "replay", EXAMPLES / "events.jsonl", "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=theirs, env={**os.environ, "TERM": "xterm"})
    assert b"events.jsonl" in os.read(ours, 1 << 16) and done.stdout.startswith(b'{"type":"verdict"')


def test_bad_lines_are_refused_by_number_even_the_first():
    outs = replay(
        b'{"type": "step",\n' + lines([EVENTS[0], {"type": "step", "session": "s", "time": "01/02/2030"}])
    )
    assert decisions(outs) == ["deny", "allow", "deny"]
    assert "stdin:1" in outs[0]["reasons"][0]["message"] and "$.time" in outs[2]["reasons"][0]["message"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (None, "No such file"),
        (gzip.compress(lines(EVENTS))[:-20], "ended before"),
        (json.dumps(EVENTS, indent=1).encode()[:-30], "breaks off"),
        (lines(EVENTS).decode().encode("utf-16"), "UTF-8"),
        (b"type,session\nstep,s\n", "not JSON"),
    ],
    ids=["missing", "cut gzip", "cut array", "utf-16", "csv"],
)
def test_a_file_that_cannot_be_read_exits_with_2(tmp_path, content, expected):
    path = tmp_path / "events"
    if content is not None:
        path.write_bytes(content)
    done = cli("replay", path)
    assert done.returncode == 2 and str(path) in done.stderr and expected in done.stderr


def test_time_rules_apply_only_where_there_are_times():
    def events(*times):
        pair = [{"type": "step", "id": "b", "after": "a"}, {"type": "step", "id": "a"}]
        other = {"type": "end", "session": "other", "time": "2040-01-01T00:00:00Z"}
        first, second = (
            {**event, "session": "s", "time": time} for event, time in zip(pair, times, strict=True)
        )
        return lines([first, other, second])

    assert decisions(replay(events(None, None))) == ["allow"] * 3
    assert decisions(replay(events("2030-01-01T00:00:00Z", "2030-01-01 08:00:04+08:00"))) == ["allow"] * 3
    assert decisions(replay(events("2030-01-01T00:00:00Z", "2030-01-01t00:00:06z"))) == [
        "allow",
        "deny",
        "allow",
    ]


def test_waits_and_streams_end_with_the_input():
    outs = replay(lines([{"type": "step", "session": "s", "after": "x"}, EVENTS[-2]]))
    assert [rules(out) for out in outs if out["type"] == "verdict"] == [["event.order"], ["output.abandoned"]]
    assert shown(outs) == "请拨打"


def test_quiet_sessions_leave_memory_and_come_back_whole(monkeypatch):
    monkeypatch.setattr(replayer, "_SESSIONS_IN_MEMORY", 10)
    replaying = replayer.Replayer(compile_policy(Policy(limits=Limits(steps=1))))
    for n in range(200):
        replaying.feed(Step(session=f"s{n % 100}"), "test")
        assert len(replaying._sessions) <= 12
    replaying.finish()
    assert (
        decisions(msgspec.to_builtins([item for _, item in replaying.take()]))
        == ["allow"] * 100 + ["stop"] * 100
    )


def test_a_session_that_has_expired_leaves_nothing_behind(monkeypatch):
    monkeypatch.setattr(replayer, "_SESSIONS_IN_MEMORY", 4)
    replaying = replayer.Replayer(compile_policy(Policy(limits=Limits(steps=1))))
    for month, names in (("01", "abcd"), ("03", "aefghijka")):
        for name in names:
            replaying.feed(Step(session=name, time=f"2030-{month}-01T00:00:00Z"), "test")
    assert [item.decision for _, item in replaying.take() if type(item) is Verdict] == ["allow"] * 12 + [
        "stop"
    ]


def test_the_demo(tmp_path):
    done = cli("demo", cwd=tmp_path, GUARDSTREAM_KEY=None)
    assert done.returncode == 0 and not list(tmp_path.iterdir())
    assert "loop.call" in done.stdout and "kill.agent" in done.stdout
    assert "the reader saw: You can reach Ms Wang on [PHONE] after nine." in done.stdout
