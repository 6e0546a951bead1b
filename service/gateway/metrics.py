"""Prometheus metrics. Their labels are decisions, rules, routes, partitions and webhooks, never a user's text."""

import asyncio
from collections.abc import Callable, Iterable, Iterator

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from guardstream.agents.engine.engine import Engine
from guardstream.agents.paging.agent import Paging
from guardstream.service.gateway.processes import are_metrics_shared
from guardstream.service.gateway.server import listen, serve_in_thread
from guardstream.streams.embedded.runner import Embedded
from guardstream.streams.runner import Runner

REQUEST_SECONDS = prometheus.Histogram(
    "guardstream_request_seconds",
    "Time to answer a request.",
    ["route"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 15),
)
_CURRENT = "guardstream_switches_current", "1 if that is known to be current."
_SHARE_SECONDS = 0.5


class _Engines(Collector):
    def __init__(self, engines: Callable[[], Iterable[Engine]]) -> None:
        self._engines = engines

    def collect(self) -> Iterator[Metric]:
        verdicts = CounterMetricFamily(
            "guardstream_verdicts", "By decision.", labels=["partition", "decision"]
        )
        reasons = CounterMetricFamily(
            "guardstream_reasons", "By rule.", labels=["partition", "rule", "decision"]
        )
        observed = CounterMetricFamily(
            "guardstream_observed", "By the decision that was not enforced.", labels=["partition", "would_be"]
        )
        sessions = GaugeMetricFamily("guardstream_sessions", "Live sessions.", labels=["partition"])
        lag = GaugeMetricFamily(
            "guardstream_lag_seconds", "How long the last batch waited.", labels=["partition"]
        )
        broken = GaugeMetricFamily(
            "guardstream_policy_broken",
            "1 if the policy in force cannot be loaded here.",
            labels=["partition"],
        )
        for engine in self._engines():
            partition, counts = str(engine.out.partition), engine.out.metrics
            sessions.add_metric([partition], engine.partition.sessions.count)
            broken.add_metric([partition], engine.partition.policy_fault is not None)
            lag.add_metric([partition], counts.last_delay_ms / 1000)
            # Copies, since a worker's metrics are collected in another thread.
            for decision, count in list(counts.decisions.items()):
                verdicts.add_metric([partition, decision], count)
            for (rule, decision), count in list(counts.rules.items()):
                reasons.add_metric([partition, rule, decision], count)
            for decision, count in list(counts.would_be.items()):
                observed.add_metric([partition, decision], count)
        yield from (verdicts, reasons, observed, sessions, lag, broken, *self._paging())

    def _paging(self) -> Iterable[Metric]:
        labels = ["partition", "webhook"]
        waiting = GaugeMetricFamily("guardstream_alerts_waiting", "Not delivered yet.", labels=labels)
        delivered = CounterMetricFamily(
            "guardstream_alerts_delivered", "Taken by the webhook.", labels=labels
        )
        dropped = CounterMetricFamily("guardstream_alerts_dropped", "Given up.", labels=labels)
        failing = GaugeMetricFamily(
            "guardstream_webhook_failing", "1 while alerts wait behind a failure.", labels=labels
        )
        for engine in self._engines():
            for status in engine.partition.policy.agent(Paging).statuses(engine.partition):
                where = [str(engine.out.partition), status.name]
                waiting.add_metric(where, status.waiting)
                delivered.add_metric(where, status.delivered)
                dropped.add_metric(where, status.dropped)
                failing.add_metric(where, bool(status.failure and status.waiting))
        return waiting, delivered, dropped, failing


class _Gateway(Collector):
    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    def collect(self) -> Iterator[Metric]:
        runner, backlog = self._runner, self._runner.read_model.backlog
        yield GaugeMetricFamily(
            "guardstream_switches", "Switches in force.", len(runner.kill_switches.known(None))
        )
        if not are_metrics_shared():
            yield GaugeMetricFamily(*_CURRENT, runner.is_current)
        if runner.read_model.is_kept:
            behind = -1 if backlog is None else backlog
            yield GaugeMetricFamily("guardstream_history_behind", "Unread audit records, or -1.", behind)
        if isinstance(runner, Embedded):
            yield from _Engines(lambda: [runner.engine]).collect()


def of_gateway(runner: Runner) -> bytes:
    """Of several processes, the requests are added up, and the switches are current only if they are in all."""
    own = prometheus.CollectorRegistry()
    own.register(_Gateway(runner))
    if are_metrics_shared():
        MultiProcessCollector(own)  # type: ignore[no-untyped-call]
        return prometheus.generate_latest(own)
    return prometheus.generate_latest() + prometheus.generate_latest(own)


async def keep_sharing(runner: Runner) -> None:
    """Run this in each of several processes, so that the first can report on them all."""
    current = prometheus.Gauge(*_CURRENT, registry=None, multiprocess_mode="min")
    while True:
        current.set(runner.is_current)
        await asyncio.sleep(_SHARE_SECONDS)


def serve_for_worker(host: str, port: int, engines: Callable[[], Iterable[Engine]]) -> None:
    prometheus.REGISTRY.register(_Engines(engines))
    serve_in_thread(prometheus.make_asgi_app(), listen(host, port, "--metrics-port"))
