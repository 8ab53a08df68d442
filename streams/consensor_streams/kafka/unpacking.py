"""A round's packs: which of their events are new, and the time read through."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from consensor_models.arrays import Ints
from consensor_streams.engine import Events, Plan
from consensor_streams.engine.clock import NEVER
from consensor_streams.kafka.load_reading import DeadLetter, LoadReader
from consensor_streams.state.changelog import Checkpoint
from consensor_streams.state.loads import Load
from consensor_streams.state.packs import Pack


class Unpacked(NamedTuple):
    events: Events
    dead_letters: list[DeadLetter]
    shards: set[int]
    """Those that had any event that they had not seen."""


class Unpacker:
    """It moves the `checkpoints` on, and commits nothing."""

    def __init__(self, plan: Plan, checkpoints: Mapping[int, Checkpoint]) -> None:
        self._shards, self._checkpoints = plan.shards, checkpoints
        self._reader = LoadReader(plan)
        self._through_ms: dict[int, dict[str, int]] = {shard: {} for shard in checkpoints}

    def unpack(self, by_shard: Mapping[int, Iterable[Pack]]) -> Unpacked:
        packs: list[Pack] = []
        owners, floors = [], []
        for shard, own in by_shard.items():
            seen = self._checkpoints[shard].sources
            for pack in own:
                self._through_ms[shard] |= pack.through_ms
                packs += [pack] if pack.events else []
                owners += [shard] * len(pack.spans)
                for span in pack.spans:
                    floors.append(floor := seen.get(span.source, 0))
                    if span.end > floor:
                        seen[span.source] = span.end
        if not packs:
            return Unpacked(Events(), [], set())
        load = Load.join(packs)
        # Event by event: after a rewind, intake cuts its packs in other places.
        is_new = load.events["offset"] >= np.array(floors)[load.events["span"]]
        news = np.bincount(np.array(owners)[load.events["span"][is_new]])
        return Unpacked(*self._reader.read(load, is_new), set(np.flatnonzero(news).tolist()))

    def through_ms(self, sources: Sequence[str]) -> Ints:
        """For each of the pipeline's shards: the time through which it has all of `sources`."""
        times_ms, never = np.full(self._shards, NEVER), [NEVER] * len(sources)
        for shard, by_source in self._through_ms.items():
            times_ms[shard] = min(map(by_source.get, sources, never), default=NEVER)
        return times_ms
