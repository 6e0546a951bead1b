"""The gateway beside FastAPI + Redis, and what each transport and adapter adds to a turn.

    uv run --group bench python -m benchmarks.transports [rates] [transports] [adapters]

`rates` needs redis-server, and `transports` needs Java for Kafka.
"""

import argparse
import asyncio
import contextlib
import importlib
import itertools
import json
import logging
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import psutil
import uvloop

from benchmarks.workload import Steps, step_texts
from guardstream.client import Client
from tests.support.broker import Kafka, free_ports
from tests.support.cluster import Cluster
from tests.support.hosts import Call, Play, in_order
from tests.support.processes import TOKEN, Process, environment, gateway

POLICY = {"limits": {"steps": 10**6}, "tools": {"lookup": {"effect": "read"}}}
CONNECTIONS, CALLERS, EVENT_BYTES = 64, 1000, 300
_ENVELOPE_BYTES = 85
PEER = "FastAPI + Redis"

_numbers = itertools.count()


async def post_singly(port, path, seconds):
    """Keep-alive connections with one request in flight on each. Raw sockets, to leave the server the CPU."""
    steps, done, end = Steps(EVENT_BYTES, CALLERS), 0, time.monotonic() + seconds
    head = f"POST {path} HTTP/1.1\r\nhost: 127.0.0.1\r\nauthorization: Bearer {TOKEN}\r\n".encode()
    head += b"content-type: application/json\r\ncontent-length: %d\r\n\r\n%b"

    async def connection():
        nonlocal done
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        with contextlib.closing(writer):
            while time.monotonic() < end:
                event = steps.event(next(_numbers))
                writer.write(head % (len(event), event))
                headers = await reader.readuntil(b"\r\n\r\n")
                body = await reader.readexactly(
                    int(headers.partition(b"content-length: ")[2].partition(b"\r")[0])
                )
                assert b'"decision":"allow"' in body or b'"decision":"warn"' in body, body
                done += 1

    await asyncio.gather(*(connection() for _ in range(CONNECTIONS)))
    return done


async def through_client(url, seconds):
    """Sessions that each wait for one verdict before the next event. The client batches by itself."""
    texts, done, end = step_texts(EVENT_BYTES - _ENVELOPE_BYTES, 4999), 0, time.monotonic() + seconds

    async def caller(session):
        nonlocal done
        while time.monotonic() < end:
            await session.step(texts[next(_numbers) % len(texts)])
            done += 1

    async with Client(url, token=TOKEN) as client:
        await asyncio.gather(*(caller(client.session(agent="planner")) for _ in range(CALLERS)))
    return done


async def rates(folder, ours, options):
    if not shutil.which("redis-server"):
        sys.exit("`rates` needs redis-server on the PATH.")
    port, redis_port = free_ports(2)
    script = Path(__file__).parent / "peers/fastapi_redis.py"
    with (
        Process(folder, ["redis-server", "--bind", "127.0.0.1", "--port", redis_port, "--save", ""]) as redis,
        Process(folder, [sys.executable, script, port, redis_port]) as peer,
    ):
        redis.wait_for("Ready to accept")
        peer.wait_for("Uvicorn running")
        our_port = int(ours.url.rpartition(":")[2])
        trials = {
            PEER: ((peer, redis), lambda seconds: post_singly(port, "/check", seconds)),
            f"{PEER}, pipelined": (
                (peer, redis),
                lambda seconds: post_singly(port, "/pipelined", seconds),
            ),
            "gateway, single events": (
                (ours,),
                lambda seconds: post_singly(our_port, "/v1/events", seconds),
            ),
            "gateway, through the client": ((ours,), lambda seconds: through_client(ours.url, seconds)),
        }
        found = defaultdict(list)
        for seconds in [0.5] + [options.seconds] * options.rounds:
            for name, (servers, load) in trials.items():
                began, used = time.monotonic(), _cpu(servers)
                done = await load(seconds)
                found[name].append((done / (time.monotonic() - began), (_cpu(servers) - used) / done * 1e6))
    medians = {
        name: [statistics.median(column) for column in zip(*rows[1:], strict=True)]
        for name, rows in found.items()
    }
    _row("", "events/s", "x peer", "x pipelined", "server CPU, µs")
    for name, (rate, cost) in medians.items():
        ratios = (f"{rate / medians[other][0]:.1f}" for other in list(trials)[:2])
        _row(name, f"{rate:,.0f}", *ratios, f"{cost:.0f}")


async def transports(folder, ours, options):
    _row("ms, p50 / p99", "step", "tool call", "token")
    await _time_client("in process", Client(policy=POLICY, data=folder / "own"), options)
    await _time_client("HTTP", Client(ours.url, token=TOKEN), options)
    with Client(ours.url, token=TOKEN) as client:
        session, texts = client.sync_session(), iter(step_texts(200, options.samples))
        _row(
            "HTTP, sync",
            _spread([_seconds(lambda: session.step(next(texts))) for _ in range(options.samples)]),
        )
    (folder / "kafka").mkdir()
    with Kafka(folder / "kafka") as kafka:
        cluster = Cluster(kafka, folder, POLICY)
        with cluster.start_worker() as worker:
            worker.wait_for("Assigned partitions")
            await _time_client("Kafka", Client(f"kafka://{kafka.address}", prefix=cluster.prefix), options)
    first = "from guardstream.client import Client; print(Client(policy={}).sync_session().input('Hello'), flush=True)"
    _row("start to first verdict", _spread([_until_printed(first) for _ in range(9)], high=False))


async def _time_client(name, client, options):
    async def lookup(order):
        return f"Order {order} is on its way."

    texts, times = step_texts(200, 2 * options.samples), defaultdict(list)
    async with client:
        for number, text in enumerate(texts):
            session = client.session()
            times["step"].append(await _awaited(session.step(text)))
            times["tool"].append(await _awaited(session.call("lookup", lookup, {"order": number})))
            with session.writer() as writer:
                writer.write("Some plain words ")
                times["token"].append(await _awaited(anext(writer)))
                writer.finish()
                assert [text async for text in writer]
    _row(name, *(_spread(some[options.samples :]) for some in times.values()))


async def adapters(folder, ours, options):
    """A turn is a question, two model calls, a tool call and an answer of 20 streamed tokens."""
    tokens = [f"word{number} " for number in range(20)]
    _row("ms a turn over HTTP, p50", "unguarded", "guarded", "added")
    hosts = {
        "LangChain": "chain",
        "OpenAI Agents SDK": "openai",
        "Pydantic AI": "pydantic",
        "AG-UI": "agui",
        "LiteLLM": "lite",
    }
    for name, module in hosts.items():
        run, times = importlib.import_module(f"tests.support.hosts.{module}").run, ([], [])
        async with Client(ours.url, token=TOKEN) as client:
            for _, guarded in itertools.product(range(options.samples // 10), (False, True)):
                play, more = Play(in_order(Call("lookup"), tokens)), [ours.url] * (module == "lite")
                times[guarded].append(await _awaited(run(play, client.session() if guarded else None, *more)))
                assert (len(play.ran), play.shown) == (1, "".join(tokens))
        bare, whole = (1000 * statistics.median(some) for some in times)
        _row(name, *(f"{value:.1f}" for value in (bare, whole, whole - bare)))


def _until_printed(code):
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        with subprocess.Popen(
            [sys.executable, "-c", code], stdout=subprocess.PIPE, cwd=folder, env=environment()
        ) as child:
            assert child.stdout.readline() == b"Hello\n"
            return time.perf_counter() - began


def _seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


async def _awaited(work):
    began = time.perf_counter()
    await work
    return time.perf_counter() - began


def _cpu(processes):
    return sum(sum(psutil.Process(process.pid).cpu_times()[:2]) for process in processes)


def _spread(seconds, high=True):
    middle = f"{1000 * statistics.median(seconds):.2f}"
    return f"{middle} / {1000 * statistics.quantiles(seconds, n=100)[98]:.2f}" if high else middle


def _row(name, *cells):
    print(f"{name:<30}" + "".join(f"{cell:>17}" for cell in cells), flush=True)


def main():
    parts = {part.__name__: part for part in (rates, transports, adapters)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--seconds", type=float, default=3, help="of each trial of a rate")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--samples", type=int, default=500, help="of each latency")
    options = parser.parse_args()
    sys.path.append(sys.path.pop(0))  # or our folder `agents` would hide the OpenAI Agents SDK
    logging.disable(logging.CRITICAL)
    for name in options.parts:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "policy.yaml").write_text(json.dumps(POLICY))
            with gateway(folder, "--policy", "policy.yaml") as ours:
                uvloop.run(parts[name](Path(folder), ours, options))
        print(f"(load average {psutil.getloadavg()[0]:.1f} on {psutil.cpu_count()} cores)\n")


if __name__ == "__main__":
    main()
