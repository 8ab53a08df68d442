"""Thompson sampling on one model of the reward: the default learner."""

from collections.abc import Sequence

import numpy as np

from consensor_models.aggregators.base import Aggregator
from consensor_models.arrays import Ints
from consensor_models.draws import normals
from consensor_models.ensemble import Ensemble
from consensor_models.learners.base import Calls, Choice, Instances, Learner, Rewards
from consensor_models.learners.counts import bounded
from consensor_models.learners.menu import Menu
from consensor_models.statistics import Statistics


class Thompson(Learner):
    """Draws each variant's worth from what is known of it, and runs the best draw."""

    def __init__(
        self,
        ensemble: Ensemble,
        statistics: Statistics | None = None,
        aggregators: Sequence[Aggregator] = (),
    ) -> None:
        super().__init__(ensemble, statistics, aggregators)
        self._menu = Menu(ensemble)
        self._sums = self.statistics.tally("thompson/first", ("n", "r"), self._menu.names)

    def choose(self, instances: Instances) -> Choice:
        menu, (n, r) = self._menu, self._sums.total()
        means = (r + 1) / (n + 1)
        drawn = means + normals(instances.key, 0, len(menu)) * 0.5 / np.sqrt(n + 1)
        chains = menu.with_voter(menu.variant[menu.best(drawn)], means)
        return Choice(chains, np.ones(chains.shape))

    def best_chain(self) -> Ints:
        menu, (n, r) = self._menu, self._sums.total()
        return menu.with_voter(menu.variant[menu.best(r / (n + 1))], r / (n + 1))

    def _learn(self, calls: Calls, rewards: Rewards) -> None:
        arms, weight = self._menu.arms(calls.votes.variant), rewards.weight
        amounts = (weight, weight * bounded(rewards))
        self._sums.add(np.array([self._menu.sums(arms, x[:, None]) for x in amounts]))
