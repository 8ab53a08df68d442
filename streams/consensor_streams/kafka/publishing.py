"""From the engine's outputs to records, and when the classifiers can read them."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

import msgspec

from consensor_streams.engine import Outputs
from consensor_streams.engine.clock import NEVER
from consensor_streams.kafka.clients import Offsets
from consensor_streams.kafka.observer import Commit, Refusal
from consensor_streams.kafka.sending import Outbox
from consensor_streams.kafka.topics import Topics
from consensor_streams.kafka.unpacking import DeadLetter
from consensor_streams.messages import Assignment, Consensus, Regret, Reward

_encode = msgspec.json.Encoder().encode
_id_of = attrgetter("id")


@dataclass
class Draft:
    """What one transaction is to publish."""

    topics: Topics
    partitions: Mapping[str, int]
    outbox: Outbox = field(default_factory=Outbox)
    _outputs: list[Outputs] = field(default_factory=list)
    _consensus: list[Consensus] = field(default_factory=list)
    _refusals: list[Refusal] = field(default_factory=list)

    def add_outputs(self, outputs: Outputs) -> None:
        self._outputs.append(outputs)
        self._consensus += (consensus := outputs.consensus())
        self._add_keyed(self.topics.consensus, consensus)
        self._add_keyed(self.topics.assignments, outputs.assignments())
        if self.topics.rewards not in self.topics.unused:
            self._add_keyed(self.topics.rewards, outputs.rewards())

    def add_dead_letters(self, dead_letters: list[DeadLetter]) -> None:
        for key, value, headers, refusal in dead_letters:
            self.outbox.add(self.topics.dead_letters, 0, key, value, headers)
            self._refusals.append(refusal)

    def add_regret(self, name: str, regret: Regret) -> None:
        """Keyed by the pipeline's name, so that the topic may be compacted."""
        topic = self.topics.regret
        self.outbox.add_keyed(topic, self.partitions[topic], [name.encode()], [_encode(regret)])

    def committed(self, duration_s: float) -> Commit:
        return Commit(self._outputs, self._consensus, self._refusals, duration_s)

    def _add_keyed(self, topic: str, messages: Sequence[Assignment | Consensus | Reward]) -> None:
        if messages:
            keys = list(map(str.encode, map(_id_of, messages)))
            self.outbox.add_keyed(topic, self.partitions[topic], keys, list(map(_encode, messages)))


class Visibility:
    """Committed assignments stay hidden while another worker's transaction is open before them."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[int, Offsets]] = deque()
        self.published_ms = NEVER
        """Classifiers can read the assignments of every step up to this time."""

    @property
    def is_waiting(self) -> bool:
        return bool(self._waiting)

    def note_commit(self, step_ms: int, ends: Offsets) -> None:
        if ends:
            self._waiting.append((step_ms, ends))
        elif not self._waiting:
            self.published_ms = step_ms

    def note_stable(self, stable: Offsets) -> None:
        while self._waiting and all(stable[p] >= end for p, end in self._waiting[0][1].items()):
            self.published_ms = self._waiting.popleft()[0]
