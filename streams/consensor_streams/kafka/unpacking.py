"""From packs to the engine's events: each input record once, and the time read through."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import compress, count, repeat
from math import isnan
from typing import Any, Final, NamedTuple, cast

import msgspec
import numpy as np

from consensor_models.arrays import NONE, Bools, Ints
from consensor_streams.bulk.plain import Opening, PlainVotes, Vote
from consensor_streams.engine import Events, Plan
from consensor_streams.engine.clock import NEVER
from consensor_streams.engine.events import ROLES, InstanceEvents, PredictionEvents, Role
from consensor_streams.engine.reader import EventReader
from consensor_streams.kafka.observer import Refusal
from consensor_streams.kafka.sending import Headers
from consensor_streams.messages import Prediction
from consensor_streams.state.changelog import Checkpoint
from consensor_streams.state.packs import KEPT_KEY_BYTES, Load, Original, Pack, Whole, decode_pack

_MESSAGE_CHARACTERS: Final = 1_000
_KINDS: Final[dict[type, int]] = {Vote: 0, Opening: 1, Whole: 2}


class DeadLetter(NamedTuple):
    key: bytes | None
    value: bytes | None
    headers: Headers
    refusal: Refusal


class Unpacked(NamedTuple):
    events: Events
    dead_letters: list[DeadLetter]
    shards: set[int]
    """Those that had any event that they had not seen."""


class Unpacker:
    """It moves the `checkpoints` on, and commits nothing."""

    def __init__(self, plan: Plan, checkpoints: Mapping[int, Checkpoint]) -> None:
        self._shards, self._checkpoints = plan.shards, checkpoints
        self._reader = EventReader(plan.ensemble)
        self._plain = PlainVotes(plan.ensemble)
        self._through_ms: dict[int, dict[str, int]] = {shard: {} for shard in checkpoints}

    def unpack(self, encoded: Mapping[int, Iterable[bytes | None]]) -> Unpacked:
        """`encoded` has each shard's next packs."""
        packs: list[Pack] = []
        owners, floors = [], []
        for shard, own in encoded.items():
            seen = self._checkpoints[shard].sources
            for pack in map(decode_pack, own):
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
        return Unpacked(*self._read(load, is_new), set(np.flatnonzero(news).tolist()))

    def through_ms(self, sources: Sequence[str]) -> Ints:
        """For each of the pipeline's shards: the time through which it has all of `sources`."""
        times_ms, never = np.full(self._shards, NEVER), [NEVER] * len(sources)
        for shard, by_source in self._through_ms.items():
            times_ms[shard] = min(map(by_source.get, sources, never), default=NEVER)
        return times_ms

    def _read(self, load: Load, is_new: Bools) -> tuple[Events, list[DeadLetter]]:
        kinds = np.fromiter(
            map(_KINDS.__getitem__, map(type, load.entries)), np.uint8, len(load.entries)
        )
        indices = np.full((len(kinds), 4), NONE, np.int16)
        if len(votes := np.flatnonzero(kinds == _KINDS[Vote])):
            found = map(self._plain.indices, map(load.entries.__getitem__, votes.tolist()))
            indices[votes] = [each or (NONE,) * 4 for each in found]
        indices = indices.take(load.events["entry"], axis=0)
        is_vote = is_new & (indices[:, 0] != NONE)
        is_opening = is_new & (kinds.take(load.events["entry"]) == _KINDS[Opening])

        accepted: dict[Role, list[int]] = {role: [] for role in ROLES}
        dead_letters: list[DeadLetter] = []
        unread = np.flatnonzero(is_new & ~is_vote & ~is_opening)
        for (role, owner), positions in _by_kind(load, unread).items():
            wholes = {position: _whole(load, position) for position in positions.tolist()}
            for position, refusal in sorted(self._read_wholes(load, wholes, role, owner).items()):
                dead_letters.append(_dead_letter(load, position, wholes.pop(position), refusal))
            accepted[role] += wholes
        read = self._reader.take()
        instances = _instances(load, is_opening, accepted["instances"], read.instances)
        predictions = _predictions(
            load, is_vote, indices, accepted["predictions"], read.predictions
        )
        return replace(read, instances=instances, predictions=predictions), dead_letters

    def _read_wholes(
        self, load: Load, wholes: dict[int, Whole], role: Role, owner: str | None
    ) -> dict[int, Refusal]:
        refusals = {
            position: Refusal(role, original.reason, original.message)
            for position, whole in wholes.items()
            if (original := whole.original) and original.reason
        }
        if refusals:
            self._reader.refuse(role, len(refusals))
        rest = [position for position in wholes if position not in refusals]
        values = [wholes[position].value for position in rest]
        for place, *why in self._reader.read(role, _ids(load, rest), values, owner):
            refusals[rest[place]] = Refusal(role, *why)
        return refusals


def _ids(load: Load, positions: Ints | list[int]) -> list[str]:
    return list(map(load.ids.__getitem__, load.events["id"][positions].tolist()))


def _entries(load: Load, positions: Ints) -> list[Any]:
    return list(map(load.entries.__getitem__, load.events["entry"][positions].tolist()))


def _by_kind(load: Load, positions: Ints) -> dict[tuple[Role, str | None], Ints]:
    """By role, and by whose own topic they came from."""
    kinds: defaultdict[tuple[Role, str | None], int] = defaultdict(count().__next__)
    own = np.array([kinds[span.role, span.classifier] for span in load.spans])
    own = own[load.events["span"][positions]]
    return {kind: some for kind, n in kinds.items() if len(some := positions[own == n])}


def _instances(
    load: Load, is_opening: Bools, places: list[int], others: InstanceEvents | None
) -> InstanceEvents | None:
    """The openings and the `others`, which were at `places`, in the order of the load."""
    if others:
        is_opening[places] = True
        read = map(Opening, others.data or repeat(b""), others.context or repeat(""))
        for entry, opening in zip(load.events["entry"][places].tolist(), read, strict=False):
            load.entries[entry] = opening
    if not len(at := np.flatnonzero(is_opening)):
        return None
    openings = _entries(load, at)
    data, context = [each.data for each in openings], [each.context for each in openings]
    return InstanceEvents(_ids(load, at), data, context if any(context) else None)


def _predictions(
    load: Load, is_plain: Bools, indices: Ints, places: list[int], others: PredictionEvents | None
) -> PredictionEvents | None:
    """The plain votes and the `others`, which were at `places`, in the order of the load."""
    events, wanted = load.events, is_plain.copy()
    if others:
        wanted[places] = True
        indices[places] = np.c_[others.classifier, others.variant, others.answer, others.label]
        events["confidence"][places], events["cost"][places] = others.confidence, others.cost
    if not len(at := np.flatnonzero(wanted)):
        return None
    moved = at.searchsorted(places).tolist()
    is_used = np.zeros(len(load.ids), bool)
    is_used[about := events["id"][at]] = True
    classifier, variant, answer, label = indices.take(at, axis=0).T
    return PredictionEvents(
        list(compress(load.ids, is_used.tolist())),
        classifier,
        variant,
        answer,
        label,
        events["confidence"][at],
        events["cost"][at],
        {moved[i]: soft for i, soft in others.probabilities.items()} if others else {},
        {moved[i]: name for i, name in others.clusters.items()} if others else {},
        about=(is_used.cumsum() - 1)[about],
    )


def _whole(load: Load, position: int) -> Whole:
    entry = load.entries[load.events["entry"].item(position)]
    if not isinstance(entry, Vote):
        return cast(Whole, entry)
    # It was plain to its intake, but is not under this worker's settings: spell it out again.
    event = load.events[position]
    confidence, cost = (
        None if isnan(each) else float(str(each)) for each in (event["confidence"], event["cost"])
    )
    id_ = load.ids[event["id"]]
    said = Prediction(id_, entry.classifier, entry.variant, entry.label, confidence, cost=cost)
    return Whole(id_.encode(), msgspec.json.encode(said))


def _dead_letter(load: Load, position: int, whole: Whole, refusal: Refusal) -> DeadLetter:
    event = load.events[position]
    key, original = whole.key, whole.original or Original.of(whole.value)
    topic, _, partition = load.spans[event["span"]].source.rpartition("/")
    refusal = refusal._replace(message=refusal.message[:_MESSAGE_CHARACTERS])
    fields = {
        "reason": refusal.reason,
        "message": refusal.message,
        "topic": topic,
        "partition": partition,
        "offset": str(event["offset"]),
    }
    if original.size > len(original.value or b"") or len(key or b"") > KEPT_KEY_BYTES:
        fields["truncated"] = "true"
    headers = [
        (f"__consensor.errors.{name}", text.encode(errors="replace"))
        for name, text in fields.items()
    ]
    return DeadLetter(key and key[:KEPT_KEY_BYTES], original.value, headers, refusal)
