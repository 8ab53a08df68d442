"""All that a worker needs to know of its pipeline."""

from dataclasses import dataclass

from consensor_streams.engine import Plan
from consensor_streams.engine.events import Role
from consensor_streams.kafka.connection import Connection
from consensor_streams.kafka.formats import Formats
from consensor_streams.kafka.lanes import Start
from consensor_streams.kafka.topics import Topics


@dataclass(frozen=True)
class Pipeline:
    name: str
    """That of the workers' consumer group, and the start of their transactional ids."""
    plan: Plan
    connection: Connection
    topics: Topics
    formats: Formats
    commit_interval_ms: int
    start: Start

    @property
    def roles(self) -> dict[str, Role]:
        """By input topic."""
        roles: dict[str, Role] = dict.fromkeys(self.topics.predictions_topics, "predictions")
        return roles | {self.topics.instances: "instances", self.topics.feedback: "feedback"}
