"""What a pipeline has learned: to a file, from a file, or away."""

import asyncio
import logging
import zlib
from collections.abc import Coroutine
from dataclasses import replace
from typing import Any, TypeVar

import msgspec
from aiokafka.errors import KafkaError
from confluent_kafka import KafkaError as ErrorCode
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from consensor.errors import UserError
from consensor.settings import Settings, plan_of
from consensor.settings.cluster import connection_of, topics_of
from consensor_models.columns import Names
from consensor_models.shares import NewerFormatError, Share
from consensor_streams.engine.learning import Learning
from consensor_streams.engine.snapshot import Snapshot
from consensor_streams.kafka.connection import Connection
from consensor_streams.kafka.probe import probe
from consensor_streams.kafka.sending import PATIENCE_S, Outbox, close_producer, open_producer
from consensor_streams.kafka.statistics import IMPORTED, add_snapshot
from consensor_streams.kafka.stored import read_snapshots
from consensor_streams.kafka.topics import Topics, ensure_topics
from consensor_streams.state.versions import DamagedError

T = TypeVar("T")


class StoredState:
    """One pipeline's state on Kafka. Every method raises `UserError` or `ClusterError`."""

    def __init__(self, settings: Settings) -> None:
        logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
        self._settings, self._topics = settings, topics_of(settings)
        self._connection = _run(probe(connection_of(settings)))
        self._admin = AdminClient({**self._connection.for_confluent(), "log_level": 0})
        self._admin.poll(0)  # Lets OAUTHBEARER fetch its token.

    def export(self) -> Snapshot:
        """The sum of all shards' shares."""
        if not (snapshots := self._snapshots()):
            raise UserError(f"{self._settings.name} has learned nothing yet")
        statistics = Learning(plan_of(self._settings)).statistics
        statistics.set_others(snapshot.share for snapshot in snapshots.values())
        return Snapshot(statistics.share(whole=True))

    def import_(self, snapshot: Snapshot) -> None:
        """Replaces an earlier import. Anything else would count the same instances twice."""
        own = (each.share for shard, each in self._snapshots().items() if shard != IMPORTED)
        if instances := sum(share.instances for share in own):
            raise UserError(
                f"{self._settings.name} has already learned from {instances:,} instances; "
                "to replace that, run `consensor state reset` first"
            )
        _run(_publish(self._connection, self._topics, snapshot))

    def check_idle(self) -> None:
        name = self._settings.name
        group = _result(self._admin.describe_consumer_groups([name])[name])
        if group and group.members:
            raise UserError(
                f"stop the workers of {name} first: {len(group.members)} still in its group"
            )

    def reset(self, keep_position: bool) -> None:
        """Local stores need no deleting: a worker notices that its copy is of another log."""
        self.check_idle()
        if not keep_position:
            name = self._settings.name
            _result(self._admin.delete_consumer_groups([name])[name])
        for deletion in self._admin.delete_topics(self._topics.internal).values():
            _result(deletion)

    def _snapshots(self) -> dict[int, Snapshot]:
        """Of as many shards as there are, whatever the settings now say."""
        try:
            known = self._admin.list_topics(timeout=PATIENCE_S).topics
        except KafkaException as error:
            raise UserError(f"cannot list the topics: {error.args[0].str()}") from None
        if not (topic := known.get(self._topics.statistics)):
            return {}
        topics = replace(self._topics, shards=len(topic.partitions))
        return _run(read_snapshots(self._connection, topics))


def read_state(data: bytes, source: str, settings: Settings) -> Snapshot:
    """A file from `state export` or `replay --state-out`, if these settings can use it."""
    plan = plan_of(settings)
    try:
        snapshot = Snapshot.decode(data)
        (statistics := Learning(plan).statistics).restore(snapshot.share)
        named = _classifiers_in(snapshot.share)
    except NewerFormatError as error:
        raise UserError(f"{source}: {error}") from None
    except (msgspec.DecodeError, zlib.error, LookupError, TypeError, ValueError):
        raise UserError(f"{source} is damaged, or is not a file of Consensor's state") from None
    if not set(named) & set(plan.ensemble.names):
        raise UserError(f"{source} is about other classifiers: {', '.join(named):.200}")
    today = statistics.share()
    for concept in plan.ensemble.concepts:
        classes = _axis_in(snapshot.share, today, concept.class_names)
        if not set(classes) & set(concept.class_names):
            raise UserError(f"{source} is about other classes: {', '.join(classes):.200}")
    return snapshot


def _axis_in(stored: Share, today: Share, axis: Names) -> Names:
    """What `stored` has where `today` has this axis; the same, if it has nothing there."""
    for name in sorted(stored.tallies.keys() & today.tallies.keys()):
        if axis in (axes := today.tallies[name].column.axes):
            return stored.tallies[name].column.axes[axes.index(axis)]
    return axis


def _classifiers_in(share: Share) -> tuple[str, ...]:
    return share.tallies["scoreboard/cost"].column.axes[-1]


async def _publish(connection: Connection, topics: Topics, snapshot: Snapshot) -> None:
    await ensure_topics(connection, topics)
    add_snapshot(outbox := Outbox(), topics, IMPORTED, snapshot)
    producer = await open_producer(connection)
    try:
        await outbox.send(producer)
    finally:
        await close_producer(producer)


def _run(work: Coroutine[Any, Any, T]) -> T:
    try:
        return asyncio.run(work)
    except DamagedError as error:
        raise UserError(str(error)) from None
    except (KafkaError, OSError) as error:
        raise UserError(f"cannot use Kafka: {error!r}") from None


def _result(future: Any) -> Any:
    """None for a group or a topic that is not there."""
    try:
        return future.result()
    except KafkaException as error:
        if error.args[0].code() in (ErrorCode.GROUP_ID_NOT_FOUND, ErrorCode.UNKNOWN_TOPIC_OR_PART):
            return None
        raise UserError(f"Kafka refuses: {error.args[0].str()}") from None
