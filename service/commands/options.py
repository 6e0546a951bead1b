"""Options that several commands take, and the connections that they describe."""

from collections.abc import Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from typer import Option

from guardstream.schemas.errors import GuardstreamError

if TYPE_CHECKING:
    from contextlib import AsyncExitStack

    from guardstream.client.connection import Client
    from guardstream.client.responder import Responder
    from guardstream.schemas.policy import Policy
    from guardstream.streams.kafka.remote import Remote

DEFAULT_PORT = 8470
DEFAULT_FOLDER = Path(".guardstream")
KAFKA_HELP = (
    "TLS and SASL come from the environment: GUARDSTREAM_KAFKA_TLS=1, _CA, _CERT, _CERT_KEY, "
    "_SASL (PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512), _USERNAME and _PASSWORD."
)

T = TypeVar("T")

BrokerOption = Option("--broker", envvar="GUARDSTREAM_BROKER", metavar="HOST:PORT", help="Kafka's address.")
Broker = Annotated[str | None, BrokerOption]
Prefix = Annotated[str, Option(envvar="GUARDSTREAM_PREFIX", help="What the topics' names begin with.")]
Data = Annotated[Path, Option(envvar="GUARDSTREAM_DATA", help="Folder for the key, token and embedded log.")]
PolicyFile = Annotated[Path | None, Option("--policy", help="The policy, in YAML.")]
Partitions = Annotated[int | None, Option(min=1, max=4096, help="For new topics.", show_default="8")]
Replicas = Annotated[int | None, Option(min=1, help="For new topics.", show_default="up to 3")]
Retention = Annotated[
    float, Option(min=0.001, max=3650, help="How long raw text is kept. On Kafka, for new topics.")
]
Url = Annotated[
    str | None,
    Option(envvar="GUARDSTREAM_URL", help="A gateway.", show_default=f"http://127.0.0.1:{DEFAULT_PORT}"),
]
Tenant = Annotated[str | None, Option(help="Through a gateway it is the token's.", show_default="default")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def run(work: Coroutine[Any, Any, T]) -> T:
    import asyncio

    import uvloop

    asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())  # a policy, so that Faust's thread has it too
    return asyncio.run(work)


def read_policy(path: Path | None) -> "Policy | None":
    from guardstream.streams.policy_file import load_policy

    return None if path is None else load_policy(path)


def connect(url: str | None, broker: str | None, prefix: str, data: Path) -> "Responder | Remote":
    """The gateway at `url`, else Kafka at `broker`, else the gateway on this machine."""
    from guardstream.streams import keys

    if broker and not url:
        from guardstream.streams.kafka.broker import Broker
        from guardstream.streams.kafka.remote import Remote

        return Remote(Broker.from_environment(broker, prefix))
    from guardstream.client.responder import Responder

    token = keys.find_secret(keys.TOKEN_VARIABLE, data)
    if token is None:
        raise GuardstreamError(f"There is no token. Set {keys.TOKEN_VARIABLE}, or give --data or --broker.")
    return Responder(url or f"http://127.0.0.1:{DEFAULT_PORT}", token)


async def follow(
    stack: "AsyncExitStack", url: str | None, broker: str | None, prefix: str, data: Path, timeout: float = 10
) -> "Client":
    """An agent's client of what `connect` would choose, once that has answered."""
    from guardstream.client.connection import Client

    target = f"kafka://{broker}" if broker and not url else url or f"127.0.0.1:{DEFAULT_PORT}"
    client = Client(
        target if "://" in target else f"http://{target}", data=data, prefix=prefix, timeout=timeout
    )
    await (await stack.enter_async_context(client)).view()
    return client
