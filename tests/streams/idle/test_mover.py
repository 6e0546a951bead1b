"""Which sessions move out, and when."""

import pytest
from msgspec.structs import replace

from guardstream.agents.engine import idle
from guardstream.client.testing import Driver, as_policy
from guardstream.streams.idle import mover
from guardstream.streams.policy.publishing import policy_change


class Process:
    def __init__(self):
        self.driver = Driver()
        self.mover = mover.Mover(self.driver.engine, lambda: self.driver.now_ms / 1000)

    def send(self, names):
        for name in names:
            self.driver.now_ms += 1
            self.driver.send("step", session=name)

    def wait(self, seconds, partitions=1):
        """No record comes meanwhile. Returns the names of the sessions in memory."""
        end = self.driver.now_ms + seconds * 1000
        while self.driver.now_ms < end:
            self.driver.now_ms += round(self.mover.step(partitions) * 1000)
        return "".join(sorted(session.name for session in self.driver.engine.sessions.values()))


@pytest.fixture
def process(monkeypatch):
    monkeypatch.setattr(mover, "SESSIONS_KEPT", 2)
    return Process()


def test_those_idle_longest_go_soon_if_there_are_many_and_the_rest_later(process):
    process.send("dcba")
    assert [process.wait(seconds) for seconds in (4, 3, 290, 10)] == ["abcd", "ab", "ab", ""]


def test_partitions_share_the_number(process):
    process.send("abcd")
    assert process.wait(7, partitions=2) == "d"


def test_a_session_that_came_back_soon_is_given_longer(process):
    process.send("abc")
    assert process.wait(7) == "bc"
    process.send("adef")
    assert process.wait(7) == "af"
    process.wait(25)
    process.send("g")
    assert process.wait(2) == "fg"


def test_a_policy_in_shadow_has_its_copies_moved_too(process):
    process.driver.append(replace(policy_change(as_policy({"limits": {"steps": 3}})), shadow="start"))
    process.send("abcd")
    assert process.wait(7) == "d" and list(process.driver.engine.candidate.sessions) == [b"default/d"]


def test_it_keeps_ahead_of_arrivals(process, monkeypatch):
    monkeypatch.setattr(mover, "_AT_ONCE", 1)
    process.send(f"old{number}" for number in range(30))
    process.wait(5)
    before = process.mover.step(), len(process.driver.engine.sessions)
    process.send("abcdefghij")
    process.mover.step()
    assert 10 < len(process.driver.engine.sessions) < before[1]


def test_a_session_that_cannot_be_packed_is_not_tried_every_second(process, monkeypatch):
    tried = []
    monkeypatch.setattr(idle.IdleSessions, "_pack", lambda _, session, policy: tried.append(session.name))
    process.send("abc")
    assert process.wait(20) == "abc" and sorted(tried) == ["a", "b", "c"]
