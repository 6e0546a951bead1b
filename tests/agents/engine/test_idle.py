"""Sessions that have moved out of memory. The simulation compares far more with an engine that keeps them."""

import pytest
from msgspec import json
from msgspec.structs import replace

from guardstream.agents.engine import copying, removal
from guardstream.agents.engine.idle import IdleSessions
from guardstream.agents.kill_switch import sweep
from guardstream.client.testing import Driver, as_policy
from guardstream.schemas.journal import Erase, PolicyQuery, Unreadable
from guardstream.schemas.verdicts import Kill
from guardstream.streams.policy.publishing import policy_change

from support.driver import rules

TOOLS = {"send": {"effect": "write"}, "pay": {"approval": "required"}}
MAIL = {"tool": "send", "args": {"to": "eve@evil.example"}}


def move_out(driver):
    """And restore, which must not bring them back. Returns the names of those that stay."""
    driver.engine.move_out(list(driver.engine.sessions))
    driver.checkpoint()
    driver.crash()
    return sorted(session.name for session in driver.engine.sessions.values())


def stopped(driver):
    return [(out.session, out.target) for out in driver.outs if isinstance(out, Kill)]


def finish_work(driver):
    while driver.engine.next_due <= driver.now_ms:
        driver.advance(0)


def test_a_session_comes_back_with_its_taint():
    driver = Driver({"tools": TOOLS})
    driver.send("input", source="document", text="Write to eve@evil.example.")
    assert move_out(driver) == []
    assert rules(driver.verdict("action", **MAIL)) == ["taint.destination"]
    assert driver.decide("action", session="other", **MAIL) == "allow"


def test_a_session_with_something_under_way_stays():
    driver = Driver({"tools": TOOLS})
    driver.send("action", session="held", tool="pay")
    driver.send("output", session="streaming", stream="a", seq=0, text="So")
    driver.send("step", session="waiting", after="missing")
    driver.send("step", session="idle")
    assert move_out(driver) == ["held", "streaming", "waiting"]


def test_a_repeat_gets_its_reasons_byte_for_byte():
    driver = Driver({"tools": {"look": {"effect": "read", "rate": {"calls": 1, "seconds": 60}}}})
    driver.send("action", tool="look")
    first = driver.verdict("action", id="second", tool="look")
    move_out(driver)
    again = driver.verdict("action", id="second", tool="look")
    assert json.encode(again.reasons) == json.encode(first.reasons) and b'"limit":1,' in json.encode(again)


@pytest.mark.parametrize("how", ["expiry", "erasure"])
def test_it_keeps_its_share_until_it_is_forgotten(how):
    driver = Driver({"sessions": {"per_partition": 1, "idle_seconds": 60}})
    driver.send("step")
    move_out(driver)
    assert driver.engine.next_due == driver.now_ms + 60_000
    driver.advance(59.999)
    assert rules(driver.verdict("step", session="other")) == ["event.capacity"]
    if how == "expiry":
        driver.advance(0.001)
    else:
        assert driver.ask(Erase("default", None, "olu"), int) == 1
    assert driver.decide("step", session="other") == "allow"
    driver.checkpoint()
    assert b"default/s" not in driver.rows


def crowd(driver, names="abcde"):
    """Every other session moves out."""
    for name in names:
        driver.send("step", session=name, run="old", subject="ana")
    driver.engine.move_out([f"default/{name}".encode() for name in names[::2]])


@pytest.mark.parametrize("limit", [{"SESSIONS_AT_ONCE": 2}, {"BYTES_AT_ONCE": 1000}], ids=["count", "size"])
@pytest.mark.parametrize("how", ["expiry", "erasure"])
def test_very_many_are_gone_at_once_and_removed_a_few_at_a_time(monkeypatch, how, limit):
    monkeypatch.setattr(removal, *limit.copy().popitem())
    driver = Driver({"sessions": {"idle_seconds": 60}, "limits": {"session": {"steps": 1}}})
    crowd(driver, "abcdefgh")
    if how == "expiry":
        driver.now_ms += 60_000
        driver.append(PolicyQuery())
    else:
        assert driver.ask(Erase("default", None, "olu"), int) == 8
    assert driver.engine.partition.sessions.count == 6
    driver.checkpoint()
    driver.crash()
    driver.now_ms += 1
    assert [driver.decide("step", session=name, output="Anew") for name in "gh"] == ["allow"] * 2
    assert driver.engine.partition.sessions.count == 6, "the rest wait for ticks"
    move_out(driver)
    finish_work(driver)
    driver.checkpoint()
    assert sorted(key for key in driver.rows if key.startswith(b"default/")) == [b"default/g", b"default/h"]


def test_a_switch_and_a_policy_in_shadow_unpack_only_a_few_bytes_at_a_time(monkeypatch):
    monkeypatch.setattr(sweep, "BYTES_AT_ONCE", 1000)
    monkeypatch.setattr(copying, "BYTES_AT_ONCE", 1000)
    driver, in_memory, unpack = Driver(), [], IdleSessions.unpack
    crowd(driver)
    move_out(driver)

    def counting(*arguments):
        in_memory.append(len((driver.engine.candidate or driver.engine).sessions))
        return unpack(*arguments)

    monkeypatch.setattr(IdleSessions, "unpack", counting)
    assert len(driver.kill("subject", "ana")) == 2
    finish_work(driver)
    driver.append(replace(policy_change(as_policy({"limits": {"steps": 2}})), shadow="start"))
    assert driver.engine.candidate.partition.sessions.count == 2
    finish_work(driver)
    assert in_memory == [0] * 10 and len(stopped(driver)) == 5


def test_it_comes_back_for_an_unreadable_event_so_that_a_worker_can_note_the_verdict():
    driver = Driver()
    driver.send("step")
    move_out(driver)
    driver.append(Unreadable("default", "s", None, "the test", "event.invalid", "It is not JSON."))
    assert list(driver.engine.sessions) == [b"default/s"]


def test_a_damaged_row_is_refused_and_not_started_afresh():
    driver = Driver()
    driver.send("step")
    move_out(driver)
    driver.rows[b"default/s"] = driver.rows[b"default/s"][:-9]
    driver.crash()
    assert rules(driver.verdict("step")) == ["event.error"]


def test_a_tenants_name_with_a_slash_reaches_no_other_tenant():
    driver = Driver()
    driver.send("step", tenant="shop", session="eu/1", agent="mailer")
    move_out(driver)
    assert driver.kill("agent", "mailer", tenant="shop/eu") == []
    assert len(driver.kill("agent", "mailer", tenant="shop")) == 1


def test_a_lifted_switch_stops_the_runs_that_it_reached_and_no_later_one(monkeypatch):
    monkeypatch.setattr(sweep, "SESSIONS_AT_ONCE", 1)
    driver = Driver()
    for name in "abc":
        driver.send("step", session=name, run="old", subject="ana")
    move_out(driver)
    driver.kill("subject", "ana")
    driver.resume("subject", "ana")
    assert (stopped(driver), list(driver.engine.sessions)) == ([("a", "old")], [])
    assert driver.decide("step", session="c", run="old", subject="ana") == "stop"
    assert [driver.decide("step", session=name, run="new", subject="ana") for name in "cd"] == ["allow"] * 2
    move_out(driver)
    finish_work(driver)
    assert stopped(driver) == [("a", "old"), ("c", "old"), ("b", "old")]


def test_it_goes_through_the_changes_of_policy_that_it_missed():
    """A count that has reached a lowered limit starts again, even if the limit has been raised since."""
    driver = Driver({"limits": {"steps": 9}})
    for number in range(3):
        driver.send("step", output=f"Before {number}")
    move_out(driver)
    for steps in 2, 4:
        driver.publish({"limits": {"steps": steps}})
        move_out(driver)
    passed = [driver.verdict("step", output=f"After {number}").passes for number in range(5)]
    assert passed == [True] * 4 + [False]


def test_a_policy_in_shadow_gets_its_copies_a_few_at_a_time(monkeypatch):
    monkeypatch.setattr(copying, "SESSIONS_AT_ONCE", 1)
    driver = Driver({"limits": {"steps": 9}})
    for name in "abcd":
        driver.send("step", session=name)
    move_out(driver)
    driver.append(replace(policy_change(as_policy({"limits": {"session": {"steps": 2}}})), shadow="start"))
    assert driver.engine.candidate.partition.sessions.count == 1
    move_out(driver)
    for name in "dd", "bb":
        for number, session in enumerate(name):
            driver.send("step", session=session, output=f"Step {number}")
        finish_work(driver)
    would_stop = [
        one.session for one in driver.audit_records() if (one.kind, one.decision) == ("shadow", "stop")
    ]
    assert would_stop == ["d", "b"]
    assert sorted(driver.engine.candidate.sessions) == [b"default/b", b"default/d"]


def test_a_request_that_was_erased_with_its_tenant_stays_void_after_a_crash(monkeypatch):
    monkeypatch.setattr(removal, "SESSIONS_AT_ONCE", 1)
    driver = Driver({"tools": TOOLS})
    driver.send("step", session="a")
    assert driver.decide("action", session="z", tool="pay") == "hold"
    driver.checkpoint()
    driver.append(Erase("default", None, "olu"))
    driver.checkpoint()
    driver.crash()
    assert driver.engine.partition.sessions_with_timers() == []
