"""aiokafka's clients, made to work on whole batches. All use of its private parts is here."""

import asyncio
import time
import weakref
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from typing import Any, Final, Protocol

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.consumer import fetcher
from aiokafka.consumer.fetcher import READ_COMMITTED, FetchResult
from aiokafka.errors import NotLeaderForPartitionError, for_code
from aiokafka.protocol.admin import DeleteRecordsRequest
from aiokafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder
from aiokafka.record.memory_records import MemoryRecords
from aiokafka.structs import OffsetAndMetadata

from consensor_streams.errors import ClusterError
from consensor_streams.kafka import wire

wire.install()

Offsets = dict[TopicPartition, int]

_LENGTH_END: Final = 12
"""A batch opens with its offset and its length."""

_BACKLOG_BYTES: Final = 2**18
"""A fetch this large is worth following at once."""


def now_ms() -> int:
    return time.time_ns() // 1_000_000


class Record(Protocol):
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]


class Batches(list[Iterable[Record]]):
    """What was fetched from one partition. Each batch can be read once.

    They are parsed only then, so that a record is made, used and freed while it is in the cache.
    """

    def __init__(self) -> None:
        self.fetched_bytes = 0
        self.raw: list[memoryview] = []
        """The same batches as bytes. The first may begin before where the fetch did."""

    def add(self, more: "Batches") -> None:
        self += more
        self.raw += more.raw
        self.fetched_bytes += more.fetched_bytes

    def records(self) -> Iterator[Record]:
        return chain.from_iterable(self)


class _Fetched:
    """aiokafka's `MemoryRecords`, which also gives each batch's bytes."""

    def __init__(self, data: bytes) -> None:
        self._data, self._records, self._end = data, MemoryRecords(data), 0
        self.has_next, self.size_in_bytes = self._records.has_next, self._records.size_in_bytes

    def next_batch(self) -> Any:
        start = self._end
        self._end += _LENGTH_END + int.from_bytes(self._data[start + 8 : start + _LENGTH_END])
        self.raw = memoryview(self._data)[start : self._end]
        return self._records.next_batch()


fetcher.MemoryRecords = _Fetched


def _take_whole(result: Any, _max_records: None = None) -> Batches:
    """The parser's own records: wrapping each, as aiokafka does, costs more than parsing it."""
    batches = Batches()
    if not result.check_assignment(result._topic_partition):
        return batches
    source = result._partition_records
    batches.fetched_bytes, first = source._records.size_in_bytes(), source.next_fetch_offset
    while source._records.has_next():
        batch = source._records.next_batch()
        if source._check_crcs and not batch.validate_crc():
            raise ClusterError(f"topic {result._topic_partition.topic} has a corrupt record")
        if _is_readable(batch, source):
            raw = source._records.raw
            batches.raw.append(raw if isinstance(batch, DefaultRecordBatch) else _updated(raw))
            is_whole = getattr(batch, "base_offset", -1) >= first  # Old formats have none.
            batches.append(batch if is_whole else [r for r in batch if r.offset >= first])
        source.next_fetch_offset = batch.next_offset
    result._update_position()
    result._partition_records = None
    return batches


def _updated(old: memoryview) -> memoryview:
    """A batch from before Kafka 0.11, in today's format."""
    builder = DefaultRecordBatchBuilder(2, 0, 0, -1, -1, 0, 2**31 - 1)
    for record in MemoryRecords(bytes(old)).next_batch():
        builder.append(record.offset, 0, record.key, record.value, [])
    return memoryview(builder.build())


def _is_readable(batch: Any, source: Any) -> bool:
    if batch.is_transactional and source._isolation_level == READ_COMMITTED:
        source._consume_aborted_up_to(batch.base_offset)
        if batch.is_control_batch and source._contains_abort_marker(batch):
            source._aborted_producers.discard(batch.producer_id)
        if batch.producer_id in source._aborted_producers:
            return False
    return not batch.is_control_batch


class Consumer(AIOKafkaConsumer):  # type: ignore[misc]
    """Its `getmany` gives `Batches`, and it knows up to what time a partition has been read."""

    def __init__(self, *, pace_s: float = 0.0, idle_wait_s: float = 0.0, **options: Any) -> None:
        """`pace_s` is the least time between two fetches, unless there is a backlog.

        A fetch that leaves no partition out, and so holds none up, may wait for `idle_wait_s`.
        """
        super().__init__(enable_auto_commit=False, auto_offset_reset="none", **options)
        self._pace_s, self._idle_wait_ms = pace_s, int(idle_wait_s * 1_000)
        self._next_fetch_s: defaultdict[int, float] = defaultdict(float)
        self._watermarks: defaultdict[TopicPartition, deque[tuple[int, int]]] = defaultdict(deque)
        self._may_fetch = asyncio.Event()
        self._may_fetch.set()
        self.in_backlog = False
        """The last fetch was large."""
        self.heard_s = time.monotonic()
        """When a broker last answered a fetch."""

    async def start(self) -> None:
        await super().start()
        self._plain_fetch = self._fetcher._proc_fetch_request
        self._fetcher._proc_fetch_request = self._fetch

    @contextmanager
    def holding(self) -> Iterator[None]:
        """Meanwhile no fetch begins, so the next one is fresh."""
        self._may_fetch.clear()
        try:
            yield
        finally:
            self._may_fetch.set()

    def positions(self, partitions: list[TopicPartition]) -> Offsets:
        state_of = self._subscription.subscription.assignment.state_value
        return {partition: state_of(partition).position for partition in partitions}

    def stable_ends(self, partitions: list[TopicPartition]) -> Offsets:
        state_of = self._subscription.subscription.assignment.state_value
        return {each: end for each in partitions if (end := state_of(each).lso) is not None}

    def read_through_ms(self, positions: Offsets) -> dict[TopicPartition, int]:
        """Where it has moved on: a time such that all written by then lies below the position."""
        through_ms = {}
        for partition, position in positions.items():
            watermarks = self._watermarks[partition]
            while watermarks and watermarks[0][0] <= position:
                through_ms[partition] = watermarks.popleft()[1]
        return through_ms

    @property
    def membership(self) -> tuple[str, int]:
        """The member id, and the group's generation."""
        return self._coordinator.member_id, self._coordinator.generation

    async def commit_any(self, offsets: Mapping[TopicPartition, int]) -> None:
        """Commit, also for others' partitions. The broker refuses it to a stale member."""
        wrapped = {partition: OffsetAndMetadata(at, "") for partition, at in offsets.items()}
        await self._coordinator.commit_offsets(None, wrapped)

    async def committed_of(self, partitions: list[TopicPartition]) -> Offsets:
        found = await self._coordinator.fetch_committed_offsets(partitions) if partitions else {}
        return {partition: each.offset for partition, each in found.items() if each.offset >= 0}

    async def delete_below(self, offsets: Offsets) -> None:
        by_leader: defaultdict[int, list[Any]] = defaultdict(list)
        for partition, offset in offsets.items():
            leader = self._client.cluster.leader_for_partition(partition)
            if leader is None or leader < 0:
                self._client.force_metadata_update()
                raise NotLeaderForPartitionError(partition)
            by_leader[leader].append((partition.topic, [(partition.partition, offset)]))
        for leader, topics in by_leader.items():
            request = DeleteRecordsRequest(topics, self._request_timeout_ms)
            for topic, partitions, *_ in (await self._client.send(leader, request)).topics:
                for _, _, code, *_ in partitions:
                    if code:
                        self._client.force_metadata_update()
                        raise for_code(code)(topic)

    async def _fetch(self, assignment: Any, node: int, request: Any) -> bool:
        try:
            await self._may_fetch.wait()
            if (wait_s := self._next_fetch_s[node] - time.monotonic()) > 0:
                await asyncio.sleep(wait_s)
        except asyncio.CancelledError:
            return False  # As aiokafka expects of a fetch that it cancels.
        self._next_fetch_s[node] = time.monotonic() + self._pace_s
        asked = [TopicPartition(topic, each[0]) for topic, some in request.topics for each in some]
        states = {partition: assignment.state_value(partition) for partition in asked}
        if not (self._fetcher._records or self.paused()):
            request._max_wait_ms = max(request._max_wait_ms, self._idle_wait_ms)
        for state in states.values():
            state.timestamp = None
        # The answer's high watermarks cover all that was written before we asked.
        asked_ms, fetched_bytes = now_ms(), 0
        has_news: bool = await self._plain_fetch(assignment, node, request)
        for partition, state in states.items():
            if state.timestamp is not None:
                self.heard_s = time.monotonic()
                self._note_watermark(partition, state.highwater, asked_ms)
            if type(result := self._fetcher._records.get(partition)) is FetchResult:
                result.getall = partial(_take_whole, weakref.proxy(result))
                fetched_bytes += result._partition_records._records.size_in_bytes()
        self.in_backlog = fetched_bytes > _BACKLOG_BYTES
        if self.in_backlog:
            self._next_fetch_s[node] = 0
        return has_news

    def _note_watermark(self, partition: TopicPartition, offset: int, time_ms: int) -> None:
        watermarks = self._watermarks[partition]
        if watermarks and watermarks[-1][0] == offset:
            watermarks.pop()
        watermarks.append((offset, time_ms))


class Body(Protocol):
    """Records that are written already, and lack only their batch's header."""

    @property
    def length(self) -> int: ...

    def batch(self, time_ms: int, producer: tuple[int, int, int], transactional: bool) -> bytes: ...


class _Batch:
    """What an idempotent producer asks of a `BatchBuilder`."""

    def __init__(self, body: Body, transactional: bool) -> None:
        self._body, self._transactional = body, transactional

    def record_count(self) -> int:
        return self._body.length

    def closed(self) -> bool:
        return True

    def _set_producer_state(self, id_: int, epoch: int, sequence: int) -> None:
        self._bytes = self._body.batch(now_ms(), (id_, epoch, sequence), self._transactional)

    def _build(self) -> bytes:
        return self._bytes


class Producer(AIOKafkaProducer):  # type: ignore[misc]
    """One that can be given up on, and that tells when a request may have been sent twice."""

    lost_coordinator = False

    async def start(self) -> None:
        note_loss = self._sender._coordinator_dead

        def note_and_remember(kind: Any) -> None:
            self.lost_coordinator = True
            note_loss(kind)

        await super().start()
        self._sender._coordinator_dead = note_and_remember

    def batch_of(self, body: Body) -> Any:
        """For `send_batch`."""
        return _Batch(body, self._txn_manager.transactional_id is not None)

    async def abandon(self) -> None:
        """Close without delivering the rest: `stop` would retry for as long as Kafka is away."""
        self._closed = True
        if sender := self._sender.sender_task:
            while not sender.done():
                sender.cancel()
                await asyncio.wait([sender], timeout=0.1)
            with suppress(asyncio.CancelledError):
                sender.exception()  # Whatever ended it has been raised to those who sent.
        await self.client.close()
