"""The default aggregator."""

import numpy as np

from consensor_models.aggregators.base import Aggregator, Belief
from consensor_models.aggregators.groups import Groups
from consensor_models.aggregators.layered.ballots import Ballots, Digest
from consensor_models.aggregators.layered.correction import Correction
from consensor_models.aggregators.layered.reliability import Reliability
from consensor_models.aggregators.numerics import normalised, softmax
from consensor_models.aggregators.schedule import Schedule
from consensor_models.arrays import NONE, Floats, Ints, Keys
from consensor_models.ensemble import Ensemble
from consensor_models.statistics import Statistics
from consensor_models.votes import Votes

BLOCK_ROWS = 4_096
"""Rows handled at once: enough to spread a call's fixed cost, few enough to stay in cache."""


class Auto(Aggregator):
    """Learns whom to trust from agreement, and corrects that by feedback as it comes.

    Without labels it is Dawid and Skene's model, anchored to the votes (`Reliability`). Labels
    fit a softmax regression on top (`Correction`), which calibrates the probabilities, discounts
    sources that err together and forgets a source's past when its accuracy changes.

    Three copies of one poor model outvote a good one until feedback says otherwise:

    >>> ensemble = Ensemble.of(["ham", "spam"], ["good", "a", "b", "c"])
    >>> split = Votes.of(ensemble, [
    ...     {"good": "ham", "a": "spam", "b": "spam", "c": "spam"},
    ...     {"good": "spam", "a": "ham", "b": "ham", "c": "ham"},
    ... ] * 10)
    >>> aggregator = Auto(ensemble)
    >>> aggregator.observe(split)
    >>> aggregator.predict(split[:2]).probabilities.argmax(axis=1)
    array([1, 0])
    >>> aggregator.learn(split, truth=split.label[:, 0])
    >>> aggregator.predict(split[:2]).probabilities.argmax(axis=1)
    array([0, 1])
    """

    def __init__(self, ensemble: Ensemble, statistics: Statistics | None = None) -> None:
        super().__init__(ensemble, statistics)
        self._groups = Groups(ensemble)
        self._reliability = Reliability(self._groups, self.statistics)
        self._correction = Correction(self._groups, self.statistics, self._reliability)
        self._schedule = Schedule(self.statistics, growth=0.1, longest_gap=500)

    def predict(self, votes: Votes) -> Belief:
        self._refresh()
        self._correction.refresh()
        probabilities = np.empty((len(votes), self._groups.classes))
        for start in range(0, len(votes), BLOCK_ROWS):
            block = slice(start, start + BLOCK_ROWS)
            probabilities[block] = self._probabilities(votes[block])
        return Belief(probabilities, self._imputed(votes, probabilities))

    def _observe(self, votes: Votes) -> None:
        start = 0
        while start < len(votes):
            self._refresh()
            # Early rows go in small blocks, so that the later ones get better soft labels.
            rows = min(int(self._reliability.instances / 8) + 4, BLOCK_ROWS)
            block = votes[start : start + rows]
            self._reliability.observe(Ballots(self._groups, Digest.of(block)))
            self._schedule.add(len(block))
            start += rows

    def _learn(self, votes: Votes, truth: Ints, weight: Floats, keys: Keys) -> None:
        self._correction.learn(Digest.of(votes), truth, weight, keys)

    def _refresh(self) -> None:
        if self._schedule.due:
            self._reliability.fit()
            self._schedule.fitted(int(self._reliability.instances))

    def _probabilities(self, votes: Votes) -> Floats:
        ballots = Ballots(self._groups, Digest.of(votes))
        probabilities = softmax(self._correction.logits(ballots, self._reliability.logits(ballots)))
        if not ballots.turnout.all():
            guessed = self._groups.classes * self._reliability.class_shares
            shares = normalised(self._correction.lessons.class_counts + guessed)
            probabilities[ballots.turnout == 0] = shares
        return probabilities

    def _imputed(self, votes: Votes, probabilities: Floats) -> Ints:
        imputed = np.full(votes.label.shape, NONE)
        missing = np.flatnonzero(votes.expected & ~votes.present)
        if len(missing):
            row, classifier = np.divmod(missing, imputed.shape[1])
            source = self._groups.first_source[classifier] + votes.variant[row, classifier].clip(0)
            outputs = self._reliability.likeliest_outputs(source, probabilities[row].argmax(axis=1))
            imputed.put(missing, np.where(votes.label[row].max(axis=1) >= 0, outputs, NONE))
        return imputed
