"""The shard agent: it runs the engine for this worker's partitions of the events topic."""

import asyncio
import logging
import time
from collections.abc import Mapping
from contextlib import AsyncExitStack
from typing import Final

from aiokafka import TopicPartition

from consensor_streams.engine import Engine, StaleSnapshotError
from consensor_streams.engine.snapshot import Snapshot
from consensor_streams.errors import ClusterError
from consensor_streams.kafka.clients import now_ms
from consensor_streams.kafka.leases import BatchAgent, Fetch, Lease
from consensor_streams.kafka.logs import Logs, open_logs, partitions_of
from consensor_streams.kafka.observer import Observer
from consensor_streams.kafka.pipeline import Pipeline
from consensor_streams.kafka.restoring import Restoration
from consensor_streams.kafka.rounds import round_instances, rounds
from consensor_streams.kafka.sending import PATIENCE_S
from consensor_streams.kafka.statistics import SnapshotReader
from consensor_streams.kafka.tenure import Tenure
from consensor_streams.kafka.transactions import Transactions
from consensor_streams.state.local import LocalStore
from consensor_streams.state.staged import StagedStore

_POLL_S: Final = 0.05

log = logging.getLogger(__name__)


class Shards(BatchAgent):
    def __init__(
        self,
        pipeline: Pipeline,
        partitions: Mapping[str, int],
        local: LocalStore,
        observer: Observer,
        transactions: type[Transactions] = Transactions,
    ) -> None:
        self.topics = [pipeline.topics.events]
        self._pipeline, self._partitions, self._local = pipeline, partitions, local
        self._observer, self._kind_of_transactions = observer, transactions
        self._round_instances = round_instances(pipeline.plan.ensemble)
        self._transactions: Transactions | None = None
        self._clients = AsyncExitStack()
        self.tenure: Tenure | None = None

    async def start(self, lease: Lease) -> None:
        if not lease.partitions:
            log.info("this worker is spare: the others hold all the shards")
            return
        began_s, pipeline = time.monotonic(), self._pipeline
        shards = [events.partition for events in lease.partitions]
        committed, uncommitted = await self._open_logs(True), await self._open_logs(False)
        await Restoration(pipeline, lease, self._local, committed, uncommitted).run()
        store, snapshots = (
            StagedStore(self._local, shards),
            SnapshotReader(committed, pipeline.topics),
        )
        latest = await self._latest_snapshots(snapshots, uncommitted, min(shards))
        try:
            engine = Engine(pipeline.plan, store, shards, latest, self._round_instances // 2)
        except StaleSnapshotError as error:
            raise ClusterError(
                f"topic {pipeline.topics.statistics} has lost records ({error}); "
                "`consensor state reset` starts the pipeline afresh"
            ) from None
        self._transactions = self._kind_of_transactions(pipeline.name, pipeline.connection, lease)
        await self._transactions.open()
        tenure = Tenure(
            pipeline,
            self._partitions,
            lease,
            engine,
            store,
            snapshots,
            self._transactions,
            committed,
            self._observer,
        )
        # An earlier owner's assignments may be hidden too.
        tenure.visibility.note_commit(now_ms(), await uncommitted.ends(tenure.assignments))
        lease.seek(tenure.positions(shards))
        self.tenure = tenure
        log.info("running shards %s, restored in %.1f s", shards, time.monotonic() - began_s)

    async def process(self, fetch: Fetch) -> None:
        next_round_s = time.monotonic() + self._pipeline.commit_interval_ms / 1_000
        if not (tenure := self.tenure):
            return
        for round_ in rounds(fetch, self._round_instances):
            has_committed = await tenure.run_round(round_)
            if tenure.lease.revoked:
                return
            if has_committed:
                tenure.lease.note_progress()
        if has_committed:
            await asyncio.sleep(next_round_s - time.monotonic())

    async def stop(self, failed: bool) -> None:
        """After a failure the memory is dropped: only Kafka knows what was committed."""
        if self.tenure and not failed:
            await self.tenure.finish()
        self.tenure = None
        if self._transactions:
            await self._transactions.close(failed)
        await self._clients.aclose()

    async def _open_logs(self, committed: bool) -> Logs:
        topics = self._pipeline.topics
        partitions = [
            each
            for topic in (*topics.internal, topics.assignments)
            for each in partitions_of(topic, range(self._partitions.get(topic, 0)))
        ]
        opening = open_logs(self._pipeline.connection, partitions, committed)
        async with asyncio.timeout(PATIENCE_S):
            return await self._clients.enter_async_context(opening)

    async def _latest_snapshots(
        self, snapshots: SnapshotReader, uncommitted: Logs, lead: int
    ) -> dict[int, Snapshot]:
        """Others' may be a moment old, but not the lead's, which this worker goes on from."""
        own = TopicPartition(self._pipeline.topics.statistics, lead)
        end = (await uncommitted.ends([own]))[own]
        latest = await snapshots.read()
        async with asyncio.timeout(3 * PATIENCE_S):
            while snapshots.positions[own] < end:
                await asyncio.sleep(_POLL_S)
                latest |= await snapshots.read()
        return latest
