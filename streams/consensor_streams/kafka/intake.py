"""The intake agent: it packs input records by shard into the events topic.

It needs no transaction. It writes each shard's events in order and without gaps, from an offset
below which everything was acknowledged, and the shard drops those that it has seen.
"""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Sequence
from itertools import islice, repeat
from operator import attrgetter
from typing import Final

import numpy as np
from aiokafka import TopicPartition

from consensor_streams.engine.events import keys_of
from consensor_streams.engine.identity import identify
from consensor_streams.kafka.clients import Offsets, Producer, Record
from consensor_streams.kafka.formats import RegistryUnavailableError
from consensor_streams.kafka.leases import BatchAgent, Fetch, Lease
from consensor_streams.kafka.pipeline import Pipeline
from consensor_streams.kafka.sending import PATIENCE_S, Outbox, close_producer, open_producer
from consensor_streams.state.packs import (
    Event,
    Original,
    Part,
    encode_packs,
    encode_part,
    source_name,
)

_RECORDS_AT_ONCE: Final = 1_024
"""So few that they stay in the processor's cache from parsing to packing."""

_COMMIT_EVERY_S: Final = 1.0
_LAG_POLL_S: Final = 0.05
_LAG_BYTES: Final = 8 * 2**20
_EMBEDDED_LAG_BYTES: Final = 2**20
"""That broker drops what is more than 5 MiB behind."""

_LEAST_WRITE_BYTES: Final = 4_096
"""A smaller write counts as this, which bounds how many are remembered."""

_offset_of, _key_of, _value_of = attrgetter("offset"), attrgetter("key"), attrgetter("value")


class _Unread:
    """What this worker has written to one shard, and does not know it to have committed."""

    def __init__(self) -> None:
        self._writes: deque[tuple[int, int]] = deque()
        self.size = 0

    def add(self, end: int, size: int) -> None:
        size = max(size, _LEAST_WRITE_BYTES)
        self._writes.append((end, size))
        self.size += size

    def forget_below(self, position: int) -> None:
        while self._writes and self._writes[0][0] <= position:
            self.size -= self._writes.popleft()[1]


class Intake(BatchAgent):
    def __init__(self, pipeline: Pipeline) -> None:
        self.topics = pipeline.topics.inputs
        self._pipeline, self._roles = pipeline, pipeline.roles
        self._classifiers = {topic: name for name, topic in pipeline.topics.classifiers.items()}
        self._clock_every_s = min(pipeline.plan.deadline_ms / 4_000, 1.0)
        self._most_unread = _EMBEDDED_LAG_BYTES if pipeline.connection.embedded else _LAG_BYTES
        self._unread: defaultdict[TopicPartition, _Unread] = defaultdict(_Unread)
        self._producer: Producer | None = None

    async def start(self, lease: Lease) -> None:
        self._lease = lease
        self._through_ms: dict[str, int] = {}
        self._acknowledged: Offsets = {}
        self._committed: Offsets = {}
        self._clock_due_s = self._commit_due_s = 0.0
        if lease.partitions:
            self._producer = await open_producer(self._pipeline.connection)

    async def process(self, fetch: Fetch) -> None:
        pieces: defaultdict[int, list[bytes]] = defaultdict(list)
        for source, batches in fetch.batches.items():
            records = batches.records()
            while some := list(islice(records, _RECORDS_AT_ONCE)):
                for shard, part in self._parts(source, *await self._events(source.topic, some)):
                    pieces[shard] += encode_part(part)
        self._through_ms |= {source_name(*each): ms for each, ms in fetch.through_ms.items()}
        shards: Collection[int] = pieces.keys()
        if self._through_ms and time.monotonic() >= self._clock_due_s:
            self._clock_due_s = time.monotonic() + self._clock_every_s
            shards = range(self._pipeline.plan.shards)
        if shards:
            await self._write({n: encode_packs(pieces[n], self._through_ms) for n in shards})
        self._acknowledged = fetch.positions
        if time.monotonic() >= self._commit_due_s:
            await self._commit()
        await self._wait_for_shards()

    async def stop(self, failed: bool) -> None:
        if not failed:
            await self._commit()
        if producer := self._producer:
            self._producer = None
            await close_producer(producer)

    async def send(self, outbox: Outbox) -> dict[TopicPartition, range]:
        assert self._producer is not None
        return await outbox.send(self._producer)

    async def _events(self, topic: str, records: list[Record]) -> tuple[list[str], Iterator[Event]]:
        keys, values = list(map(_key_of, records)), list(map(_value_of, records))
        try:
            translated = await self._pipeline.formats.translate(topic, keys, values)
        except RegistryUnavailableError as error:
            raise ConnectionError(str(error)) from None
        originals: Sequence[Original | None] | Iterator[None] = repeat(None)
        if translated.values is not values or translated.refused:
            pairs = zip(values, translated.values, strict=True)
            originals = kept = [None if old is new else Original.of(old) for old, new in pairs]
            for position, reason, message in translated.refused:
                kept[position] = Original.of(values[position], reason, message)
        ids = identify(translated.keys, translated.values)
        offsets = map(_offset_of, records)
        return ids, zip(offsets, ids, keys, translated.values, originals, strict=False)

    def _parts(
        self, source: TopicPartition, ids: list[str], events: Iterator[Event]
    ) -> Iterator[tuple[int, Part]]:
        shards = (keys_of(ids) % np.uint64(self._pipeline.plan.shards)).tolist()
        by_shard: defaultdict[int, list[Event]] = defaultdict(list)
        for shard, event in zip(shards, events, strict=True):
            by_shard[shard].append(event)
        name, role = source_name(*source), self._roles[source.topic]
        for shard, own in by_shard.items():
            yield shard, Part(name, role, self._classifiers.get(source.topic), own)

    async def _write(self, packs: dict[int, list[bytes]]) -> None:
        outbox = Outbox()
        for shard, own in packs.items():
            for pack in own:
                outbox.add(self._pipeline.topics.events, shard, None, pack)
        for where, offsets in (await self.send(outbox)).items():
            self._unread[where].add(offsets.stop, sum(map(len, packs[where.partition])))

    async def _commit(self) -> None:
        self._commit_due_s = time.monotonic() + _COMMIT_EVERY_S
        if self._acknowledged != self._committed:
            async with asyncio.timeout(PATIENCE_S):
                await self._lease.commit(self._acknowledged)
            self._committed = self._acknowledged

    async def _wait_for_shards(self) -> None:
        """A backlog waits on the input topics, where its owner can see it, not in ours."""
        while self._lagging() and not self._lease.revoked:
            async with asyncio.timeout(PATIENCE_S):
                positions = await self._lease.committed(list(self._unread))
            for where, position in positions.items():
                self._unread[where].forget_below(position)
            self._lease.note_progress()
            if self._lagging():
                await asyncio.sleep(_LAG_POLL_S)

    def _lagging(self) -> bool:
        return any(unread.size > self._most_unread for unread in self._unread.values())
