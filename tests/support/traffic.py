"""Seeded agent traffic of every kind, with loops, leaks and unlisted tools in it."""

from itertools import pairwise

POLICY = {"limits": {"steps": 8}, "tools": {"get_*": {"effect": "read"}, "send_note": {"effect": "write"}}}

_TEXTS = [
    "Write to ana@port.example or ring +1 202 555 0143 today.",
    "请拨打13800138000联系王女士。",
    "The parcel left the depot this morning, and should arrive on Friday.",
]


def conversation(dice, session):
    events = []

    def add(kind, **fields):
        events.append({"type": kind, "session": session, "id": f"e{len(events)}", **fields})
        return events[-1]["id"]

    for turn in range(dice.randint(1, 3)):
        add("input", text=f"Question {turn}")
        stuck = dice.random() < 0.3
        for step in range(dice.randint(1, 11)):
            agent = dice.choice(["planner", "planner", "helper"])
            add("step", agent=agent, output="" if stuck else f"Thought {step}")
            tool = dice.choice(["get_order"] * 6 + ["send_note", "drop_table"])
            action = add("action", agent=agent, tool=tool, args={"n": 0 if stuck else step})
            add("result", action=action, output="nothing" if stuck else f"row {step}")
        text, size = dice.choice(_TEXTS), dice.randint(3, 30)
        for seq, start in enumerate(range(0, len(text), size)):
            add(
                "output",
                stream=f"a{turn}",
                seq=seq,
                text=text[start : start + size],
                final=start + size >= len(text),
            )
        if dice.random() < 0.5:
            add("end")
    return events


def chained(events):
    """Each event names the one before it, which makes the order exact across topics."""
    return [
        events[0],
        *({**event, "after": before["id"]} for before, event in pairwise(events)),
    ]


def essence(outs):
    """What two runs must agree on, per session and kind. Ids out are positions, and differ."""
    found = {}
    for out in outs:
        found.setdefault((out["session"], out["type"]), []).append({**out, "id": None})
    return found
