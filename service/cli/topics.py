"""The `topics` command, for clusters on which workers may not create the topics themselves."""

import json
import shlex
from typing import Annotated

from typer import Option

from guardstream.schemas.topics import RETENTION_DAYS, Topics
from guardstream.service.cli import options


def topics(
    broker: Annotated[str, options.BrokerOption],
    prefix: options.Prefix = "guard",
    partitions: options.Partitions = None,
    replicas: Annotated[int, Option(min=1, help="Replicas of each topic.")] = 3,
    retention_days: options.Retention = RETENTION_DAYS,
    required: Annotated[
        bool, Option("--required", help="Only the settings that a worker insists on.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Print the kafka-topics.sh commands that create the topics. It does not connect to Kafka."""
    from guardstream.streams.kafka.layout import DEFAULT_PARTITIONS, partitions_of
    from guardstream.streams.kafka.topic_settings import topic_settings

    for name, settings in topic_settings(replicas, retention_days).items():
        topic, count = Topics(prefix)[name], partitions_of(name, partitions or DEFAULT_PARTITIONS)
        configs = {one.name: str(one.value) for one in settings if one.needed_because or not required}
        if as_json:
            print(json.dumps({"topic": topic, "partitions": count, "replicas": replicas, "configs": configs}))
            continue
        words = ["kafka-topics.sh", "--bootstrap-server", broker, "--create", "--topic", topic]
        words += ["--partitions", str(count), "--replication-factor", str(replicas)]
        print(
            shlex.join([*words, *(word for pair in configs.items() for word in ("--config", "=".join(pair)))])
        )
