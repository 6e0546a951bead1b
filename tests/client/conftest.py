import contextlib
import json

import pytest

from support.cluster import Cluster
from support.processes import gateway
from support.worlds import POLICY, in_process, over_http, over_kafka


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    (folder / "policy.yaml").write_text(json.dumps(POLICY))
    with gateway(folder, "--policy", "policy.yaml") as process:
        yield process
        assert "Traceback" not in process.output


@pytest.fixture(scope="session")
def one_worker(kafka, tmp_path_factory):
    """Its own, since tests halt it."""
    with Cluster(kafka, tmp_path_factory.mktemp("one-worker"), POLICY, partitions=2) as cluster:
        cluster.start_worker("--session-timeout", 30).wait_for("Assigned partitions")
        yield cluster


@pytest.fixture(params=["process", "http", pytest.param("kafka", marks=pytest.mark.kafka)])
def transport(request):
    return request.param


@pytest.fixture
def opening(transport, request, tmp_path):
    if transport == "process":
        return in_process(tmp_path)
    if transport == "http":
        return over_http(request.getfixturevalue("served").url)
    return over_kafka(request.getfixturevalue("one_worker"))


@pytest.fixture
async def world(opening):
    async with contextlib.AsyncExitStack() as stack:
        yield await stack.enter_async_context(opening)


@pytest.fixture
async def local(tmp_path):
    async with in_process(tmp_path) as made:
        yield made
