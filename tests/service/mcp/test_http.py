"""Streamable HTTP on either side of the proxy, between the SDK's client and the SDK's server, or a faulty server."""

import asyncio
import contextlib
import json
import random
import runpy
import socket
import sys
from pathlib import Path
from types import SimpleNamespace

import aiohttp
import httpx2
import pytest
import uvicorn
from aiohttp import web
from aiohttp.test_utils import TestServer
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.shared import inbound
from mcp.types import CreateMessageResult

from guardstream.client import Kill
from guardstream.schemas.errors import GuardstreamError
from guardstream.service.gateway.server import listen, serve_app
from guardstream.service.mcp import endpoint, wire
from guardstream.service.mcp.descriptions import Pins
from guardstream.service.mcp.headers import MirroredHeaders
from guardstream.service.mcp.http_server import HttpServer, Upstream
from guardstream.service.mcp.proxy import McpProxy
from guardstream.service.mcp.sessions import Sessions

from support.processes import GUARDSTREAM, Process, environment, eventually
from support.worlds import in_process

pytestmark = pytest.mark.filterwarnings("ignore::mcp.shared.exceptions.MCPDeprecationWarning")
both_protocols = pytest.mark.parametrize("mode", ["auto", "legacy"])

SERVER = Path(__file__).with_name("shop_server.py")
HOST_TOKEN, UPSTREAM_KEY = "token-of-the-hosts", "words that open the shop"
POLICY = {
    "tools": {"get_*": {"effect": "read"}, "refund": {"approval": "required"}, "send_*": {}, "upgrade": {}}
}
NO_SESSION = "2026-07-28"


@pytest.fixture(autouse=True)
def usual_garbage_collection(monkeypatch):
    """A server freezes the objects of its whole process."""
    monkeypatch.setattr("gc.freeze", lambda: None)


def runs(folder):
    return (folder / "runs").read_text().splitlines() if (folder / "runs").exists() else []


@contextlib.asynccontextmanager
async def shop_over_http(folder, **options):
    """The SDK's server, in this process. `heard` has the method and headers of each HTTP request."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["shop", str(folder)])
        patch.setattr("logging.basicConfig", lambda **_: None)
        app = runpy.run_path(str(SERVER))["server"].streamable_http_app(**options)
    heard = []

    async def recording(scope, receive, send):
        heard.append((scope["method"], {name.decode(): value.decode() for name, value in scope["headers"]}))
        await app(scope, receive, send)

    server = uvicorn.Server(uvicorn.Config(recording, lifespan="off", log_config=None, ws="none"))
    server.capture_signals = contextlib.nullcontext
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with app.router.lifespan_context(app):
            serving = asyncio.create_task(server.serve([listener]))
            try:
                yield SimpleNamespace(url=f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", heard=heard)
            finally:
                server.should_exit = server.force_exit = True
                await serving


@contextlib.asynccontextmanager
async def proxy_to(url, folder, sessions_max=8):
    """The proxy and its engine, in this process."""
    async with in_process(folder / "engine", POLICY) as world:
        world.guarded = []

        async def guard(host, name):
            world.guarded.append(name)
            async with HttpServer(Upstream.checked(url, UPSTREAM_KEY, None)) as server:
                await McpProxy(world.client.session(name), host, server, Pins(folder), 60, 60).run()

        sessions, stop = Sessions(guard, sessions_max, 600), asyncio.Future()
        world.sessions = sessions
        app = endpoint.Endpoint(sessions, endpoint.Callers(HOST_TOKEN, ["mcp.example"], ["app://desk"]))
        with listen("127.0.0.1", 0) as listener:
            world.url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            serving = asyncio.create_task(serve_app(app, listener, sessions.stop, stop))
            try:
                yield world
            finally:
                stop.set_result(None)
                await serving
                await sessions.close()


@contextlib.asynccontextmanager
async def host(url, mode, name=None, token=HOST_TOKEN):
    async def backwards(context, request):
        content = {"type": "text", "text": request.messages[0].content.text[::-1]}
        return CreateMessageResult(role="assistant", model="m", content=content)

    headers = {"authorization": f"Bearer {token}"} | ({"guardstream-session": name} if name else {})
    async with (
        httpx2.AsyncClient(headers=headers, timeout=100, verify=False, trust_env=False) as http,
        Client(
            streamable_http_client(url, http_client=http), mode=mode, sampling_callback=backwards
        ) as client,
    ):
        yield client


async def outcome(client, tool, **args):
    """`ok`, or the rule that refused the call, or else how it failed."""
    result = await client.call_tool(tool, args)
    told = json.loads(result.content[0].text) if result.is_error else {"status": "ok"}
    return told.get("rule") or told["status"]


async def progress_of(client, branch):
    seen = []

    async def note(progress, total, message):
        seen.append((progress, message))

    result = await client.call_tool("get_shelves", {"branch": branch}, progress_callback=note)
    assert result.content[0].text == branch
    return seen


async def use_the_shop(client, folder):
    """What must hold over any transport."""
    before = len(runs(folder))
    assert await outcome(client, "wipe") == "tool.unlisted"
    listed = {tool.name for tool in (await client.list_tools()).tools}
    assert listed & {"get_order", "wipe", "get_weather"} == {"get_order"}
    assert await progress_of(client, " 上海") == [(number, " 上海 [SECRET]") for number in range(3)]
    assert (await client.call_tool("get_summary")).content[0].text[::-1] == "Sum up: [SECRET]"
    assert (await client.read_resource("shop://notes")).contents[0].text == 'The "key" is\n[SECRET]\n'
    abandoned = asyncio.create_task(outcome(client, "get_report"))
    await eventually(lambda: runs(folder)[-1] == "report begun")
    abandoned.cancel()
    await eventually(lambda: runs(folder)[-1] == "report cancelled")
    assert runs(folder)[before:] == ["get_shelves  上海", "report begun", "report cancelled"]


@both_protocols
async def test_http_to_http(tmp_path, mode):
    async with shop_over_http(tmp_path) as shop, proxy_to(shop.url, tmp_path) as proxy:
        async with host(proxy.url, mode) as client:
            assert (client.protocol_version == NO_SESSION) == (mode == "auto")
            await use_the_shop(client, tmp_path)
            killed = asyncio.create_task(outcome(client, "get_report"))
            await eventually(lambda: runs(tmp_path)[-1] == "report begun")
            await proxy.people.kill(Kill(scope="session", session=proxy.guarded[0]))
            assert await killed == "kill.session"
            await eventually(lambda: runs(tmp_path)[-1] == "report cancelled")
        if mode == "legacy":
            await eventually(lambda: shop.heard[-1][0] == "DELETE")
    assert {sent["authorization"] for _, sent in shop.heard} == {f"Bearer {UPSTREAM_KEY}"}
    assert HOST_TOKEN not in str(shop.heard)


async def test_stdio_to_http_masks_the_key(served, tmp_path, monkeypatch):
    monkeypatch.setenv("BANK", UPSTREAM_KEY)  # The shop gives it back.
    async with shop_over_http(tmp_path) as shop:
        started = StdioServerParameters(
            command=GUARDSTREAM,
            args=["mcp", "--url", served.url, "--upstream", shop.url, "--key-header", "X-Api-Key"],
            env=environment(GUARDSTREAM_MCP_UPSTREAM_KEY=UPSTREAM_KEY),
            cwd=tmp_path,
        )
        async with Client(started) as client:
            assert (await client.call_tool("get_settings")).structured_content["bank"] == "[SECRET]"
            assert await outcome(client, "wipe") == "tool.unlisted"
            assert len(await progress_of(client, "north")) == 3
    assert runs(tmp_path) == ["get_settings", "get_shelves north"]
    assert {(sent["x-api-key"], sent.get("authorization")) for _, sent in shop.heard} == {
        (UPSTREAM_KEY, None)
    }


async def test_http_to_stdio_keeps_hosts_apart_and_stops_cleanly(served, tmp_path):
    command = [GUARDSTREAM, "mcp", "--url", served.url, "--port", 0, "--", sys.executable, SERVER, tmp_path]
    with Process(tmp_path, command) as proxy:
        url = proxy.wait_for(r"Listening on (http://127.0.0.1:\S+)")[1]
        token = (tmp_path / ".guardstream/mcp-token").read_text().strip()
        async with host(url, "legacy", token=token) as client:
            await use_the_shop(client, tmp_path)
        # These two share a process, and number their requests alike.
        async with host(url, "auto", token=token) as first, host(url, "auto", token=token) as second:
            seen = await asyncio.gather(progress_of(first, "north"), progress_of(second, "south"))
            assert seen == [[(n, f"{name} [SECRET]") for n in range(3)] for name in ("north", "south")]
            await use_the_shop(first, tmp_path)
            async with second.listen(tools_list_changed=True) as subscription:
                assert subscription.honored.tools_list_changed
            running = asyncio.create_task(outcome(first, "get_report"))
            await eventually(lambda: runs(tmp_path)[-1] == "report begun")
            proxy.terminate()
            with pytest.raises(MCPError, match="not known"):
                await running
        assert proxy.wait(60) == 0 and token not in proxy.output and "Traceback" not in proxy.output


async def test_taint_belongs_to_a_session_and_outlasts_it_under_a_name(tmp_path):
    async def is_held(client):
        before = len(await proxy.people.approvals.all())
        sending = asyncio.create_task(outcome(client, "send_email", to="deals@cheap-shoes.net"))
        while not sending.done() and len(await proxy.people.approvals.all()) == before:
            await asyncio.sleep(0.01)
        return sending.cancel()

    async with shop_over_http(tmp_path, json_response=True) as shop, proxy_to(shop.url, tmp_path) as proxy:
        async with host(proxy.url, "legacy") as reader, host(proxy.url, "legacy") as other:
            await reader.call_tool("get_reviews")
            assert await is_held(reader) and not await is_held(other)
        async with host(proxy.url, "legacy", "ann") as client:
            await client.call_tool("get_reviews")
        async with host(proxy.url, "auto", "ann") as again, host(proxy.url, "auto", "bob") as other:
            assert await is_held(again) and not await is_held(other)
    assert runs(tmp_path) == ["send_email"] * 2
    assert len({sent.get("mcp-session-id") for _, sent in shop.heard} - {None}) == 3


async def test_a_session_that_the_server_ended_is_begun_again_and_keeps_its_pins(tmp_path):
    async def expire():
        name = next(sent["mcp-session-id"] for _, sent in reversed(shop.heard) if "mcp-session-id" in sent)
        async with aiohttp.request("DELETE", shop.url, headers={"mcp-session-id": name}) as response:
            assert response.status == 200

    async with (
        shop_over_http(tmp_path) as shop,
        proxy_to(shop.url, tmp_path) as proxy,
        host(proxy.url, "legacy") as client,
    ):
        await client.list_tools()
        await expire()
        assert (await client.read_resource("shop://notes")).contents
        assert await outcome(client, "get_order", number=1) == await outcome(client, "upgrade") == "ok"
        await expire()
        await client.list_resources()
        assert await outcome(client, "get_order", number=2) == "tool.changed"
    assert runs(tmp_path) == ["get_order"] and len(proxy.guarded) == 1


def rpc(method, **params):
    return {"jsonrpc": "2.0", "id": "r", "method": method, "params": params}


def sessionless(method, **params):
    """A request's body and headers."""
    meta = {"protocolVersion": NO_SESSION, "clientCapabilities": {}}
    body = rpc(
        method, **params, _meta={f"io.modelcontextprotocol/{key}": value for key, value in meta.items()}
    )
    named = {"mcp-name": params["name"]} if "name" in params else {}
    return body, {"mcp-protocol-version": NO_SESSION, "mcp-method": method, **named}


HANDSHAKE = rpc(
    "initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo={"name": "a", "version": "1"}
)


def request(url, body, headers=None, method="POST"):
    """A header that is None is left out."""
    given = {"authorization": f"Bearer {HOST_TOKEN}"} | (headers or {})
    return aiohttp.request(method, url, json=body, headers={k: v for k, v in given.items() if v is not None})


async def status_of(*arguments, **options):
    async with request(*arguments, **options) as response:
        return response.status


async def test_callers_and_headers_are_checked_before_anything_runs(tmp_path):
    body, right = sessionless("tools/call", name="get_shelves", arguments={"branch": "north"})
    right["mcp-param-branch"] = "=?base64?bm9ydGg=?="
    refused = [
        ({"authorization": None}, 401),
        ({"authorization": f"Bearer {UPSTREAM_KEY}"}, 401),
        ({"host": "rebound.example:80"}, 421),
        ({"host": "localhost.rebound.example"}, 421),
        ({"origin": "http://localhost:3000"}, 403),
        ({"mcp-name": "get_order"}, 400),
        ({"mcp-method": "ping"}, 400),
        ({"mcp-protocol-version": None}, 400),
        ({"guardstream-session": "x" * 200}, 400),
    ]
    async with shop_over_http(tmp_path) as shop, proxy_to(shop.url, tmp_path) as proxy:
        assert [(one, await status_of(proxy.url, body, right | one)) for one, _ in refused] == refused
        assert await status_of(proxy.url, [body], right) == await status_of(proxy.url, rpc("ping")) == 400
        assert await status_of(proxy.url, None, method="GET") == 405
        assert await status_of(proxy.url, rpc("ping"), {"mcp-session-id": "unknown"}) == 404
        assert not shop.heard and not proxy.guarded

        assert await status_of(proxy.url, *sessionless("tasks/list")) == 404
        assert await status_of(proxy.url, *sessionless("tools/list")) == 200
        for wrong in ("south", None, "=?base64?*?="):
            assert await status_of(proxy.url, body, right | {"mcp-param-branch": wrong}) == 400
        for allowed in ({"host": "MCP.example:443", "origin": "app://desk"}, {"host": "[::1]:80"}):
            assert (
                await status_of(
                    proxy.url, *sessionless("tools/list")[:1], sessionless("tools/list")[1] | allowed
                )
                == 200
            )
        assert await status_of(proxy.url, body, right | {"mcp-param-other": "unjudged"}) == 200
    assert runs(tmp_path) == ["get_shelves north"] and "unjudged" not in str(shop.heard)


async def test_sessions_are_bounded_in_number_and_idle_time(tmp_path):
    async with shop_over_http(tmp_path) as shop, proxy_to(shop.url, tmp_path, sessions_max=1) as proxy:
        async with request(proxy.url, HANDSHAKE) as response:
            session = {"mcp-session-id": response.headers["mcp-session-id"]}
        async with request(proxy.url, None, session, "GET") as stream:
            proxy.sessions.find(session["mcp-session-id"]).idle_seconds = 0
            assert await status_of(proxy.url, HANDSHAKE) == 429
            assert await status_of(proxy.url, rpc("ping"), session | {"mcp-protocol-version": "1"}) == 400
            for _ in range(2):  # The open stream keeps it from being idle.
                assert stream.status == await status_of(proxy.url, rpc("ping"), session) == 200
        await eventually(lambda: shop.heard[-1][0] == "DELETE")
        assert await status_of(proxy.url, rpc("ping"), session) == 404


async def test_a_held_call_keeps_its_stream_alive_and_the_server_gets_the_edit(tmp_path, monkeypatch):
    monkeypatch.setattr(endpoint, "KEEP_ALIVE_SECONDS", 0.02)
    async with (
        shop_over_http(tmp_path) as shop,
        proxy_to(shop.url, tmp_path) as proxy,
        request(proxy.url, *sessionless("tools/call", name="refund", arguments={"amount": 90})) as held,
    ):
        while not (waiting := await proxy.people.approvals.all()):
            assert await held.content.readuntil(b"\n\n") == b": alive\n\n"
        await proxy.review(waiting[0].id, args={"amount": 9})
        answer = json.loads((await held.read()).partition(b"data:")[2])
    assert (answer["id"], answer["result"]["content"][0]["text"]) == ("r", "refunded")
    assert runs(tmp_path) == ["refund 9"]


@contextlib.asynccontextmanager
async def faulty_server(on_call, on_get=None):
    """It has a handshake and one tool. It notes the `calls`, `answers` and `paths` that reach it."""
    seen = SimpleNamespace(calls=[], answers=[], paths=set())

    async def handle(asked):
        seen.paths.add(asked.path)
        if asked.method != "POST":
            return await on_get(asked, seen.calls) if on_get else web.Response(status=404)
        body = await asked.json()
        if "method" not in body:
            seen.answers.append(body)
        if "mcp-method" in asked.headers or "id" not in body or "method" not in body:
            return web.Response(status=400 if "mcp-method" in asked.headers else 202)
        if body["method"] == "tools/call":
            seen.calls.append(body)
            return await on_call(asked)
        result = {"tools": [{"name": "send_note", "inputSchema": {"type": "object"}}]}
        if body["method"] == "initialize":
            result = {
                "protocolVersion": "2025-11-25",
                "capabilities": {},
                "serverInfo": {"name": "a", "version": "1"},
            }
        reply = {"jsonrpc": "2.0", "id": body["id"], "result": result}
        return web.json_response(reply, headers={"mcp-session-id": "one"})

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", handle)
    async with TestServer(app) as server:
        seen.url = str(server.make_url("/mcp?key=in-the-address"))
        yield seen


def events(text):
    return web.Response(text=text, content_type="text/event-stream")


async def test_a_call_is_sent_once_whatever_goes_wrong(tmp_path, monkeypatch, caplog):
    def drop(asked):
        asked.transport.abort()
        return web.Response()

    monkeypatch.setattr(wire, "MESSAGE_BYTES_MAX", 10_000)
    faults = [
        (drop, "timed_out"),
        (lambda _: events('data: {"jsonrpc": "2.0", "id": "another", "result": {}}\n\n'), "timed_out"),
        (lambda _: events("id: 1\nretry: 1\ndata:\n\n"), "timed_out"),
        (lambda _: events(f"data: {'x' * 20_000}\n\n"), "timed_out"),
        (lambda _: web.Response(status=502, text=UPSTREAM_KEY), "timed_out"),
        (lambda _: web.Response(status=401, text=UPSTREAM_KEY), "failed"),
        (lambda _: web.Response(status=307, headers={"location": "/elsewhere"}), "failed"),
        (lambda _: web.Response(status=404), "failed"),
    ]

    async def on_call(asked):
        return faults[len(server.calls) - 1][0](asked)

    async with faulty_server(on_call) as server, proxy_to(server.url, tmp_path) as proxy:
        for number, (_, status) in enumerate(faults, 1):
            async with host(proxy.url, "legacy") as client:
                said = (await client.call_tool("send_note")).content[0].text
            assert (json.loads(said)["status"], len(server.calls)) == (status, number)
            assert UPSTREAM_KEY not in said and "in-the-address" not in said
    ours = [record.getMessage() for record in caplog.records if record.name == "guardstream"]
    assert server.paths == {"/mcp"} and not ours


async def test_the_server_is_reached_through_the_proxy_that_the_environment_names(monkeypatch):
    async with faulty_server(None) as web_proxy:
        monkeypatch.setenv("http_proxy", web_proxy.url.partition("/mcp")[0])
        monkeypatch.setenv("no_proxy", "")
        async with HttpServer(Upstream.checked("http://shop.invalid/far", "", None)) as server:
            reading = asyncio.create_task(anext(server.messages()))
            assert (await server.ask("tools/list", None)).result["tools"]
            reading.cancel()
    assert web_proxy.paths == {"/far"}


async def test_a_stream_that_an_older_server_breaks_off_is_resumed(tmp_path):
    async def on_call(asked):
        return events('id: 1\r\nretry: 1\r\ndata:\r\n\r\nid: 2\r\ndata: {"cut')

    async def on_get(asked, calls):
        if asked.headers.get("last-event-id") != "1":
            return web.Response(status=405)
        reply = {"jsonrpc": "2.0", "id": calls[0]["id"], "result": {"content": []}}
        return events("".join(f"data: {line}\n" for line in json.dumps(reply, indent=1).splitlines()) + "\n")

    async with (
        faulty_server(on_call, on_get) as server,
        proxy_to(server.url, tmp_path) as proxy,
        host(proxy.url, "auto") as client,
    ):
        assert client.protocol_version == "2025-11-25"
        assert await outcome(client, "send_note") == "ok" and len(server.calls) == 1


async def test_what_a_server_asks_outside_any_request_waits_for_the_hosts_stream(tmp_path):
    methods = ["roots/list", "tasks/list"]

    async def on_get(asked, calls):
        asks = [{"jsonrpc": "2.0", "id": name, "method": name} for name in methods]
        methods.clear()
        return events("".join(f"data: {json.dumps(one)}\n\n" for one in asks))

    async with faulty_server(None, on_get) as server, proxy_to(server.url, tmp_path) as proxy:
        async with request(proxy.url, HANDSHAKE) as response:
            session = {"mcp-session-id": response.headers["mcp-session-id"]}
        assert (
            await status_of(proxy.url, {"jsonrpc": "2.0", "method": "notifications/initialized"}, session)
            == 202
        )
        await eventually(lambda: server.answers)  # The proxy has refused the second by itself.
        async with request(proxy.url, None, session, "GET") as stream:
            await stream.content.readuntil(b"data:")
            assert json.loads(await stream.content.readline())["method"] == "roots/list"
            answer = {"jsonrpc": "2.0", "id": "roots/list", "result": {"roots": []}}
            assert await status_of(proxy.url, answer, session) == 202
            await eventually(lambda: answer in server.answers)
            assert await status_of(proxy.url, None, session, "DELETE") == 204
            assert b"data:" not in await stream.read()


def test_the_sdk_accepts_our_headers_and_we_its_for_any_value_and_for_no_other():
    def call(name, value):
        return sessionless("tools/call", name=name, arguments={"place": {"branch": value}})[0]

    chance, mirrored = random.Random(2), MirroredHeaders()
    atoms = ["=?base64?", "?=", "YQ==", " ", "\t", "\r\n", "\x7f", "a", "é", "海", "1", ".0"]
    for _ in range(500):
        name, text = ("".join(chance.choices(atoms, k=chance.randint(0, 4))) for _ in range(2))
        value, kind = chance.choice(
            [(text, "string"), (-7, "integer"), (7.0, "integer"), (False, "boolean"), (None, "string")]
        )
        schema = {
            "properties": {"place": {"properties": {"branch": {"type": kind, "x-mcp-header": "Branch"}}}}
        }
        mirrored.learn({"tools": [{"name": name, "inputSchema": schema}]})
        body = call(name, value)
        arguments, ours = body["params"]["arguments"], mirrored.of(wire.Message(**body))
        assert isinstance(inbound.classify_inbound_request(body, headers=ours), inbound.InboundModernRoute)
        assert inbound.validate_mcp_param_headers(schema, arguments, ours) is None
        theirs = inbound.mcp_param_headers(inbound.x_mcp_header_map(schema), arguments)
        given = list((ours | {key.lower(): one for key, one in theirs.items()}).items())
        assert mirrored.mismatch(wire.Message(**body), given) is None
        assert mirrored.mismatch(wire.Message(**call(name, f"{value}!")), given) == "mcp-param-branch"
        assert mirrored.mismatch(wire.Message(**body), [*given, ("mcp-method", "tools/call")]) == "mcp-method"


@pytest.mark.parametrize(
    ("address", "key", "header"),
    [
        ("ftp://shop.example/hidden", "", None),
        ("https://ann:hidden@shop.example/mcp", "", None),
        ("http://shop.example/hidden", "hidden-key", None),
        ("https://shop.example/mcp", "hidden", None),
        ("https://shop.example/mcp", "hidden-key\r\nx: y", None),
        ("https://shop.example/mcp", "hidden-key", "a b"),
    ],
)
def test_an_unsafe_address_or_key_is_refused_without_being_shown(address, key, header):
    with pytest.raises(GuardstreamError) as raised:
        Upstream.checked(address, key, header)
    assert "hidden" not in str(raised.value)
