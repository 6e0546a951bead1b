"""The long-running commands."""

from typing import Annotated

from typer import Option

from guardstream.service import terminal
from guardstream.service.commands import options


def serve(
    policy: options.PolicyFile = None,
    port: Annotated[int, Option(min=0, max=65535)] = options.DEFAULT_PORT,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    data: options.Data = options.DEFAULT_FOLDER,
    broker: options.Broker = None,
    prefix: options.Prefix = "guard",
    partitions: options.Partitions = None,
    replicas: options.Replicas = None,
    allow_origin: Annotated[
        list[str] | None,
        Option(
            envvar="GUARDSTREAM_ALLOW_ORIGIN", help="A web origin whose pages may read streams. Repeatable."
        ),
    ] = None,
) -> None:
    """Run the HTTP gateway. Without --broker the engine is embedded."""
    from guardstream.service.gateway.access import Access
    from guardstream.service.gateway.app import make_app
    from guardstream.service.gateway.server import listen, serve_until_stopped
    from guardstream.streams import keys
    from guardstream.streams.embedded import Embedded
    from guardstream.streams.runner import Runner, describe

    offered, key = options.read_policy(policy), keys.load_key(data)
    runner: Runner = Embedded(data)
    if broker:
        from guardstream.streams.kafka.broker import Broker
        from guardstream.streams.kafka.remote import Remote

        runner = Remote(Broker.from_environment(broker, prefix), key, partitions, replicas)

    async def work() -> None:
        async with runner:
            with listen(host, port) as listener:
                if offered is not None:
                    terminal.say(describe(await runner.publish_policy(offered)))
                token, is_new = keys.ensure_secret(keys.TOKEN_VARIABLE, data)
                if is_new:
                    terminal.say(f"Made a token, kept in {data / 'token'}: ", (token, "bold"))
                origins = [origin.rstrip("/") for origin in allow_origin or ()]
                app = make_app(runner, Access(key, token), origins)
                address = f"{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
                terminal.say(
                    f"Listening on http://{address} ({f'Kafka at {broker}' if broker else 'embedded'})"
                )
                await serve_until_stopped(app, runner, listener)

    options.run(work())


def worker(
    broker: Annotated[str, options.BrokerOption],
    policy: options.PolicyFile = None,
    prefix: options.Prefix = "guard",
    data: options.Data = options.DEFAULT_FOLDER,
    partitions: options.Partitions = None,
    replicas: options.Replicas = None,
    session_timeout: Annotated[
        float, Option(min=1, help="Seconds of a worker's silence after which its partitions move.")
    ] = 6,
    accept_loss: Annotated[
        bool, Option("--accept-loss", help="Go on although retention has removed unjudged journal records.")
    ] = False,
) -> None:
    """Run one Faust worker. Start more to scale."""
    from guardstream.streams.kafka.broker import Broker
    from guardstream.streams.kafka.worker import Worker

    cluster, offered = Broker.from_environment(broker, prefix), options.read_policy(policy)
    options.run(Worker(cluster, data, offered, partitions, replicas, session_timeout, accept_loss).run())
