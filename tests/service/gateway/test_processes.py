"""One gateway as several processes, in front of Kafka."""

import asyncio
import contextlib
import json
import mmap
import re
import signal
import socket
import sys
import time

import aiohttp
import psutil
import pytest

from guardstream.service.gateway.access import Access, Credential
from guardstream.service.gateway.app import OPERATIONS
from guardstream.service.gateway.handover import FIRST, Handover, Placement
from guardstream.service.gateway.processes import Group
from guardstream.service.gateway.routing import Operation

from support.http import call, read_events, request
from support.identity import IdentityProvider
from support.processes import KEY, PATIENCE_SECONDS, TOKEN, cli, eventually, gateway

COUNT = 3
MODEL_ROUTE = Operation("POST", "/v1/messages", (), None, None)
# SIGUSR1 makes a process's link to Kafka fail for good.
BREAKABLE = (
    sys.executable,
    "-P",
    "-c",
    """
import asyncio, signal
from guardstream.service.cli.main import main
from guardstream.streams.kafka.remote import Remote

async def fail():
    raise RuntimeError

async def start(self, start=Remote.start):
    await start(self)
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, lambda: self._spawn(fail()))

Remote.start = start
main()
""",
)


@contextlib.contextmanager
def several(folder, cluster, **options):
    with gateway(folder, *cluster.flags, "--processes", COUNT, **options) as server:
        server.group = [psutil.Process(server.pid), *psutil.Process(server.pid).children()]
        assert len(server.group) == COUNT
        yield server


def has_ended(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def callers_of(process, url):
    port = int(url.rpartition(":")[2])
    return [one for one in process.net_connections() if one.laddr.port == port and one.raddr]


async def test_every_process_serves_events_and_any_connection_reaches_the_history(shared_cluster, tmp_path):
    async def ask(http, method, path, body=None):
        async with http.request(method, server.url + path, json=body) as response:
            assert response.status == 200, await response.text()
            return await response.text()

    with several(tmp_path, shared_cluster) as server:
        async with contextlib.AsyncExitStack() as stack:
            headers = {"authorization": f"Bearer {TOKEN}"}
            callers = [
                await stack.enter_async_context(aiohttp.ClientSession(headers=headers))
                for _ in range(3 * COUNT)
            ]
            stream = await stack.enter_async_context(
                request("GET", f"{server.url}/v1/sessions/several/events")
            )
            # The second request of a connection moves it, with as much of this long body as has been read.
            texts = [text for number in range(len(callers)) for text in (f"{number}.", "that " * 60_000)]
            for number, text in enumerate(texts):
                answer = {"type": "output", "session": "several" if len(text) < 9 else "long", "text": text}
                answered = json.loads(await ask(callers[number // 2], "POST", "/v1/events", answer))
                assert answered["chunks"][0]["text"] == text
            assert all(callers_of(process, server.url) for process in server.group)
            outs = await read_events(stream, lambda found: len(found) == 2 * len(callers))
            assert [out["text"] for _, out in outs if out["type"] == "chunk"] == texts[::2]
            for http in callers:
                await ask(http, "GET", "/v1/audit?session=several")
            metrics = await ask(callers[0], "GET", "/metrics")
        assert f'guardstream_request_seconds_count{{route="post_events"}} {len(texts)}.0' in metrics
        assert len(re.findall(r"^guardstream_switches_current ", metrics, re.MULTILINE)) == 1
        assert [bool([one for one in p.open_files() if "history" in one.path]) for p in server.group] == [
            True,
            *[False] * (COUNT - 1),
        ]
        server.terminate()
        assert await asyncio.to_thread(server.wait) == 0
        assert all(map(has_ended, server.group))


@pytest.mark.parametrize("victim", [0, 1], ids=["the first", "another"])
async def test_when_one_process_is_killed_all_stop(shared_cluster, tmp_path, victim):
    with several(tmp_path, shared_cluster) as server:
        assert (await call("GET", f"{server.url}/healthz"))[0] == 200
        server.group[victim].kill()
        await eventually(lambda: all(map(has_ended, server.group)))
        assert not victim or (server.wait() == 2 and "so all have stopped" in server.output)


async def test_any_process_sets_a_switch_and_all_stop_when_the_link_of_one_fails(shared_cluster, tmp_path):
    switch = {"scope": "agent", "target": "between-its-runs"}
    with several(tmp_path, shared_cluster, program=BREAKABLE) as server:
        server.group[FIRST].suspend()
        async with asyncio.timeout(PATIENCE_SECONDS):
            status, report = await call("POST", f"{server.url}/v1/switches", switch)
            assert status == 200 and report["is_history_partial"] and not report.get("last_seen")
            assert (await call("POST", f"{server.url}/v1/switches/lift", switch))[1]["lifted"]
        server.group[FIRST].resume()

        server.group[1].send_signal(signal.SIGUSR1)
        await eventually(lambda: all(map(has_ended, server.group)))
        assert server.wait() == 2 and "The link to Kafka has failed" in server.output


async def test_all_waiting_connections_are_taken_at_once(monkeypatch):
    inbox, taken = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM), []
    handover = Handover(Group(0, [inbox], mmap.mmap(-1, 1)), None)
    monkeypatch.setattr(handover, "_adopt", lambda descriptors, _: descriptors)
    monkeypatch.setattr(handover, "_spawn", taken.append)
    with inbox[0], inbox[1]:
        inbox[1].setblocking(False)
        for _ in range(5):
            inbox[0].send(b".")
        handover._receive(lambda: None)
    assert len(taken) == 5


async def test_a_conversation_stays_in_its_process_when_the_provider_has_a_new_key(tmp_path):
    idp = IdentityProvider(tmp_path)
    placement = Placement(
        1000, Access(KEY.encode(), provider=await idp.provider()), OPERATIONS, [MODEL_ROUTE]
    )

    def process(token):
        return placement.process_for("POST", MODEL_ROUTE.path, [(b"x-api-key", token.encode())])

    before = process(idp.keycloak_token("ana", ["publisher"]))
    idp.publish("second")
    assert (
        process(idp.keycloak_token("ana", ["publisher"]))
        == before
        != process(idp.keycloak_token("bo", ["publisher"]))
    )
    assert process("not a token") == process("a.b.\xe9")


def test_a_conversation_with_a_model_stays_in_one_process_whatever_its_token():
    access = Access(KEY.encode())
    placement = Placement(COUNT, access, OPERATIONS, [MODEL_ROUTE])

    def process(session, lifetime, header=b"authorization", scheme="Bearer "):
        token = access.sign(Credential("default", "publisher", "bot", int(time.time()) + lifetime))
        headers = [(header, (scheme + token).encode()), (b"guardstream-session", session.encode())]
        return placement.process_for("POST", MODEL_ROUTE.path, headers)

    sessions = [f"s {number}" for number in range(30)]
    places = [process(session, 100) for session in sessions]
    assert set(places) == set(range(COUNT))
    assert places == [process(session.replace(" ", "%20"), 200, b"x-api-key", "") for session in sessions]
    assert placement.process_for("POST", "/v1/events", []) is None
    assert {
        placement.process_for("GET", path, []) for path in ("/", "/metrics", "/v1/switches", "/v1/stats")
    } == {FIRST}


def test_the_embedded_engine_has_one_process(tmp_path):
    done = cli("serve", "--processes", 2, cwd=tmp_path)
    assert done.returncode == 2 and "--processes needs --broker" in done.stderr
