"""The world of the chain paper's experiments (Xu, Tekin and van der Schaar, 2013, V)."""

from typing import Final

import numpy as np

from consensor_models.arrays import Floats, Ints
from consensor_models.draws import uniforms
from consensor_models.ensemble import Classifier, Concept, Ensemble, Variant
from consensor_models.rules import WeightedSum

ACCURACIES: Final = (0.98, 0.90, 0.80)
COSTS: Final = (0.03, 0.02, 0.01)
"""Of a whole chain of such variants. The paper gives neither; these fit its Table II."""

_TRUTH, _ERRORS, _FEEDBACK = range(3)


class World:
    """Each classifier decides one fair coin; the label is the mean of the coins.

    Instances are known by their numbers, from 0, and all about one follows from its number.

    >>> world = World(classifiers=1, variants=3, seed=0)
    >>> chains = np.array([[0], [1], [2]])
    >>> sorted(world.expected_rewards(np.arange(3), chains).round(2).tolist())
    [0.79, 0.88, 0.95]
    """

    def __init__(self, classifiers: int, variants: int, seed: int) -> None:
        random = np.random.default_rng(seed)
        self.seed = seed
        self._salt = random.integers(2**64, dtype=np.uint64)
        self.ranks = random.permuted(np.tile(np.arange(variants), (classifiers, 1)), axis=1)
        """(classifiers, variants): 0 for the most accurate and dearest."""
        self._accuracies = _spread(ACCURACIES, variants)
        self.ensemble = _ensemble(_spread(COSTS, variants)[self.ranks] / classifiers)

    def contexts(self, numbers: Ints) -> list[str] | None:
        return None

    def truth(self, numbers: Ints) -> Ints:
        """(instances, concepts)."""
        return (self._draws(numbers, _TRUTH, len(self.ensemble.concepts)) < 0.5).astype(np.intp)

    def votes(self, numbers: Ints, chains: Ints) -> Ints:
        """(instances, classifiers): what each says in the variant that its chain names."""
        draws = self._draws(numbers, _ERRORS, chains.shape[1])
        return self.truth(numbers) ^ (draws >= self.accuracies(numbers, chains))

    def is_fed_back(self, numbers: Ints, rate: float) -> Ints:
        """Those of the instances whose label comes back."""
        return numbers[self._draws(numbers, _FEEDBACK) < rate]

    def accuracies(self, numbers: Ints, chains: Ints) -> Floats:
        return np.asarray(self._accuracies[self.ranks[np.arange(chains.shape[1]), chains]])

    def best_chains(self, numbers: Ints) -> Ints:
        return np.tile(self.ranks.argmin(axis=1), (len(numbers), 1))

    def costs(self, chains: Ints) -> Floats:
        """(instances, classifiers)."""
        return np.asarray(self.ensemble.prices[np.arange(chains.shape[1]), chains])

    def expected_rewards(self, numbers: Ints, chains: Ints) -> Floats:
        """The chance of the right label, less the cost.

        An error moves the sum up or down by one, so the label is right when errors cancel. The
        chance of that is the mean of their characteristic function over the roots of unity.
        """
        wrong = 1 - self.accuracies(numbers, chains)
        points = chains.shape[1] + 1
        cosines = np.cos(2 * np.pi * np.arange(points) / points)
        right = np.mean([(1 - wrong * (1 - cosine)).prod(axis=1) for cosine in cosines], axis=0)
        rewards: Floats = right - self.costs(chains).sum(axis=1)
        return rewards

    def _draws(self, numbers: Ints, stream: int, *shape: int) -> Floats:
        return uniforms(numbers.astype(np.uint64) + self._salt, stream, *shape)


def _spread(three: tuple[float, float, float], count: int) -> Floats:
    return np.array(three) if count == len(three) else np.linspace(three[0], three[-1], count)


def _ensemble(costs: Floats) -> Ensemble:
    concepts = tuple(Concept((0, 1), f"concept-{m + 1}") for m in range(len(costs)))
    classifiers = tuple(
        Classifier(
            f"classifier-{m + 1}",
            tuple(Variant(f"variant-{k + 1}", cost) for k, cost in enumerate(row)),
            concept=m,
        )
        for m, row in enumerate(costs.tolist())
    )
    classes = {concept.name: concept.classes for concept in concepts}
    mean = WeightedSum(classes, dict.fromkeys(classes, 1 / len(costs)))
    return Ensemble(concepts, classifiers, mean)
