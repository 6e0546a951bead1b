import json

import pytest
from typer.testing import CliRunner

from guardstream.schemas.errors import GuardstreamError
from guardstream.service.cli.main import app

from support.forked import cli
from support.paths import EXAMPLES


def ids(*words):
    done = CliRunner().invoke(app, ["explain", *words, "--json"], catch_exceptions=False)
    return [one["id"] for one in json.loads(done.stdout)]


def test_a_rule_is_explained_with_its_agent_its_tuning_and_its_waivers():
    shown = cli("explain", "Url.Host").stdout
    assert shown.startswith("url.host, raised by the action gate\n")
    assert "`urls.allow`" in shown and "shadow: [url.host]" in shown and "--exception" in shown


def test_no_waiver_is_offered_for_a_switch():
    shown = cli("explain", "kill.agent").stdout
    assert "cannot run in shadow" in shown and "--exception" not in shown


@pytest.mark.parametrize(
    ("typed", "found"),
    [
        ("PII.EMAIL", ["pii.email"]),
        ("pii.my_own_kind", ["pii.*"]),
        ("pii.bank", ["pii.*"]),
        ("custom.Allowance", ["custom.*"]),
        ("custom.unknown", ["custom.unknown"]),
        ("breaker.noisy", ["breaker.*"]),
        ("kill.run", ["kill.run"] * 2),
        *(
            (
                typed,
                [f"path.{name}" for name in "credentials invalid named outside sensitive startup".split()],
            )
            for typed in ("path", "path.", "PATH.*")
        ),
        ("custom.*", ["custom.*", "custom.late", "custom.unknown"]),
        ("loop.c*", ["loop.call", "loop.cycle"]),
        ("tool.key", ["tool.key_reused"]),
    ],
)
def test_ids_patterns_and_families_are_found(typed, found):
    assert ids(typed) == found


def test_with_no_argument_every_family_is_listed():
    assert {"loop.call", "event.overload", "url.size", "tool.changed", "input.attachment_size"} < set(ids())


@pytest.mark.parametrize(
    ("typed", "meant"), [("loop.cal", "loop.call"), ("lop", "loop"), ("unlisted", "tool.unlisted")]
)
def test_a_typo_gets_the_nearest_id(typed, meant):
    with pytest.raises(GuardstreamError, match=f"Did you mean `{meant}`"):
        ids(typed)


def test_an_unknown_rule_exits_with_2():
    done = cli("explain", "budget.stpes", "--json")
    assert (done.returncode, done.stdout) == (2, "") and "`budget.steps`" in done.stderr


def test_a_misspelt_kind_that_a_pattern_covers_still_gets_a_hint():
    assert "Did you mean `pii.email`?" in cli("explain", "pii.emial").stdout


def test_a_replay_points_to_explain_only_if_it_shows_rules():
    assert "guardstream explain" in cli("replay", EXAMPLES / "events.jsonl").stdout
    quiet = cli("replay", "-", stdin=b'{"type": "input", "session": "s", "text": "Hello"}').stdout
    assert "1 verdict" in quiet and "guardstream explain" not in quiet
