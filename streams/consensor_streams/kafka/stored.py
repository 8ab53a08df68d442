"""A look at a pipeline's committed state that disturbs no worker."""

from collections.abc import Callable

from aiokafka import TopicPartition

from consensor_streams.engine import MemoryStore
from consensor_streams.engine.snapshot import Snapshot
from consensor_streams.kafka.connection import Connection
from consensor_streams.kafka.logs import open_logs, partitions_of
from consensor_streams.kafka.statistics import SnapshotReader
from consensor_streams.kafka.topics import Topics
from consensor_streams.state.changelog import EntryReader


async def read_snapshots(connection: Connection, topics: Topics) -> dict[int, Snapshot]:
    """The latest of every shard that has one. A running worker is a few seconds ahead of it."""
    async with open_logs(
        connection, partitions_of(topics.statistics, range(topics.shards))
    ) as logs:
        return await SnapshotReader(logs, topics).read()


async def read_shard(
    connection: Connection, topics: Topics, shard: int, wanted: Callable[[str], bool]
) -> MemoryStore:
    """The wanted keys of one shard. It reads the shard's whole changelog."""
    store, entries, where = MemoryStore(), EntryReader(), TopicPartition(topics.changelog, shard)
    async with open_logs(connection, [where]) as logs:
        starts, ends = await logs.starts([where]), await logs.ends([where])
        async for _, records in logs.read({where: range(starts[where], ends[where])}):
            for changes in filter(None, (entries.add(record.value) for record in records)):
                store.put(shard, {key: changes[key] for key in filter(wanted, changes)})
    return store
