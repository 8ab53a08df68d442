"""The cascade as a learner: it follows its strategy, keeps the budget, and gathers evidence."""

from collections.abc import Sequence
from typing import Final

import numpy as np

from consensor_models.aggregators.base import Aggregator
from consensor_models.arrays import NONE, Bools, Floats, Ints, Keys
from consensor_models.draws import uniforms
from consensor_models.ensemble import Ensemble
from consensor_models.learners.base import Calls, Choice, Instances, Learner, Rewards
from consensor_models.learners.cascade.evidence import Evidence
from consensor_models.learners.cascade.ledger import Ledger
from consensor_models.learners.cascade.sources import Sources
from consensor_models.learners.cascade.strategy import Strategy
from consensor_models.learners.cascade.trial import expected_losses
from consensor_models.statistics import Statistics

MOST_CLASSES: Final = 100

GROWTH: Final = 0.12
SOONEST, LATEST = 32, 2000
"""A strategy lasts until instances or rewards have grown by `GROWTH`, within these bounds."""

_RUNG, _PROBE = 50, 51
"""Streams of draws."""


class Cascade(Learner):
    """Asks one classifier after another, for as long as the next is worth its price."""

    stepwise = True

    def __init__(
        self,
        ensemble: Ensemble,
        statistics: Statistics | None = None,
        aggregators: Sequence[Aggregator] = (),
    ) -> None:
        super().__init__(ensemble, statistics, aggregators)
        _check(ensemble)
        self._sources = Sources(ensemble)
        self._evidence = Evidence(ensemble, self._sources, self.statistics)
        self._ledger = Ledger(self._sources, self.statistics, ensemble.budget)
        self._losses = expected_losses(ensemble.class_losses)
        self._strategy: Strategy | None = None
        self._counts = (0, 0)
        self._responsive = self._ledger.responsive()

    def choose(self, instances: Instances) -> Choice:
        strategy, keys = self._current(), instances.key
        allowance = self._ledger.allowance(len(keys))
        rungs, shares, probing = strategy.pace(allowance)
        starts = strategy.plan.starts[rungs]
        variant = starts[self._on_upper_rung(keys, shares)]
        propensity = (variant[:, None] == starts).swapaxes(1, 2) @ shares
        # A classifier that is always asked can only be probed now, in place of its usual variant.
        fixed = ~self.ensemble.optional | (strategy.plan.starts >= 0).all(axis=0)
        chance = probing * strategy.probes.chance * fixed[self._sources.classifier]
        choice = self._with_probes(Choice(variant, propensity), keys, chance[None])
        expected = shares @ strategy.plan.spend[rungs] + probing * strategy.probes.spend
        self._ledger.reserve(keys, np.full(len(keys), expected))
        return choice

    def follow_up(self, calls: Calls) -> Choice:
        strategy, keys = self._current(), calls.instances.key
        rungs, shares, probing = strategy.pace(self._ledger.allowance(0))
        losses = strategy.model.posterior(calls.votes) @ self._losses.T
        voted = (calls.votes.present & ~self.ensemble.clusterer).any(axis=1)
        risk = np.where(voted, losses.min(axis=1), 1)
        asked = self._sources.of(calls.votes.variant)
        asks, spends = strategy.plan.advise(asked, losses.argmin(axis=1), risk, voted, rungs)
        own = np.arange(len(keys)), self._on_upper_rung(keys, shares)
        options = self._variants(asks)
        planned = Choice(options[own], (options[own][:, None] == options).swapaxes(1, 2) @ shares)

        # Probes go with the second step, and mostly to instances that are in doubt.
        doubt = (calls.step.max(axis=1) == 0) * risk / strategy.opening_risk
        free = (calls.step < 0) & (planned.variant < 0)
        chance = probing * np.outer(doubt, strategy.probes.chance)
        choice = self._with_probes(planned, keys, chance * free[:, self._sources.classifier])
        choice.variant[calls.step >= 0] = NONE

        prices = np.append(strategy.plan.terms.prices, 0)
        price = prices[self._sources.of(choice.variant)].sum(axis=1)
        going = self._afford(calls, choice, price, spends[own] - prices[asks[own]], risk)
        variant = np.where(going[:, None], choice.variant, NONE)
        return Choice(variant, np.where(variant == choice.variant, choice.propensity, 1.0))

    def refine(self, calls: Calls, probabilities: Floats) -> Floats:
        """The cascade's own model knows why an answer is missing, which an aggregator cannot."""
        return self._current().model.posterior(calls.votes)

    def best_chain(self) -> Ints:
        """The first step that most instances now take."""
        strategy = self._current()
        rungs, shares, _ = strategy.pace(self._ledger.allowance(0))
        chain: Ints = strategy.plan.starts[rungs[shares.argmax()]].copy()
        return chain

    def _observe(self, calls: Calls) -> None:
        self._ledger.close(calls)
        self._evidence.observe(calls)

    def _learn(self, calls: Calls, rewards: Rewards) -> None:
        truth, refuted = np.maximum(rewards.truth[:, 0], NONE), np.full(len(calls), NONE)
        if (untold := np.flatnonzero(truth < 0)).size:
            # A bare reward says whether our label was right, by being nearer to 1 than an error's.
            posterior = self._current().model.posterior(calls.votes[untold])
            label = (posterior @ self._losses.T).argmin(axis=1)
            spent = self.ensemble.cost_weight * calls.cost[untold].sum(axis=1)
            right = rewards.reward[untold] + spent > 1 - self.ensemble.class_losses.min() / 2
            truth[untold[right]], refuted[untold[~right]] = label[right], label[~right]
        self._evidence.judge(calls, truth, refuted, rewards.weight)

    def _current(self) -> Strategy:
        """The strategy, worked out afresh if there is enough news."""
        counts = self.statistics.instances, self.statistics.rewards
        responsive = self._ledger.responsive()
        has_news = any(
            abs(now - then) >= min(max(GROWTH * then, SOONEST), LATEST)
            for now, then in zip(counts, self._counts, strict=True)
        )
        if self._strategy is None or has_news:
            model = self._evidence.fit()
        elif (responsive != self._responsive).any():
            model, counts = self._strategy.model, self._counts
        else:
            return self._strategy
        prices = self._ledger.prices()
        self._strategy = Strategy.of(self.ensemble, model, prices, responsive, seed=counts[0])
        self._counts, self._responsive = counts, responsive
        return self._strategy

    def _on_upper_rung(self, keys: Keys, shares: Floats) -> Ints:
        return (uniforms(keys, _RUNG) < shares[1]).astype(np.intp)

    def _variants(self, asks: Ints) -> Ints:
        """Spell sources out as rows of variants, on a new last axis."""
        sources = self._sources
        classifier = np.where(asks >= 0, sources.classifier[asks], NONE)[..., None]
        is_asked = classifier == np.arange(len(self.ensemble.classifiers))
        return np.where(is_asked, sources.variant[asks, None], NONE)

    def _with_probes(self, planned: Choice, keys: Keys, chance: Floats) -> Choice:
        """Let each source take its classifier's place by its (instances, sources) chance."""
        sources, variant = self._sources, planned.variant.copy()
        if not chance.any():
            return Choice(variant, planned.propensity)
        menu = np.zeros((len(chance), *self.ensemble.prices.shape))
        menu[:, sources.classifier, sources.variant] = chance
        menu /= np.maximum(menu.sum(axis=2, keepdims=True), 1)
        ladder = menu.cumsum(axis=2)
        draw = uniforms(keys, _PROBE, variant.shape[1])
        variant = np.where(draw < ladder[..., -1], (draw[..., None] >= ladder).sum(axis=2), variant)
        as_planned = (variant == planned.variant) * planned.propensity * (1 - ladder[..., -1])
        return Choice(variant, as_planned + np.take_along_axis(menu, variant[..., None], 2)[..., 0])

    def _afford(
        self, calls: Calls, choice: Choice, price: Floats, later: Floats, risk: Floats
    ) -> Bools:
        """Which instances go on: the riskiest first, while the budget has room for their `price`."""
        keys, paid = calls.instances.key, calls.cost.sum(axis=1)
        self._ledger.release(keys)
        order = np.argsort(-risk, kind="stable")
        affordable = np.empty(len(keys), bool)
        affordable[order] = price[order].cumsum() <= self._ledger.room(paid)
        going: Bools = (choice.variant >= 0).any(axis=1) & (affordable | (price == 0))
        self._ledger.reserve(keys[going], (paid + price + later)[going])
        return going


def _check(ensemble: Ensemble) -> None:
    if ensemble.rule is not None:
        raise ValueError('learner "cascade" decides one concept; with several, use "thompson"')
    if len(ensemble.classes) > MOST_CLASSES:
        raise ValueError(
            f'learner "cascade" takes up to {MOST_CLASSES} classes, not {len(ensemble.classes)}; '
            'use "thompson"'
        )
