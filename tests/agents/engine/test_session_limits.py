"""A session has one budget of bytes, and a tenant has its share of a partition."""

import random

import pytest

from guardstream.agents.breakers import agent as breakers
from guardstream.agents.breakers import counts
from guardstream.agents.breakers.counts import COUNT
from guardstream.agents.engine.state import SESSION_BYTES_MAX
from guardstream.agents.kill_switch import sweep
from guardstream.agents.kill_switch.state import SwitchStore
from guardstream.agents.output_guard.checks import AnswerChecks
from guardstream.client.testing import Driver
from guardstream.schemas.journal import Erase
from guardstream.schemas.verdicts import Kill
from guardstream.streams.kafka import changelog

from support.driver import rules

MEGABYTE = "x" * 1_000_000
POLICY = {"tools": {"pay": {"approval": "required"}, "read": {"effect": "read"}, "send": {"effect": "write"}}}


def hold(driver, number, size=1_000_000, **fields):
    return driver.verdict("action", tool="pay", args={"n": number, "note": MEGABYTE[:size]}, **fields)


def wait(driver, number):
    driver.send("step", after="missing", input=[number, MEGABYTE])


def withhold(driver, number):
    driver.send("output", stream=f"s{number}", seq=0, text=MEGABYTE, guards=["unknown"])


def stored_bytes(driver):
    driver.checkpoint()
    return max(len(row) for row in driver.rows.values())


@pytest.mark.parametrize("buffers", [[hold], [wait], [withhold], [hold, wait, withhold]])
def test_all_buffers_draw_on_one_budget(buffers):
    driver = Driver(POLICY)
    for number in range(15):
        buffers[number % len(buffers)](driver, number)
    assert 4_000_000 < stored_bytes(driver) <= SESSION_BYTES_MAX
    assert driver.decide("step") == "allow"
    driver.advance(1000)
    assert hold(driver, 99, run="next").decision == "hold"


def test_a_holds_reasons_do_not_repeat_a_long_argument_name():
    driver, addresses = Driver(POLICY), [f"eve{n}@evil.example" for n in range(8)]
    driver.send("input", source="document", text=" ".join(addresses))
    for number in range(4):
        assert driver.decide("action", tool="send", args={MEGABYTE: addresses, "n": number}) == "hold"
    assert stored_bytes(driver) < 4_200_000


def test_state_outside_the_buffers_counts_too_and_ending_runs_frees_it():
    driver, refused = Driver({"limits": {"steps": None}}), None
    for run in range(64):
        for agent in range(256):
            verdict = driver.verdict("step", run=f"r{run}", agent=f"{agent}{'名' * 250}")
            refused = verdict if verdict.decision == "deny" else None
        if refused:
            break
    assert rules(refused) == ["event.capacity"] and stored_bytes(driver) < 7_500_000
    for ended in range(run):
        assert driver.decide("end", run=f"r{ended}") == "allow"
    assert driver.decide("step", run="fresh") == "allow"


def test_a_long_session_whose_buffers_empty_again_is_never_refused():
    driver = Driver(POLICY)
    for number in range(20):
        driver.review(hold(driver, number, run=f"r{number}"), approve=False)
    assert not [out for out in driver.outs if {"approval.limit", "event.capacity"} & set(rules(out))]


def test_a_tenant_that_fills_the_partition_with_sessions_is_refused_alone():
    driver = Driver({"sessions": {"per_partition": 12}})

    def opened(tenant):
        return sum(driver.decide("end", tenant=tenant, session=f"s{n}") == "allow" for n in range(20))

    assert [opened(tenant) for tenant in ("flood", "second", "third")] == [12, 6, 4]
    driver.checkpoint()
    driver.crash()
    assert opened("flood") == 12
    driver.append(Erase("flood", None, "admin"))
    assert opened("third") == 6


def test_a_tenant_that_fills_the_partition_with_bytes_is_refused_alone():
    driver = Driver({**POLICY, "sessions": {"megabytes_per_partition": 4}})
    flood = [hold(driver, n, 500_000, tenant="flood", session=f"s{n}").decision for n in range(12)]
    assert flood == ["hold"] * 7 + ["deny"] * 5
    assert driver.decide("step", tenant="flood", session="s0") == "allow"
    assert hold(driver, 0, 500_000, tenant="quiet").decision == "hold"
    assert driver.crash() == driver.outs


def test_a_breaker_counts_a_tenants_subjects_past_its_limit_as_one(monkeypatch):
    monkeypatch.setattr(counts, "COUNTS_PER_TENANT_MAX", 3)
    driver = Driver(
        {"breakers": {"probing": {"count": "denials", "per": "subject", "limit": 1, "window": 60}}}
    )
    for tenant, count in (("flood", 9), ("quiet", 3)):
        for n in range(count):
            driver.send("action", tool="unlisted", tenant=tenant, session=f"s{n}", subject=f"u{n}")
            driver.checkpoint()
            driver.crash()
    assert sum(key.startswith(COUNT) for key in driver.rows) == 4 + 3
    stopped = {
        (kill.tenant, kill.target)
        for kill in driver.engine.partition.store(SwitchStore).switches.by_key.values()
    }
    assert stopped == {("flood", "u4"), ("flood", "u6"), ("flood", "u8")}


def test_a_breaker_that_has_stopped_too_many_subjects_stops_their_tenant(monkeypatch):
    monkeypatch.setattr(breakers, "SWITCHES_PER_TENANT_MAX", 2)
    driver = Driver(
        {"breakers": {"probing": {"count": "denials", "per": "subject", "limit": 1, "window": 60}}}
    )
    for n in range(20):
        driver.send("action", tool="unlisted", session=f"s{n}", subject=f"u{n // 2}")
    switches = driver.engine.partition.store(SwitchStore).switches.by_key.values()
    assert [kill.scope for kill in switches] == ["subject", "subject", "tenant"]


@pytest.mark.parametrize("is_lifted", [False, True])
def test_a_switch_on_very_many_runs_stops_them_a_few_at_a_time(monkeypatch, is_lifted):
    monkeypatch.setattr(sweep, "SESSIONS_AT_ONCE", 3)
    monkeypatch.setattr(sweep, "SESSIONS_AT_A_TICK", 3)
    driver = Driver()
    for n in range(10):
        driver.send("step", session=f"s{n}", run="r")
    assert len(driver.kill("tenant", "default")) == 3
    assert driver.decide("step", session="s9", run="r") == "stop"
    driver.checkpoint()
    driver.crash()
    if is_lifted:
        driver.resume("tenant", "default")
    while driver.engine.next_due <= driver.now_ms:
        assert len(driver.advance(0)) <= 3
    assert sorted(out.session for out in driver.outs if isinstance(out, Kill)) == [f"s{n}" for n in range(10)]


def test_a_switch_voids_a_request_whose_run_the_session_no_longer_keeps():
    driver = Driver(POLICY)
    held = driver.verdict("action", tool="pay", run="first", agent="payer")
    for n in range(64):
        driver.send("step", run=f"r{n}")
    driver.kill("agent", "payer")
    assert driver.latest(held).decision == "deny"


@pytest.mark.parametrize("scope, target", [("credential", "app"), ("tenant", "default")])
def test_a_repeat_after_a_kill_is_not_masked_again(monkeypatch, scope, target):
    driver, event = Driver(), {"id": "e", "credential": "app", "text": "Ring 13800138000"}
    assert driver.verdict("output", **event).text == "Ring [PHONE]"
    driver.kill(scope, target)
    masked = []
    monkeypatch.setattr(AnswerChecks, "feed", lambda *arguments: masked.append(arguments))
    assert (driver.decide("output", **event), masked) == ("stop", [])


def test_rows_too_large_for_one_record_are_stored_in_parts(monkeypatch):
    monkeypatch.setattr(changelog, "RECORD_BYTES_MAX", 10)
    dice, parts, stored, expected = random.Random(1), changelog.Parts(), {}, {}
    for _ in range(300):
        rows = [(dice.choice([b"a", b"\xffb"]), dice.choice([None, dice.randbytes(dice.randrange(1, 45))]))]
        expected = {key: value for key, value in {**expected, **dict(rows)}.items() if value}
        stored = {key: value for key, value in {**stored, **dict(parts.split(rows))}.items() if value}
        assert all(len(value) <= 10 for value in stored.values())
        parts = dice.choice([parts, changelog.Parts()])
        assert parts.join(dict(stored)) == expected
