"""From packs to the engine's events: each input record once, and the time read through."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Final, NamedTuple

import numpy as np

from consensor_models.arrays import Ints
from consensor_streams.engine import Events, Plan
from consensor_streams.engine.clock import NEVER
from consensor_streams.engine.reader import EventReader
from consensor_streams.kafka.observer import Refusal
from consensor_streams.kafka.sending import Headers
from consensor_streams.state.changelog import Checkpoint
from consensor_streams.state.packs import KEPT_KEY_BYTES, Event, Original, Part, decode_pack

_MESSAGE_CHARACTERS: Final = 1_000
_offset_of = itemgetter(0)


class DeadLetter(NamedTuple):
    key: bytes | None
    value: bytes | None
    headers: Headers
    refusal: Refusal


class Unpacker:
    """It moves the `checkpoints` on, and commits nothing."""

    def __init__(self, plan: Plan, checkpoints: Mapping[int, Checkpoint]) -> None:
        self._shards, self._checkpoints = plan.shards, checkpoints
        self._reader = EventReader(plan.ensemble)
        self._through_ms: dict[int, dict[str, int]] = {shard: {} for shard in checkpoints}
        self._dead_letters: list[DeadLetter] = []

    def add(self, shard: int, packs: Iterable[bytes | None]) -> bool:
        """Returns whether there was any event that the shard had not seen."""
        seen, through_ms = self._checkpoints[shard].sources, self._through_ms[shard]
        any_new = False
        for pack in map(decode_pack, packs):
            for part in pack.parts:
                # Event by event: after a rewind, intake cuts its packs in other places.
                first_new = bisect_left(part.events, seen.get(part.source, 0), key=_offset_of)
                if events := part.events[first_new:]:
                    seen[part.source], any_new = _offset_of(events[-1]) + 1, True
                    self._read(part, events)
            through_ms |= pack.through_ms
        return any_new

    def take(self) -> tuple[Events, list[DeadLetter]]:
        dead_letters, self._dead_letters = self._dead_letters, []
        return self._reader.take(), dead_letters

    def through_ms(self, sources: Sequence[str]) -> Ints:
        """For each of the pipeline's shards: the time through which it has all of `sources`."""
        times_ms, never = np.full(self._shards, NEVER), [NEVER] * len(sources)
        for shard, by_source in self._through_ms.items():
            times_ms[shard] = min(map(by_source.get, sources, never), default=NEVER)
        return times_ms

    def _read(self, part: Part, events: list[Event]) -> None:
        _, ids, _, values, originals = zip(*events, strict=True)
        if any(originals) and len(accepted := self._set_aside_refused(part, events)) < len(events):
            if accepted:
                self._read(part, accepted)
            return
        for position, reason, message in self._reader.read(part.role, ids, values, part.classifier):
            self._refuse(part, events[position], Refusal(part.role, reason, message))

    def _set_aside_refused(self, part: Part, events: list[Event]) -> list[Event]:
        accepted = []
        for event in events:
            if (original := event[-1]) and original.reason:
                self._reader.refuse(part.role, 1)
                self._refuse(part, event, Refusal(part.role, original.reason, original.message))
            else:
                accepted.append(event)
        return accepted

    def _refuse(self, part: Part, event: Event, refusal: Refusal) -> None:
        offset, _, key, value, original = event
        original = original or Original.of(value)
        topic, _, partition = part.source.rpartition("/")
        refusal = refusal._replace(message=refusal.message[:_MESSAGE_CHARACTERS])
        fields = {
            "reason": refusal.reason,
            "message": refusal.message,
            "topic": topic,
            "partition": partition,
            "offset": str(offset),
        }
        if original.size > len(original.value or b"") or len(key or b"") > KEPT_KEY_BYTES:
            fields["truncated"] = "true"
        headers = [
            (f"__consensor.errors.{name}", text.encode(errors="replace"))
            for name, text in fields.items()
        ]
        key = key and key[:KEPT_KEY_BYTES]
        self._dead_letters.append(DeadLetter(key, original.value, headers, refusal))
