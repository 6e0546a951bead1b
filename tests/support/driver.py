"""Drives one engine by hand, through its serialised forms, with a clock that the test moves."""

import json

import msgspec

from guardstream.agents.engine import Engine
from guardstream.schemas.journal import Receipt, Reply, SwitchChange, Tick
from guardstream.schemas.policy import Policy
from guardstream.schemas.reading import read_record
from guardstream.schemas.verdicts import Kill
from guardstream.streams.runner import policy_offer, read

START = 1_900_000_000_000


class Driver:
    def __init__(self, policy=None):
        self.engine, self.rows = Engine(0, b"key"), {}
        self.now, self.journal, self.outs = START, [], []
        self.publish(policy or {"tools": {"*": {"effect": "read"}}})

    def append(self, record, stamp=None):
        self.journal.append((len(self.journal), self.now, msgspec.json.encode(record), stamp))
        outs = self._apply(self.journal[-1:])
        self.outs += outs
        return outs

    def send(self, kind, session="s", **fields):
        """The events out that this one caused."""
        return self.append(read(json.dumps({"type": kind, "session": session, **fields}).encode(), "test"))

    def verdict(self, kind, **fields):
        (verdict,) = [out for out in self.send(kind, **fields) if out["type"] == "verdict"]
        return verdict

    def decide(self, kind, **fields):
        return self.verdict(kind, **fields)["decision"]

    def advance(self, seconds, resumed=False):
        self.now += int(seconds * 1000)
        return self.append(Tick(resumed))

    def publish(self, policy):
        self.append(policy_offer(msgspec.convert(policy, Policy), [])[0])

    def kill(self, scope, target=None, **fields):
        return self.append(SwitchChange(f"{scope}/{target}", Kill(scope=scope, target=target, **fields)))

    def resume(self, scope, target=None):
        return self.append(SwitchChange(f"{scope}/{target}"))

    def checkpoint(self):
        self.rows.update(self.engine.checkpoint())
        self.rows = {key: value for key, value in self.rows.items() if value is not None}

    def crash(self):
        """Restore from the last checkpoint. Returns the events out that are sent again."""
        self.engine = Engine(0, b"key", dict(reversed(self.rows.items())))
        return self._apply(self.journal)

    def _apply(self, entries):
        self.engine.apply(
            (offset, time, read_record(raw), stamp, None) for offset, time, raw, stamp in entries
        )
        items = [item for _, item in self.engine.out.take() if not isinstance(item, Reply | Receipt)]
        return json.loads(msgspec.json.encode(items))


def rules(verdict):
    return [reason["rule"] for reason in verdict["reasons"]]


def shown(outs):
    return "".join(out["text"] for out in outs if out["type"] == "chunk")
