"""Where the cluster is, and what the topics are called."""

from pydantic import Field

from consensor.settings.base import Section


class KafkaSettings(Section):
    bootstrap_servers: str = "localhost:9092"
    """Brokers as host:port, separated by commas."""
    replication_factor: int | None = Field(default=None, ge=1)
    """Of the topics that Consensor creates; by default the broker's."""


class TopicSettings(Section):
    """Each is `<name>.<role>` unless it is set here."""

    instances: str | None = None
    assignments: str | None = None
    predictions: str | None = None
    feedback: str | None = None
    consensus: str | None = None
    regret: str | None = None
    rewards: str | None = None
    dead_letters: str | None = None
    events: str | None = None
    changelog: str | None = None
    statistics: str | None = None
