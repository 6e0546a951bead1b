"""The commands that run a gateway or a worker."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Option

from guardstream.schemas.errors import GuardstreamError
from guardstream.service.cli import identity, options


def serve(
    policy: options.PolicyFile = None,
    port: Annotated[int, Option(min=0, max=65535, help="The port to listen on.")] = options.DEFAULT_PORT,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    data: options.Data = options.DEFAULT_FOLDER,
    broker: options.Broker = None,
    prefix: options.Prefix = "guard",
    partitions: options.Partitions = None,
    replicas: options.Replicas = None,
    retention_days: options.Retention = 7,
    processes: Annotated[
        int,
        Option(
            min=1, envvar="GUARDSTREAM_PROCESSES", help="With --broker, how many processes serve the port."
        ),
    ] = 1,
    history: Annotated[
        bool,
        Option(
            envvar="GUARDSTREAM_HISTORY",
            help="Keep the history that the console and searches use. On Kafka that reads the whole cluster's audit.",
        ),
    ] = True,
    upstream: Annotated[
        str | None,
        Option(
            envvar="GUARDSTREAM_UPSTREAM",
            help="Also be a model proxy to this base URL, with the key in GUARDSTREAM_UPSTREAM_KEY.",
        ),
    ] = None,
    proxy_config: Annotated[
        Path | None,
        Option(
            envvar="GUARDSTREAM_PROXY_CONFIG", help="The model proxy's further upstreams and prices, in YAML."
        ),
    ] = None,
    allow_origin: Annotated[
        list[str] | None,
        Option(
            envvar="GUARDSTREAM_ALLOW_ORIGIN", help="A web origin whose pages may read streams. Repeatable."
        ),
    ] = None,
    jwks: identity.Keys = None,
    jwt_issuer: identity.Issuers = None,
    jwt_audience: identity.Audiences = None,
    jwt_claim_prefix: identity.ClaimPrefix = "",
    jwt_name_claim: identity.NameClaims = None,
    jwt_tenant_claim: identity.TenantClaim = None,
    jwt_tenant: identity.Tenant = None,
    jwt_role_claim: identity.RoleClaim = None,
    jwt_role: identity.RoleNames = None,
    jwt_roles_claim: identity.RolesClaim = None,
) -> None:
    """Run the HTTP gateway and the console. Without --broker the engine is embedded."""
    from guardstream.service.gateway.processes import shared_metrics

    if processes > 1 and not broker:
        raise GuardstreamError("--processes needs --broker: the embedded engine runs in one process.")
    with shared_metrics() if processes > 1 else nullcontext():
        from guardstream.service.cli.gateway import Gateway
        from guardstream.service.gateway.provider import Provider
        from guardstream.streams.embedded.runner import Embedded
        from guardstream.streams.environment import keys
        from guardstream.streams.runner import Runner

        provider = None
        if jwks:
            if not (jwt_issuer and jwt_audience and all((*jwt_issuer, *jwt_audience))):
                raise GuardstreamError("--jwks needs --jwt-issuer and --jwt-audience.")
            rules = identity.claim_rules(
                jwt_claim_prefix, jwt_name_claim, jwt_tenant_claim, jwt_tenant,
                jwt_role_claim, jwt_role, jwt_roles_claim,
            )  # fmt: skip
            provider = Provider(jwks, jwt_issuer, jwt_audience, rules)
        key, offered = keys.load_key(data), options.load(policy) if policy else None

        def make_runner() -> Runner:
            if not broker:
                return Embedded(data, offered, retention_days)
            from guardstream.streams.kafka.broker import Broker
            from guardstream.streams.kafka.layout import TopicOptions
            from guardstream.streams.kafka.remote import Remote

            wanted = TopicOptions(partitions, replicas, retention_days)
            return Remote(Broker.from_environment(broker, prefix), key, wanted, data)

        models = None
        if upstream or proxy_config:
            from guardstream.service.model_proxy.settings import load_settings

            models = load_settings(proxy_config, upstream)
        origins = [origin.rstrip("/") for origin in allow_origin or ()]
        engine = f"Kafka at {broker}" if broker else "embedded"
        gateway = Gateway(make_runner, engine, host, port, data, offered, provider, models, origins, history)
        gateway.run(processes)


def worker(
    broker: Annotated[str, options.BrokerOption],
    policy: options.PolicyFile = None,
    prefix: options.Prefix = "guard",
    data: options.Data = options.DEFAULT_FOLDER,
    partitions: options.Partitions = None,
    replicas: options.Replicas = None,
    retention_days: options.Retention = 7,
    session_timeout: Annotated[
        float, Option(min=1, help="Seconds of a worker's silence after which its partitions move.")
    ] = 6,
    accept_loss: Annotated[
        bool, Option("--accept-loss", help="Go on although retention has removed unjudged journal records.")
    ] = False,
    metrics_port: Annotated[
        int | None, Option(min=1, max=65535, help="Serve Prometheus metrics on this port.")
    ] = None,
    metrics_host: Annotated[str, Option(help="The address on which metrics are served.")] = "127.0.0.1",
) -> None:
    """Run one Faust worker. Start more to scale."""
    from guardstream.streams.kafka.broker import Broker
    from guardstream.streams.kafka.layout import TopicOptions
    from guardstream.streams.kafka.worker import Worker

    cluster, offered = Broker.from_environment(broker, prefix), options.load(policy) if policy else None
    running = Worker(
        cluster,
        data,
        offered,
        TopicOptions(partitions, replicas, retention_days),
        session_timeout,
        accept_loss,
    )
    if metrics_port is not None:
        from guardstream.service.gateway.metrics import serve_for_worker

        serve_for_worker(metrics_host, metrics_port, running.engines)
    options.run(running.run())
