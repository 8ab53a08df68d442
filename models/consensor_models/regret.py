"""Regret as the live service can know it: an estimate, from the rewards that came back."""

import math

import numpy as np

from consensor_models.ensemble import Ensemble
from consensor_models.learners.base import Calls, Rewards
from consensor_models.learners.counts import Means
from consensor_models.learners.menu import Menu
from consensor_models.statistics import Statistics


class RegretEstimate:
    """Watches any learner's calls and rewards. It does not move the statistics' clocks."""

    def __init__(self, ensemble: Ensemble, statistics: Statistics) -> None:
        menu = self._menu = Menu(ensemble)
        self._pulls = statistics.tally("regret/pulls", menu.names)
        self._means = Means(statistics, "regret/rewards", menu.names)

    def observe(self, calls: Calls) -> None:
        self._pulls.add(self._menu.sums(self._menu.arms(calls.votes.variant)))

    def learn(self, calls: Calls, rewards: Rewards) -> None:
        self._means.add(self._menu.arms(calls.votes.variant), rewards)

    def pulls(self) -> list[list[int]]:
        """For each classifier and each of its choices, the instances that closed with it."""
        return [[round(n) for n in each] for each in self._menu.split(self._pulls.total())]

    def estimates(self) -> list[list[float | None]]:
        """For each classifier and each of its choices, the mean reward with it, if any."""
        means = self._menu.split(self._means.means(unknown=math.nan))
        return [[None if math.isnan(mean) else mean for mean in each] for each in means]

    def cumulative(self) -> float:
        """The reward lost so far against the chain that now looks best."""
        menu, means = self._menu, self._means.means()
        known = np.isfinite(means)
        gaps = means[menu.best(means)][menu.owner][known] - means[known]
        return float(gaps @ self._pulls.total()[known])
