"""One gateway as several processes, in front of Kafka."""

import asyncio
import contextlib
import json
import re
import time

import aiohttp
import psutil
import pytest

from guardstream.service.gateway.access import Access, Credential
from guardstream.service.gateway.app import OPERATIONS
from guardstream.service.gateway.handover import FIRST, Placement
from guardstream.service.gateway.routing import Operation

from support.http import call, read_events, request
from support.processes import KEY, TOKEN, cli, eventually, gateway

COUNT = 3
MODEL_ROUTE = Operation("POST", "/v1/messages", (), None, None)


@contextlib.contextmanager
def several(folder, cluster):
    with gateway(folder, *cluster.flags, "--processes", COUNT) as server:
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
