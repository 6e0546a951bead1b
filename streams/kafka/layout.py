"""Creates the topics, or checks the ones that exist and says what is wrong with them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from guardstream.schemas.errors import GuardstreamError
from guardstream.schemas.topics import INGRESS, RETENTION_DAYS
from guardstream.streams.environment.logs import log
from guardstream.streams.kafka.broker import Broker
from guardstream.streams.kafka.topic_settings import SINGLE, Setting, topic_settings

DEFAULT_PARTITIONS = 8

_PATIENCE_SECONDS = 45
_SETTINGS = topic_settings(replicas=1)
_REFUSED_SETTING = {
    errors.PolicyViolationError.errno,
    errors.InvalidConfigurationError.errno,
    errors.InvalidRequestError.errno,
}


@dataclass(frozen=True)
class TopicOptions:
    """How to create the topics that do not exist yet."""

    partitions: int | None = None
    replicas: int | None = None
    retention_days: float = RETENTION_DAYS


@dataclass(frozen=True)
class Layout:
    partitions: int
    brokers: int


def partitions_of(name: str, count: int) -> int:
    """How many partitions a new topic gets. Each gateway process wants one of `replies` to itself."""
    return 1 if name in SINGLE else 2 * count + 1 if name == "replies" else count


async def ensure_topics(broker: Broker, wanted: TopicOptions | None) -> Layout:
    """Create the missing topics and check the others. If `wanted` is None, only look them up."""
    async with topic_admin(broker) as admin:
        return await admin.ensure(wanted)


@asynccontextmanager
async def topic_admin(broker: Broker) -> AsyncIterator["TopicAdmin"]:
    client = AIOKafkaAdminClient(**broker.options())
    try:
        try:
            await client.start()
        except errors.KafkaError as error:
            raise broker.unreachable(error) from None
        yield TopicAdmin(broker, client)
    finally:
        await client.close()


class TopicAdmin:
    def __init__(self, broker: Broker, client: AIOKafkaAdminClient) -> None:
        self._broker = broker
        self._topics = broker.topics
        self._client = client

    async def ensure(self, wanted: TopicOptions | None) -> Layout:
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                while True:
                    try:
                        return await self._ensure(wanted)
                    except errors.KafkaError as error:
                        # A broker that has just died is still listed for a while, and may be the one asked.
                        if not error.retriable:
                            raise
                        await asyncio.sleep(0.2)
        except (errors.KafkaError, TimeoutError) as error:
            raise self._broker.unreachable(error) from None

    async def partition_counts(self) -> dict[str, int]:
        """The partition count of each topic that exists, by its name without the prefix."""
        names = {self._topics[name]: name for name in _SETTINGS}
        described = await self._client.describe_topics(list(names))
        return {names[topic["topic"]]: len(topic["partitions"]) for topic in described if topic["partitions"]}

    async def _ensure(self, wanted: TopicOptions | None) -> Layout:
        brokers = len((await self._client.describe_cluster())["brokers"])
        found = await self.partition_counts()
        if wanted is None:
            if "journal" not in found:
                raise GuardstreamError(
                    f"Kafka at {self._broker.servers} has no topic {self._topics['journal']}. "
                    "Check --prefix, or start a worker first."
                )
            return Layout(found["journal"], brokers)
        existing = found.get("journal") or min(
            (n for name, n in found.items() if name not in (*SINGLE, "replies")), default=0
        )
        count = wanted.partitions or existing or DEFAULT_PARTITIONS
        await self._check(found, count)
        if missing := [name for name in _SETTINGS if name not in found]:
            await self._create(missing, count, wanted.replicas or min(3, brokers), wanted.retention_days)
            while len(found := await self.partition_counts()) < len(_SETTINGS):
                await asyncio.sleep(0.05)
            # Another process may have created them first, or the broker may have refused a needed setting.
            await self._check(found, count)
        _warn_of_uneven_ingress(found, count)
        return Layout(count, brokers)

    async def _create(self, names: list[str], count: int, replicas: int, days: float) -> None:
        """A setting that the broker refuses is left to its default, which may do just as well."""
        settings = topic_settings(replicas, days)

        async def create(chosen: dict[str, list[Setting]], dry: bool = False) -> dict[str, str]:
            """Returns the broker's objection to each topic whose settings it refuses."""
            topics = [
                NewTopic(self._topics[name], partitions_of(name, count), replicas, None, _configs(some))
                for name, some in chosen.items()
            ]
            objections = {}
            for topic, code, message, *_ in (
                await self._client.create_topics(topics, None, dry)
            ).topic_errors:
                if code in _REFUSED_SETTING:
                    objections[topic.removeprefix(self._topics[""])] = message
                elif code not in (0, errors.TopicAlreadyExistsError.errno):
                    raise _not_created(topic, message or errors.for_code(code).__name__)
            return objections

        refused: dict[Setting, str | None] = {}
        for name in await create({name: settings[name] for name in names}):
            for setting in settings[name]:
                if setting not in refused:
                    refused[setting] = (await create({name: [setting]}, dry=True)).get(name)
            allowed = [setting for setting in settings[name] if refused[setting] is None]
            if objections := await create({name: allowed}):
                raise _not_created(self._topics[name], objections[name])
        for setting, objection in refused.items():
            if objection is not None:
                log.warning(
                    "Kafka refuses %s=%s, so its default applies: %s", setting.name, setting.value, objection
                )

    async def _check(self, found: dict[str, int], count: int) -> None:
        faults = []
        for name, actual in found.items():
            needed = 1 if name in SINGLE else count
            # Extra partitions do no harm in an ingress topic, which reads them, or in an output topic.
            if actual < needed or (actual > needed and name in (*SINGLE, "journal")):
                faults.append(f"{self._topics[name]} has {actual} partitions and needs {needed}")
        names = {self._topics[name]: name for name in found}
        resources = [ConfigResource(ConfigResourceType.TOPIC, topic) for topic in names]
        for response in await self._client.describe_configs(resources):
            for code, _, _, topic, entries in response.resources:
                if code and (error := errors.for_code(code)).retriable:
                    raise error(topic)
                if code:
                    faults.append(
                        f"{topic} cannot be checked ({error.__name__}): this user needs DescribeConfigs on it"
                    )
                else:
                    faults += _unmet(
                        topic, _SETTINGS[names[topic]], {entry[0]: entry[1] for entry in entries}
                    )
        if faults:
            lines = "".join(f"\n  - {fault}" for fault in faults)
            raise GuardstreamError(
                "These topics must be changed, or another --prefix chosen. "
                f"`guardstream topics` prints what is needed.{lines}"
            )


def _configs(settings: list[Setting]) -> dict[str, str]:
    return {setting.name: str(setting.value) for setting in settings}


def _unmet(topic: str, settings: list[Setting], actual: dict[str, str | None]) -> list[str]:
    faults = []
    for setting in settings:
        value = actual.get(setting.name)
        if setting.needed_because and (value is None or not setting.is_met_by(value)):
            found = f"{setting.name}={value or '(not shown)'}"
            faults.append(f"{topic} has {found} and needs {setting.value}: {setting.needed_because}")
    return faults


def _not_created(topic: str, cause: str) -> GuardstreamError:
    return GuardstreamError(
        f"The topic {topic} cannot be created: {cause}\n"
        "To have someone else create the topics, give them what `guardstream topics` prints."
    )


def _warn_of_uneven_ingress(found: dict[str, int], count: int) -> None:
    counts = {name: found[name] for name in INGRESS}
    if len(set(counts.values())) > 1 and any(actual % count for actual in counts.values()):
        log.warning(
            "The ingress topics have different numbers of partitions (%s). Every event is judged, but until the "
            "numbers are equal only `after` orders a session's events across topics.",
            ", ".join(f"{name} {actual}" for name, actual in counts.items()),
        )
