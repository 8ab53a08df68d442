"""The way from the consumer to one batch agent: starting it, feeding it, and starting it again."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Final, Literal

from aiokafka import TopicPartition, errors

from consensor_streams.errors import ClusterError
from consensor_streams.kafka.clients import Consumer, Offsets
from consensor_streams.kafka.fetched import Batches
from consensor_streams.kafka.leases import BatchAgent, Fetch, Lease

Start = Literal["earliest", "latest"]

TICK_S: Final = 0.1
"""An agent with nothing to read gets a turn this often, or after each idle fetch."""

_WAITING_BYTES: Final = 2 * 2**20
"""With this much waiting for an agent, its partitions are paused."""

_GRACE_S: Final = 20.0
_PROBATION_S: Final = 2.0
_FIRST_BACKOFF_S, _LAST_BACKOFF_S = 0.1, 2.0
_RECOVERABLE: Final = (errors.KafkaError, OSError)
_HOPELESS: Final = {
    errors.TopicAuthorizationFailedError: "no right to use a topic",
    errors.GroupAuthorizationFailedError: "no right to use the consumer group",
    errors.TransactionalIdAuthorizationFailed: "no right to use the transactional id",
    errors.ClusterAuthorizationFailedError: "no right to write idempotently",
    errors.MessageSizeTooLargeError: "a topic's max.message.bytes is too low for a record",
    errors.RecordTooLargeError: "a record cannot be fetched",
    errors.InconsistentGroupProtocolError: "another kind of client uses the consumer group",
    errors.InvalidSessionTimeoutError: "the broker does not allow the session timeout",
}

log = logging.getLogger(__name__)


def check_recoverable(error: BaseException) -> None:
    """Raises `ClusterError` if trying again cannot help."""
    if isinstance(error, errors.OffsetOutOfRangeError):
        ((where, offset),) = error.args[0].items()
        raise ClusterError(
            f"topic {where.topic} does not hold offset {offset} of partition {where.partition}: "
            "it was recreated, or records expired unread; to go on without them, reset the "
            "consumer group's offsets, or run `consensor state reset`"
        )
    for cause in (error, error.__cause__):
        if problem := _HOPELESS.get(type(cause)):
            raise ClusterError(f"{problem} ({cause}); `consensor check` lists what is needed")


class Lane:
    def __init__(self, agent: BatchAgent, start: Start) -> None:
        self.agent, self._start = agent, start
        self.lease: Lease | None = None
        self.is_flowing = False
        """The agent has started, and its partitions are being read."""
        self._waiting: Fetch | None = None
        self._turn = asyncio.Lock()
        self._patience: asyncio.Timeout | None = None
        self._backoff_s = self._turn_s = self._opened_s = 0.0
        self._progress_s = time.monotonic()

    @property
    def stalled_s(self) -> float:
        """How long the agent has made no progress. Having nothing to do is progress."""
        return time.monotonic() - max(self._progress_s, self.lease.progress_s if self.lease else 0)

    def begin(self, consumer: Consumer, assigned: set[TopicPartition]) -> None:
        partitions = sorted(each for each in assigned if each.topic in self.agent.topics)
        self._consumer = consumer
        self._hold(Lease(consumer, partitions, consumer.membership))

    async def end(self) -> None:
        """Let the agent finish its turn, unless it is only starting, and stop it."""
        if not (lease := self.lease):
            return
        lease.revoked = True
        if self._patience and not self._patience.expired():
            grace_s = _GRACE_S if self.is_flowing else 0
            self._patience.reschedule(asyncio.get_running_loop().time() + grace_s)
        async with self._turn:
            was_flowing, self.is_flowing = self.is_flowing, False
            self._progress_s = max(self._progress_s, lease.progress_s)
            self.lease = self._waiting = None
            if was_flowing:
                try:
                    async with asyncio.timeout(_GRACE_S / 2):
                        await self.agent.stop(failed=False)
                except _RECOVERABLE as error:
                    log.warning("%s could not finish: %r", self, error)
                    await self.agent.stop(failed=True)

    def offer(self, fetched: Mapping[TopicPartition, Batches]) -> Fetch | None:
        """Add to the fetch that waits for the agent. Returns it if it is new, to be queued."""
        if not (lease := self.lease) or lease.revoked:
            return None
        topics = self.agent.topics if self.is_flowing else ()
        own = {where: batches for where, batches in fetched.items() if where.topic in topics}
        if not own and (self._waiting or time.monotonic() - self._turn_s < TICK_S):
            return None
        is_new = self._waiting is None
        fetch = self._waiting = self._waiting or Fetch()
        for partition, batches in own.items():
            fetch.batches.setdefault(partition, Batches()).add(batches)
            fetch.fetched_bytes += batches.fetched_bytes
        if self.is_flowing:
            fetch.positions = self._consumer.positions(lease.partitions)
            fetch.ends = self._consumer.stable_ends(lease.partitions)
            fetch.through_ms |= self._consumer.read_through_ms(fetch.positions)
        if fetch.fetched_bytes >= _WAITING_BYTES:
            self._consumer.pause(*lease.partitions)
        return fetch if is_new else None

    async def take_turn(self, fetch: Fetch) -> None:
        async with self._turn:
            if fetch is not self._waiting or not (lease := self.lease) or lease.revoked:
                return
            self._waiting, self._turn_s = None, time.monotonic()
            try:
                async with self._until_revoked():
                    await (self._process(lease, fetch) if self.is_flowing else self._open(lease))
            except _RECOVERABLE as error:
                await self._recover(lease, error)
            except BaseException:
                self.is_flowing, self.lease = False, None
                await self.agent.stop(failed=True)
                raise

    async def _open(self, lease: Lease) -> None:
        await asyncio.sleep(self._backoff_s)
        await self.agent.start(lease)
        if rest := [each for each in lease.partitions if each not in lease.positions]:
            lease.seek(await self._first_offsets(lease, rest))
        for partition, offset in lease.positions.items():
            self._consumer.seek(partition, offset)
        self._consumer.resume(*lease.partitions)
        self.is_flowing, self._waiting, self._opened_s = True, None, time.monotonic()

    async def _first_offsets(self, lease: Lease, partitions: list[TopicPartition]) -> Offsets:
        everyone = [each for topic in self.agent.topics for each in lease.partitions_of(topic)]
        offsets = await lease.committed(everyone)
        if not offsets and self._start == "latest":
            # Fixed once and for all members, so that a partition added later is read whole.
            await lease.commit(offsets := await self._consumer.end_offsets(everyone))
        if unread := [each for each in partitions if each not in offsets]:
            offsets |= await self._consumer.beginning_offsets(unread)
        return {partition: offsets[partition] for partition in partitions}

    async def _process(self, lease: Lease, fetch: Fetch) -> None:
        if fetch.fetched_bytes >= _WAITING_BYTES:
            self._consumer.resume(*(each for each in lease.partitions if each not in lease.paused))
        await self.agent.process(fetch)
        lease.positions = fetch.positions
        # An agent that fails again and again has a few good turns in between.
        if not self._backoff_s or time.monotonic() > self._opened_s + _PROBATION_S:
            self._progress_s = self._consumer.heard_s if lease.partitions else time.monotonic()
            self._backoff_s = 0

    async def _recover(self, lease: Lease, error: Exception) -> None:
        self.is_flowing = False
        await self.agent.stop(failed=True)
        check_recoverable(error)
        if not lease.revoked:
            log.warning("%s starts again after %r", self, error)
            self._backoff_s = min(max(2 * self._backoff_s, _FIRST_BACKOFF_S), _LAST_BACKOFF_S)
            self._hold(Lease(self._consumer, lease.partitions, lease.membership))

    def _hold(self, lease: Lease) -> None:
        """Nothing is fetched until the agent has said where to begin."""
        lease.progress_s = max(self._progress_s, self.lease.progress_s if self.lease else 0)
        self.lease, self._waiting, self._turn_s = lease, None, 0.0
        self._consumer.pause(*lease.partitions)
        for partition in lease.partitions:
            self._consumer.seek(partition, 0)

    @asynccontextmanager
    async def _until_revoked(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(None) as self._patience:
                yield
        finally:
            self._patience = None

    def __str__(self) -> str:
        return type(self.agent).__name__
