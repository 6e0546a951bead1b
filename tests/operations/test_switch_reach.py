"""A switch reaches all that it names, and nothing else."""

import pytest

from guardstream.client.testing import Driver
from guardstream.schemas.verdicts import Chunk, Kill

from support.driver import rules


@pytest.fixture
def driver():
    return Driver({"tools": {"get": {"effect": "fetch"}}})


@pytest.mark.parametrize("target", ["https://Bad.example/a?b", "bad.example/"])
def test_a_host_may_be_given_as_a_url(driver, target):
    driver.kill("host", target)
    assert rules(driver.verdict("action", tool="get", args={"url": "https://bad.example"})) == ["kill.host"]


def test_a_target_that_nothing_can_be_called_is_refused():
    with pytest.raises(ValueError, match="`target` may have"):
        Kill(scope="tenant", target="x" * 300)


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("step", {}),
        ("end", {}),
        ("input", {"text": "Hi"}),
        ("output", {"stream": "o", "seq": 0, "text": "Hi "}),
    ],
)
def test_a_revoked_credential_cannot_touch_anothers_run(driver, kind, fields):
    run = driver.verdict("input", text="Hello", credential="good").run
    driver.kill("credential", "stolen")
    assert driver.decide(kind, credential="stolen", **fields) == "stop"
    later = driver.verdict("step", output="On we go.", credential="good")
    assert (later.decision, later.run) == ("allow", run)


def test_a_stream_that_outlived_its_run_is_cut(driver):
    session = driver.verdict("input", text="Hello").session
    driver.send("output", stream="o", seq=0, text="One ")
    driver.send("end")
    assert [out.reason for out in driver.kill("session", session) if isinstance(out, Chunk)] == [
        "kill.session"
    ]


def test_switches_are_stored_one_by_one_and_answer_alike_after_a_crash(driver):
    for host in ("b.example", "a.b.example"):
        driver.kill("host", host, reason=host)
    call = {"tool": "get", "args": {"url": "https://a.b.example"}}
    before = driver.verdict("action", **call).reasons
    driver.checkpoint()
    driver.crash()
    assert driver.verdict("action", **call).reasons == before
