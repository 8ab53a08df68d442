"""Regret as the live service can know it: an estimate, from the rewards that came back."""

import math
from typing import Final

import numpy as np

from consensor_models.arrays import NONE, Ints
from consensor_models.ensemble import Ensemble
from consensor_models.learners.base import Calls, Rewards
from consensor_models.learners.counts import NEGLIGIBLE, Means, bounded
from consensor_models.learners.menu import Menu
from consensor_models.learners.thompson.contexts import Contexts, groups
from consensor_models.learners.thompson.design import Design
from consensor_models.learners.thompson.policy import best_affordable, surcharges
from consensor_models.learners.thompson.posterior import Posterior, moment_axes, moments
from consensor_models.statistics import Statistics

MAX_SUMS: Final = 2**17
"""In the regression, over all contexts, so that a fit every second stays cheap."""


class RegretEstimate:
    """Watches any learner's calls and rewards. It does not move the statistics' clocks.

    Equation 4 of the chain paper needs each chain's expected reward. Here that comes from a
    regression of all rewards so far on the chain, so instances with no feedback count too. Plain
    means overstate it: a bad variant mostly ran early, beside other bad ones, and is blamed for
    them all. They stand in only where there are too many variants for the regression.
    """

    def __init__(self, ensemble: Ensemble, statistics: Statistics) -> None:
        menu = self._menu = Menu(ensemble)
        self._pulls = statistics.tally("pulls", menu.names)
        self._means = Means(statistics, "rewards", menu.names)
        design = Design(menu, menu.sizes > 1)
        self._regression = (
            _Regression(design, statistics) if 1 < len(design) ** 2 <= MAX_SUMS else None
        )

    def observe(self, calls: Calls) -> None:
        self._pulls.add(self._menu.sums(self._menu.arms(calls.votes.variant)))
        if self._regression:
            self._regression.observe(calls)

    def learn(self, calls: Calls, rewards: Rewards) -> None:
        self._means.add(self._menu.arms(calls.votes.variant), rewards)
        if self._regression:
            self._regression.learn(calls, rewards)

    def pulls(self) -> list[list[int]]:
        """For each classifier and each of its choices, the instances that closed with it."""
        return [[round(n) for n in each] for each in self._menu.split(self._pulls.total())]

    def estimates(self) -> list[list[float | None]]:
        """For each classifier and each of its choices, the mean reward with it, if any."""
        means = self._menu.split(self._means.means(unknown=math.nan))
        return [[None if math.isnan(mean) else mean for mean in each] for each in means]

    def cumulative(self) -> float:
        """The reward lost so far against the chain that now looks best in each context."""
        if self._regression:
            return self._regression.regret()
        menu, means = self._menu, self._means.means()
        known = np.isfinite(means)
        gaps = means[menu.best(means)][menu.owner][known] - means[known]
        return float(gaps @ self._pulls.total()[known])


class _Regression:
    def __init__(self, design: Design, statistics: Statistics) -> None:
        self._design = design
        self._played = statistics.tally("features", design.names)
        self._moments = statistics.tally("moments", *moment_axes(design))
        self._contexts = Contexts(self._played, room=MAX_SUMS // len(design) ** 2)

    def observe(self, calls: Calls) -> None:
        menu, chains = self._design.menu, _first_steps(calls)
        known = ((menu.arms(chains) != NONE) | (menu.sizes == 1)).all(axis=1)
        features = self._design.features(chains)
        for name, own in self._segments(calls):
            self._played.add(known[own] @ features[own], name)

    def learn(self, calls: Calls, rewards: Rewards) -> None:
        features, reward = self._design.features(_first_steps(calls)), bounded(rewards)
        for name, own in self._segments(calls):
            self._moments.add(moments(features[own], reward[own], rewards.weight[own]), name)

    def regret(self) -> float:
        design, menu, contexts = self._design, self._design.menu, self._contexts.names()
        sums = np.array([self._moments.total(name) for name in contexts])
        played = np.array([self._played.total(name) for name in contexts])
        posterior = Posterior(design, sums)
        effects, costs = posterior.means(), menu.ensemble.prices[menu.owner, menu.variant]
        charges = surcharges(design, costs, posterior.scale)
        # Nothing is known of an arm that has had no reward, so it cannot be the yardstick.
        untried = sums[:, 0, 1 : 1 + len(design.arms)].sum(axis=0) < NEGLIGIBLE
        charges[:, design.arms] += 1e3 * posterior.scale * untried
        best = design.features(best_affordable(design, effects, charges, costs))
        return max(float(((played[:, :1] * best - played) * effects).sum()), 0.0)

    def _segments(self, calls: Calls) -> list[tuple[str, Ints]]:
        names, context = self._contexts.admit(calls.instances)
        return [(names[index], own) for index, own in groups(context)]


def _first_steps(calls: Calls) -> Ints:
    """A cascade goes on when an instance is hard, so its later steps would look harmful."""
    return np.where(calls.step > 0, NONE, calls.votes.variant)
