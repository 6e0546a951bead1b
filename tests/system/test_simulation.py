"""A quick run of the simulation, and proof that its checker can fail."""

from collections import Counter

import pytest

from guardstream.agents.approvals import holds
from guardstream.agents.engine import adjustments, engine
from guardstream.agents.kill_switch.state import SwitchStore
from guardstream.agents.output_guard.state import ANSWER
from guardstream.streams.idle.sqlite_store import SqliteStore
from guardstream.streams.kafka.sink import Sink

from support import simulation
from support.simulation import simulate, simulate_moving


def test_seeds():
    seen = sum(map(simulate, range(20)), Counter())
    assert min(seen[what] for what in ("repeats", "tokens", "kills", "errors", "chosen")) > 10


def checkpoints_ahead_of_verdicts(patch):
    async def no_wait(self):
        pass

    patch.setattr(Sink, "flush", no_wait)


def no_fencing(patch):
    real = simulation.Changelog.commit

    async def commit(self, rows, offsets):
        self.epoch = self.world.epoch
        await real(self, rows, offsets)

    patch.setattr(simulation.Changelog, "commit", commit)


def forgets(what):
    def break_it(patch):
        real = engine.Engine._restore

        def restore(self, *rows):
            real(self, *rows)
            what(self)

        patch.setattr(engine.Engine, "_restore", restore)

    return break_it


def drop_held_text(restored):
    for session in restored.sessions.values():
        for stream in session.streams.values():
            ANSWER.clear(stream)


def tokens_are_not_spent(patch):
    patch.setattr(holds, "spend", lambda *_: None)


@pytest.mark.parametrize(
    "fault",
    [
        checkpoints_ahead_of_verdicts,
        no_fencing,
        tokens_are_not_spent,
        forgets(lambda restored: restored._head.marks.clear()),
        forgets(lambda restored: restored.partition.store(SwitchStore).switches.by_key.clear()),
        forgets(lambda restored: setattr(restored.out.audit, "mac", "")),
        forgets(drop_held_text),
    ],
    ids=["no flush", "no fencing", "tokens", "copies", "switches", "audit head", "held text"],
)
def test_a_broken_engine_is_caught(monkeypatch, fault):
    fault(monkeypatch)
    with pytest.raises(AssertionError, match=r"seed \d+: AssertionError"):
        for seed in range(300):
            simulate(seed)
    monkeypatch.undo()
    assert simulate(seed), "the same seed passes once the engine is whole"


def test_moving_sessions_out_changes_nothing():
    assert sum(map(simulate_moving, range(5)), Counter())["idle"] > 1000
    assert all(simulate(seed, with_visitors=True) for seed in range(4))


@pytest.mark.parametrize(
    "owner, name, broken",
    [
        (SqliteStore, "places", lambda *_: iter(())),
        (SqliteStore, "next_keys", lambda *_: []),
        (adjustments.Adjustments, "catch_up", lambda *_: None),
    ],
    ids=["switches", "erasure", "policies"],
)
def test_an_engine_that_overlooks_idle_sessions_is_caught(monkeypatch, owner, name, broken):
    monkeypatch.setattr(owner, name, broken)
    with pytest.raises(AssertionError, match=r"seed \d+: "):
        for seed in range(300):
            simulate_moving(seed)
