"""Switches that reach more sessions than one record can deal with."""

import pytest

from guardstream.agents.engine.idle import IdleSessions
from guardstream.agents.kill_switch import merging, sweep
from guardstream.agents.kill_switch.state import SwitchStore
from guardstream.client.testing import Driver
from guardstream.schemas.verdicts import Kill


@pytest.fixture
def driver(monkeypatch):
    """Six idle sessions, of which a record takes one."""
    monkeypatch.setattr(sweep, "SESSIONS_AT_ONCE", 1)
    monkeypatch.setattr(sweep, "SESSIONS_AT_A_TICK", 1)
    driver = Driver({"tools": {"send": {"effect": "write"}, "pay": {"approval": "required"}}})
    for name in "abcdef":
        driver.send("step", session=name, run="old", subject="ana", agent="mailer")
    driver.engine.move_out(list(driver.engine.sessions))
    return driver


def kill_and_lift(driver, scope, target):
    driver.kill(scope, target)
    driver.resume(scope, target)


def pending(driver):
    return len(driver.engine.partition.store(SwitchStore).pending)


def finish(driver):
    """Returns the sessions and runs that have been stopped."""
    driver.checkpoint()
    driver.crash()
    while driver.engine.next_due <= driver.now_ms:
        driver.advance(0)
    return sorted(f"{out.session} {out.target}" for out in driver.outs if isinstance(out, Kill))


def test_a_lifted_switch_spares_a_run_that_a_deadline_starts_later(driver):
    driver.send("step", session="z", subject="bo", run="other", id="first", after="missing")
    driver.send("step", session="z", subject="ana", run="new", after="first")
    driver.now_ms = driver.engine.sessions[b"default/z"].due - 1
    kill_and_lift(driver, "subject", "ana")
    driver.advance(0.001)
    assert finish(driver) == [f"{name} old" for name in "abcdef"]
    assert driver.decide("step", session="z", subject="ana", run="new", output="On we go.") == "allow"


def test_a_request_that_a_switch_has_yet_to_reach_cannot_be_approved(driver):
    held = [driver.verdict("action", session=name, tool="pay") for name in "yz"]
    driver.kill("tool", "pay")
    assert driver.review(held[1]).status == "unknown"
    assert [driver.latest(one).decision for one in held] == ["deny"] * 2


def test_the_same_switch_again_goes_on_with_the_sessions_that_are_left(driver, monkeypatch):
    unpacked, unpack = [], IdleSessions.unpack
    monkeypatch.setattr(IdleSessions, "unpack", lambda *given: unpacked.append(given[1]) or unpack(*given))
    for _ in range(3):
        kill_and_lift(driver, "agent", "mailer")
    assert pending(driver) == 1
    assert len(finish(driver)) == len(unpacked) == 6


def test_a_switch_takes_the_closing_answer_of_a_run_that_its_budget_has_stopped():
    driver = Driver({"limits": {"steps": 1}})
    assert [driver.decide("step", run="r", output=text) for text in ("One", "Two")] == ["allow", "stop"]
    driver.engine.move_out([b"default/s"])
    kill_and_lift(driver, "run", "r")
    assert driver.decide("output", run="r", text="Goodbye.") == "stop"


def test_too_many_lifted_switches_become_one_that_loses_no_stop(driver, monkeypatch):
    monkeypatch.setattr(merging, "LIFTED_SWEEPS_MAX", 1)
    for name in "wxy":
        driver.send("input", session=name, source="system", text="Be kind.", document="rules")
        driver.send("end", session=name)
    driver.send("step", session="other", tenant="shop", subject="ana")
    for scope, target in ("source", "rules"), ("subject", "ana"), ("agent", "mailer"):
        kill_and_lift(driver, scope, target)
        assert pending(driver) == 1
    assert driver.decide("step", session="new", subject="ana") == "allow"
    assert finish(driver) == [f"{name} old" for name in "abcdef"]
    assert [driver.decide("action", session=name, tool="send") for name in ("y", "new")] == ["hold", "allow"]
