"""From `Settings` to the cluster's `Connection` and the pipeline's `Topics`."""

from consensor.settings.kafka import TopicSettings
from consensor.settings.pipeline import Settings
from consensor.settings.planning import plan_of
from consensor_streams.kafka import embedded
from consensor_streams.kafka.connection import Connection
from consensor_streams.kafka.topics import Topics


def connection_of(settings: Settings) -> Connection:
    return Connection(settings.kafka.bootstrap_servers)


def topics_of(settings: Settings) -> Topics:
    classifiers = settings.classifiers
    used = {
        "assignments": plan_of(settings).assigns,
        "rewards": any(each.chooses == "self" for each in classifiers.values()),
    }
    return Topics(
        **{role: settings.topic(role) for role in TopicSettings.model_fields},
        shards=settings.shards,
        classifiers={name: each.topic for name, each in classifiers.items() if each.topic},
        replication_factor=settings.kafka.replication_factor,
        unused=frozenset(settings.topic(role) for role in used if not used[role]),
    )


def on_embedded_broker(settings: Settings, bootstrap_servers: str) -> Settings:
    """The same pipeline, with that broker's address, no security, and the shards that it allows."""
    kafka = type(settings.kafka)(bootstrap_servers=bootstrap_servers)
    return settings.model_copy(update={"kafka": kafka, "shards": embedded.PARTITIONS})
