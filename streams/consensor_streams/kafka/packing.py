"""From input records to a load: each one's id, and as little else as its shard needs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from aiokafka import TopicPartition
from numpy.typing import NDArray

from consensor_models.arrays import NONE, Bools, Ints
from consensor_streams.bulk.batches import Records
from consensor_streams.bulk.forms import Cut
from consensor_streams.bulk.plain import PlainVotes, openings
from consensor_streams.bulk.texts import Texts
from consensor_streams.engine.identity import identify
from consensor_streams.kafka.formats import Translation
from consensor_streams.kafka.pipeline import Pipeline
from consensor_streams.state.packs import EVENT, Entry, Load, Original, Span, Whole, source_name


class Packer:
    def __init__(self, pipeline: Pipeline) -> None:
        self._formats, self._roles = pipeline.formats, pipeline.roles
        self._owners = {topic: name for name, topic in pipeline.topics.classifiers.items()}
        self._plain = PlainVotes(pipeline.plan.ensemble)

    async def load(self, sources: Mapping[TopicPartition, Records]) -> Load:
        """No source may be empty. Raises `RegistryUnavailableError`."""
        self._ids: list[Texts] = []
        self._entries: list[Entry] = []
        spans: list[Span] = []
        parts: list[bytes] = []
        # A small round's cost is in the number of calls, so a topic's partitions go together.
        for topic, own in _by_topic(sources).items():
            role, owner, first = self._roles[topic], self._owners.get(topic), len(spans)
            for number, records in own.items():
                end = records.offsets.item(-1) + 1
                spans.append(Span(source_name(topic, number), role, owner, end))
            events = await self._events(topic, Records.chain([*own.values()]))
            events["span"] = np.arange(first, len(spans)).repeat([*map(len, own.values())])
            parts.append(events.tobytes())

        events, ids = np.frombuffer(bytearray().join(parts), EVENT), Texts.chain(self._ids)
        firsts, numbers = ids.distinct()
        events["id"] = numbers.take(events["id"])
        return Load(spans, events, ids[firsts].decoded(), self._entries)

    async def _events(self, topic: str, records: Records) -> NDArray[np.void]:
        events = np.empty(len(records), EVENT)
        events["offset"] = records.offsets
        cut = Cut.of(records.values)
        is_usual = (cut.ids.sizes > 0) & (not self._formats.moves_fields(topic))
        events["id"] = self._enter_ids(cut.ids)
        events["entry"] = self._read(topic, records.values, cut, is_usual)
        events["confidence"], events["cost"] = cut.confidence, cut.cost
        if len(others := np.flatnonzero(is_usual & (events["entry"] == NONE))):
            keys, values = records.keys[others].with_nulls(), records.values[others].tolist()
            events["entry"][others] = self._enter(list(map(Whole, keys, values)))
        if len(others := np.flatnonzero(~is_usual)):
            events[others] = await self._unusual_events(topic, records[others])
        return events

    async def _unusual_events(self, topic: str, records: Records) -> NDArray[np.void]:
        """Of records that may need translating, or whose id takes a parser or the key to find."""
        keys, values = records.keys.with_nulls(), records.values.with_nulls()
        translated = await self._formats.translate(topic, keys, values)
        ids = Texts.of([*map(str.encode, identify(translated.keys, translated.values))])
        is_sound = ids.sizes > 0
        is_sound[[refused.position for refused in translated.refused]] = False

        events, cut = np.empty(len(records), EVENT), Cut.of(json := Texts.of(translated.values))
        events["offset"], events["id"] = records.offsets, self._enter_ids(ids)
        events["entry"] = self._read(topic, json, cut, is_sound)
        events["confidence"], events["cost"] = cut.confidence, cut.cost
        wholes = list(map(Whole, keys, translated.values, _originals(values, translated)))
        others = np.flatnonzero(events["entry"] == NONE)
        events["entry"][others] = self._enter([wholes[place] for place in others.tolist()])
        return events

    def _read(self, topic: str, values: Texts, cut: Cut, wanted: Bools) -> Ints:
        """The entries of those `wanted` that are plain; `NONE` for the rest."""
        entries, at, role = np.full(len(values), NONE), np.flatnonzero(wanted), self._roles[topic]
        if role == "predictions":
            forms, owner = cut.forms[at], self._owners.get(topic)
            firsts, numbers = forms.distinct()
            votes = [self._plain.of(form, owner) for form in forms[firsts].tolist()]
            places = self._enter([*filter(None, votes)])
            of_form = np.full(len(votes), NONE)
            of_form[[vote is not None for vote in votes]] = places
            entries[at] = of_form.take(numbers)
        elif role == "instances" and len(at) and (found := openings(values[at])):
            entries[at] = self._enter(found)
        return entries

    def _enter(self, entries: Sequence[Entry]) -> Ints:
        self._entries += entries
        return np.arange(len(self._entries) - len(entries), len(self._entries))

    def _enter_ids(self, ids: Texts) -> Ints:
        start = sum(map(len, self._ids))
        self._ids.append(ids.compact())
        return np.arange(start, start + len(ids))


def _by_topic(sources: Mapping[TopicPartition, Records]) -> dict[str, dict[int, Records]]:
    topics: defaultdict[str, dict[int, Records]] = defaultdict(dict)
    for (topic, number), records in sources.items():
        topics[topic][number] = records
    return topics


def _originals(values: list[bytes | None], translated: Translation) -> list[Original | None]:
    pairs = zip(values, translated.values, strict=True)
    originals = [None if old is new else Original.of(old) for old, new in pairs]
    for position, reason, message in translated.refused:
        originals[position] = Original.of(values[position], reason, message)
    return originals
