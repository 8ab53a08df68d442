"""What every learner does."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from consensor_models.aggregators.base import Aggregator
from consensor_models.arrays import Floats, Ints, Keys
from consensor_models.ensemble import Ensemble
from consensor_models.statistics import Statistics
from consensor_models.votes import Votes


@dataclass(frozen=True)
class Instances:
    """What is known of a batch before any classifier has run. Arrays are (instances,)."""

    key: Keys
    """A hash of the id, and the seed of every random draw for the instance."""
    shard: Ints
    period: Ints
    context: Sequence[str] | None = None
    """A segment's name or ""; None if no instance of the batch has one."""

    def __len__(self) -> int:
        return len(self.key)


@dataclass(frozen=True)
class Choice:
    """Whom to ask in one step. Arrays are (instances, classifiers) unless they say otherwise."""

    variant: Ints
    """`NONE` for a classifier that is not asked. The first step asks all that are not optional
    and at least one that can vote. The entry of one that chooses for itself is ignored."""
    propensity: Floats
    """The probability that this entry of `variant` had."""
    note: Ints | None = None
    """(instances,): 32 bits of the learner's own, such as the phase, handed back in `Calls`."""


@dataclass(frozen=True)
class Calls:
    """Who was asked about a batch, and what came of it so far."""

    instances: Instances
    votes: Votes
    """`votes.variant` is the chain that ran: `NONE` is `skip`, `UNKNOWN` earns no credit."""
    step: Ints
    """(instances, classifiers): the step that asked it, from 0, or `NONE`."""
    propensity: Floats
    """(instances, classifiers), from the last step that decided about the classifier."""
    cost: Floats
    """(instances, classifiers): what was paid, which may differ from the declared price."""
    note: Ints

    def __len__(self) -> int:
        return len(self.instances)


@dataclass(frozen=True)
class Rewards:
    """What feedback said about a batch. Arrays are (instances,) unless they say otherwise."""

    reward: Floats
    """Cost already taken off, at `Ensemble.cost_weight`. Any finite number."""
    weight: Floats
    truth: Ints
    """(instances, concepts): the true class, negative where feedback did not reveal it."""


class Learner(ABC):
    """Chooses variants, and learns from rewards that come late, out of order or never.

    All that must outlast a restart goes into `statistics`, in `observe` and `learn` alone.
    """

    stepwise: ClassVar[bool] = False
    """Whether `follow_up` may ask for more."""

    def __init__(
        self,
        ensemble: Ensemble,
        statistics: Statistics | None = None,
        aggregators: Sequence[Aggregator] = (),
    ) -> None:
        self.ensemble = ensemble
        self.statistics = statistics or Statistics()
        self.aggregators = aggregators
        """One for each concept, to `predict` with; the engine trains them."""

    @abstractmethod
    def choose(self, instances: Instances) -> Choice:
        """The first step of each instance."""

    def follow_up(self, calls: Calls) -> Choice:
        """The next step, now that all who were asked have answered. A row of `NONE` stops."""
        raise NotImplementedError

    def refine(self, calls: Calls, probabilities: Floats) -> Floats:
        """The last word on a single concept's probabilities, given the aggregator's."""
        return probabilities

    def observe(self, calls: Calls) -> None:
        """Note instances that have closed, with or without a vote, before any reward."""
        self.statistics.count(instances=len(calls))
        self._observe(calls)

    def learn(self, calls: Calls, rewards: Rewards) -> None:
        """Learn from feedback. As in `Aggregator.learn`, tallies follow from the arguments."""
        self.statistics.count(rewards=len(calls))
        self._learn(calls, rewards)

    @abstractmethod
    def best_chain(self) -> Ints:
        """(classifiers,): the variants that now look best, `NONE` for `skip`."""

    def _observe(self, calls: Calls) -> None:  # noqa: B027 - an optional hook
        """See `observe`."""

    def _learn(self, calls: Calls, rewards: Rewards) -> None:  # noqa: B027 - an optional hook
        """See `learn`."""
