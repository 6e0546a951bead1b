"""A switch on a name that is idle is told apart from one on a name that is mistyped."""

import inspect
import secrets

import msgspec
import pytest

from guardstream.schemas.errors import Unavailable
from guardstream.schemas.reports import KillReport, TargetHistory
from guardstream.service.cli.direct import Direct
from guardstream.service.cli.switches import Scopes, kill, show_kill
from guardstream.service.gateway import switches
from guardstream.streams.history import names

from support.api import Api


@pytest.fixture(autouse=True)
def _patient(monkeypatch):
    monkeypatch.setattr(switches, "LOOK_UP_SECONDS", 30)


async def between_runs(api):
    name, publisher = f"billing-{secrets.token_hex(4)}", api.holder("publisher")
    await publisher.send("step", "s", agent=name)
    await publisher.send("end", "s")
    return name


def shown(report, capsys):
    show_kill(msgspec.convert(report, KillReport))
    return capsys.readouterr().out


async def test_an_agent_between_its_runs_is_no_typo(api, capsys):
    name, responder = await between_runs(api), api.holder("responder")
    idle = await responder.post("switches", scope="agent", target=name)
    assert idle["matched"] is False and idle["last_seen"] and idle["similar"] == []
    assert "was last seen" in shown(idle, capsys)
    for typo in (name[:-1], name.capitalize()):
        report = await responder.post("switches", scope="agent", target=typo)
        assert (report["last_seen"], report["similar"]) == (None, [name])
        assert f"Did you mean {name!r}" in shown(report, capsys)
    elsewhere = await responder.post("switches/check", scope="agent", target=name, session="another")
    assert elsewhere["last_seen"] is None


async def test_only_an_operator_is_told_that_another_tenant_has_the_name(api, capsys):
    name = await between_runs(api)
    report = await api.operator.post("switches", scope="agent", target=name)
    assert (report["last_seen"], report["other_tenants"]) == (None, [api.tenant])
    assert repr(api.tenant) in shown(report, capsys)
    told = await api.holder("responder", tenant="stranger").post("switches/check", scope="agent", target=name)
    assert (told["last_seen"], told["other_tenants"], told["similar"]) == (None, [], [])


async def test_a_name_is_found_although_another_tenant_has_used_it_more_since(engine, monkeypatch):
    monkeypatch.setattr(names, "_RECORDS_READ", 2)
    api = Api(engine)
    name = await between_runs(api)
    for _ in range(3):
        await api.holder("publisher", tenant="busy").send("step", agent=name)
    check = await api.operator.post("switches/check", scope="agent", target=name, tenant=api.tenant)
    assert check["last_seen"] and check["other_tenants"] == ["busy"]


async def test_a_kill_does_not_depend_on_the_history(engine, monkeypatch, capsys):
    async def broken(*_):
        raise Unavailable("The disk is full.")

    monkeypatch.setattr(engine.read_model, "query", broken)
    api = Api(engine)
    name = await between_runs(api)
    report = await api.holder("responder").post("switches", scope="agent", target=name)
    assert "may be between its runs" in shown(report, capsys)
    assert await api.holder("publisher").decide("step", agent=name) == "stop"


async def test_the_command_asks_the_history_if_a_process_without_it_set_the_switch(
    engine, monkeypatch, capsys
):
    async def without_history(*_):
        monkeypatch.setattr(switches, "look_up_target", look_up_target)
        return TargetHistory(is_history_partial=True)

    api, look_up_target = Api(engine), switches.look_up_target
    name = await between_runs(api)
    monkeypatch.setattr(switches, "look_up_target", without_history)
    command = inspect.getclosurevars(kill).nonlocals["command"]
    await command(Direct(engine), Scopes("agent"), "A test", name, api.tenant)
    assert "was last seen" in capsys.readouterr().out


async def test_a_check_knows_every_name_by_which_a_switch_would_revoke_the_caller(engine):
    api = Api(engine)

    async def locks_out(holder, **switch):
        return (await holder.post("switches/check", scope="credential", **switch))["locks_out"]

    rex = api.holder("responder", "rex", "default")
    assert await locks_out(rex, target="rex") and await locks_out(rex, target="rex", tenant="*")
    for harmless in (
        {"target": "bo"},
        {"target": "rex", "tenant": "acme"},
        {"target": "rex", "mode": "read_only"},
    ):
        assert not await locks_out(rex, **harmless)
    assert await rex.get("switches") == []
