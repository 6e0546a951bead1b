"""What a gateway on Kafka spends as the rest of the cluster grows: `python -m benchmarks.gateways`."""

import argparse
import asyncio
import contextlib
import functools
import itertools
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import aiohttp
import psutil
import uvloop

from benchmarks.trial import PARTITIONS, Trial, broker_at
from benchmarks.workload import Steps
from tests.support.cluster import readiness_becomes
from tests.support.earlier import program_at
from tests.support.http import read_events, request
from tests.support.processes import GUARDSTREAM, TOKEN, gateway

OWN_RATE = 100
OTHER_GATEWAYS = 2
STEPS = Steps(300, 10_000)
_HEADERS = {"authorization": f"Bearer {TOKEN}"}
_numbers = itertools.count()


@contextlib.asynccontextmanager
async def cluster(address, program):
    async with Trial(address, "guards", STEPS, "journal", creates_topics=False) as trial:
        trial.start_worker(program=program)
        trial.worker.wait_for("Assigned partitions")
        yield trial


@contextlib.asynccontextmanager
async def serving(trial, program, *flags):
    where = "--broker", trial.broker.servers, "--prefix", trial.broker.topics.prefix
    with tempfile.TemporaryDirectory() as folder, gateway(folder, *where, *flags, program=program) as server:
        await readiness_becomes(server.url, 200)
        async with aiohttp.ClientSession(server.url, headers=_HEADERS) as server.http:
            yield server


def cpu_seconds(server):
    """Of each of its processes."""
    first = psutil.Process(server.pid)
    return [sum(one.cpu_times()[:2]) for one in (first, *first.children())]


async def post(server, session):
    async with server.http.post("/v1/events", json={"type": "step", "session": session}) as response:
        if (answer := await response.json())["verdicts"][0]["decision"] != "allow":
            raise RuntimeError(answer)


async def paced(rate, size, send, counts, name):
    """Send `size` events at a time, at this rate or as fast as they are answered."""
    start = time.monotonic()
    for sent in itertools.count(0, size):
        await asyncio.sleep(start + sent / rate - time.monotonic())
        await send(size)
        counts[name] += size


async def under_load(server, others, rate, seconds):
    """The gateway's own callers send steps one by one, and a reader follows one of their ten sessions."""
    counts = defaultdict(int)

    async def read():
        async with server.http.get("/v1/sessions/own-0/events") as stream:
            async for line in stream.content:
                counts["read"] += line.startswith(b"data:")

    async def post_list(other, size):
        body = b"[%b]" % b",".join(STEPS.event(next(_numbers)) for _ in range(size))
        async with other.http.post("/v1/events", data=body) as response:
            response.raise_for_status()
            await response.read()

    jobs = [
        read(),
        *(paced(OWN_RATE / 10, 1, lambda _, n=n: post(server, f"own-{n}"), counts, "own") for n in range(10)),
        *(
            paced(rate / len(others), rate // 50, functools.partial(post_list, one), counts, "others")
            for one in others
        ),
    ]
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(job) for job in jobs]
        await asyncio.sleep(4)
        counts.clear()
        cpu, start = sum(cpu_seconds(server)), time.monotonic()
        await asyncio.sleep(seconds)
        cpu, seconds = sum(cpu_seconds(server)) - cpu, time.monotonic() - start
        for task in tasks:
            task.cancel()
    if not counts["read"]:
        raise RuntimeError("The stream was silent.")
    return counts["own"] / seconds, counts["others"] / seconds, cpu / seconds * 1000


async def own_share(address, name, program, flags, options):
    results = defaultdict(list)
    async with cluster(address, program) as trial, contextlib.AsyncExitStack() as stack:
        lean = ["--no-history"] if program == (GUARDSTREAM,) else []
        server, *others = [
            await stack.enter_async_context(serving(trial, program, *some))
            for some in (flags, *[lean] * OTHER_GATEWAYS)
        ]
        for rate in (options.rate, 10 * options.rate) * options.rounds:
            results[rate].append(await under_load(server, others, rate, options.seconds))
    for rounds in results.values():
        own, others, cpu = map(statistics.median, zip(*rounds, strict=True))
        spread = f"{min(one[2] for one in rounds):.0f} to {max(one[2] for one in rounds):.0f}"
        print(
            f"{name:<22} own {own:4.0f}/s, others {others:6,.0f}/s: {cpu:4.0f} ms of CPU a second ({spread})"
        )


async def opening(address, name, program, flags, options):
    """A session has ten verdicts, evenly spread among the others' in its partition."""
    async with cluster(address, program) as trial, serving(trial, program, *flags) as server:
        written = 0
        for others in (options.stored, 10 * options.stored):
            for _ in range(10):
                await post(server, f"among-{others}")
                await trial.publish(range(written, written := written + others * PARTITIONS // 10))
                await trial.written(written)
            await asyncio.sleep(3)
            cpu, waits = sum(cpu_seconds(server)), []
            for count in range(11, 21):
                start = time.perf_counter()
                await post(server, f"among-{others}")
                async with request("GET", f"{server.url}/v1/sessions/among-{others}/events") as stream:
                    await read_events(stream, lambda found, count=count: len(found) == count)
                waits.append(time.perf_counter() - start)
            cpu, wait = (sum(cpu_seconds(server)) - cpu) * 100, statistics.median(waits) * 1000
            print(
                f"{name:<22} among {others:7,} in its partition: {cpu:4.0f} ms of CPU, {wait:4.0f} ms to open"
            )


async def processes(address, count, options):
    """32 callers, each on its own connection, send one step at a time as fast as they can."""

    async def caller(number):
        nonlocal answered
        while time.monotonic() < end:
            await post(server, f"caller-{number}")
            answered += 1

    program = (GUARDSTREAM,)
    async with (
        cluster(address, program) as trial,
        serving(trial, program, "--no-history", "--processes", count) as server,
    ):
        answered, before, end = 0, cpu_seconds(server), time.monotonic() + options.seconds
        await asyncio.gather(*map(caller, range(32)))
        spent = [after - one for one, after in zip(before, cpu_seconds(server), strict=True)]
    shares = ", ".join(f"{one / sum(spent):.0%}" for one in spent)
    rate, cost = answered / options.seconds, sum(spent) / answered * 1e6
    print(f"--processes {count}: {rate:,.0f} events/s, {cost:.0f} µs of CPU each, shared as {shares}")


async def measure(address, options, scratch):
    gateways = [("--no-history", (GUARDSTREAM,), ["--no-history"]), ("with the history", (GUARDSTREAM,), [])]
    if options.against:
        gateways.append((options.against, program_at(options.against, Path(scratch)), []))
    if "share" in options.only:
        for one in gateways:
            await own_share(address, *one, options)
    if "opening" in options.only:
        for one in (gateways[0], *gateways[2:]):
            await opening(address, *one, options)
    if "processes" in options.only:
        for count in (1, options.processes):
            await processes(address, count, options)


def main():
    parts = "share", "opening", "processes"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--broker", help="a broker of your own; by default one is started")
    parser.add_argument("--against", metavar="COMMIT", help="also measure its worker and gateway")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--rate", type=int, default=300, help="others' events a second, before they grow")
    parser.add_argument("--stored", type=int, default=50_000, help="others' verdicts, before they grow")
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with broker_at(options.broker) as address, tempfile.TemporaryDirectory() as scratch:
        uvloop.run(measure(address, options, scratch))


if __name__ == "__main__":
    main()
