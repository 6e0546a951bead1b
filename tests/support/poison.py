"""Records that a faulty or a later process could write. They are all about a tenant of their own."""

import json

import msgspec

from guardstream.schemas import journal
from guardstream.schemas.appeals import Appeal
from guardstream.schemas.events import Action, Output, Step
from guardstream.schemas.verdicts import Kill

TENANT = "poison"


def nested(depth):
    return '{"a":' * depth + "1" + "}" * depth


# As JSON text, since some of them cannot be built or written as Python values.
_ODD_VALUES = (
    *("null", "true", "-1", "0", "1e308", "-0.0", str(2**63), str(2**70), '""', '"\\u0000"', '"\\ud800"'),
    *(
        '"a/b"',
        '"*"',
        "[]",
        "{}",
        "[null]",
        '{"": {"": []}}',
        json.dumps("长" * 3000),
        nested(100),
        nested(600),
    ),
)
_HEADERS = (
    ("from", b""),
    ("from", b"\xff" * 5),
    ("from", None),
    ("ticket", b"\xff\xfe"),
    ("ticket", None),
    ("", b""),
)


def event(dice):
    """Gives the tenant's sessions streams, waits and holds, for the other records to act on."""
    where = {"tenant": TENANT, "session": f"p{dice.randrange(3)}"}
    return dice.choice(
        [
            Action(**where, tool="pay", args={"n": dice.randrange(9)}),
            Output(**where, stream=f"s{dice.randrange(9)}", seq=dice.randrange(3), text="Ring 138"),
            Step(**where, after="missing"),
        ]
    )


def control_record(dice, holds):
    """A record of any kind, as bytes, with an odd value in one of its fields."""
    session, hold = dice.choice(holds or [("p0", "0-0-1")])
    appeal = Appeal(
        tenant=TENANT, session=session, event="e", by="olu", decision="allow", rules=[], policy="v"
    )
    record = dice.choice(
        [
            *[journal.Review(TENANT, session, hold, True, "olu", args={"n": 1})] * 4,
            journal.Score(TENANT, session, "e", 0.5),
            journal.Signal(7, 1, TENANT, "agent", None, "denials", 2),
            journal.Erase(TENANT, session, "olu"),
            journal.Unreadable(TENANT, session, "e", "somewhere", "event.json", "Not JSON."),
            journal.SwitchChange(TENANT, Kill(scope="session", tenant=TENANT, target="p2")),
            journal.PolicyChange("odd", {"limits": {"steps": 3}}, shadow=dice.choice(["start", "stop"])),
            journal.AppealFiled(appeal),
            journal.AppealLabelled(TENANT, session, hold, "miss", "olu"),
            journal.SessionQuery(TENANT, session),
            journal.Watch(TENANT, session, "channel", 1, [b"key"]),
            journal.EarlierSpans(TENANT, session, "verdict", [-1, 0, 0]),
            journal.ApprovalsQuery(TENANT, hold),
            journal.ToolsQuery(TENANT, ["pay"], ("admin",), "task"),
            journal.AppealsQuery(TENANT),
            journal.Delivery("pager", "dropped", [hold], "status 500"),
            journal.StatsQuery(TENANT, 1),
            journal.Reveal(TENANT, session, "olu", "why"),
            journal.TokenMinted(TENANT, "ana", "viewer", "olu", 1, ("admin",), session),
        ]
    )
    fields = json.loads(msgspec.json.encode(record))
    target = dice.choice([fields, *(value for value in fields.values() if isinstance(value, dict))])
    # These two say whom a record reaches. Changed, it would rightly act on the other tenants.
    target[dice.choice([name for name in target if name not in ("shadow", "tenant")])] = "ODD"
    return json.dumps(fields).replace('"ODD"', dice.choice(_ODD_VALUES)).encode()


def open_holds(verdicts):
    return [(one["session"], one["hold"]) for one in verdicts if one["tenant"] == TENANT and "hold" in one][
        -5:
    ]


def journal_record(dice, holds):
    """A value and headers. Now and then the value is cut short, is noise, or is missing."""
    value, roll = control_record(dice, holds), dice.random()
    if roll < 0.2:
        value = dice.choice([value[: dice.randrange(len(value))], dice.randbytes(20), b"", None, b"[]"])
    return value, dice.sample(_HEADERS, dice.choice([0, 0, 1, 2]))
