"""Loads the recorded vote sets of a data folder as arrays.

A set is a folder with votes.csv (id, classifier, label and perhaps confidence), truth.csv
(id, label) and perhaps costs.csv (classifier, cost).
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from consensor_models.arrays import NONE
from consensor_models.ensemble import Classifier, Concept, Ensemble, Variant
from consensor_models.votes import Votes

SPARSE_BELOW = 0.5


@dataclass(frozen=True)
class VoteSet:
    name: str
    ensemble: Ensemble
    votes: Votes
    truth: np.ndarray
    """A class index for each instance, or NONE."""

    def shuffled(self, seed):
        order = np.random.default_rng(seed).permutation(len(self.truth))
        return replace(self, votes=self.votes[order], truth=self.truth[order])

    def without(self, rate, seed):
        """The set with a share of its votes gone missing."""
        kept = np.random.default_rng(seed).random(self.votes.label.shape) >= rate
        votes = replace(self.votes.only(kept), variant=self.votes.variant)
        return replace(self, votes=replace(votes, expected=self.votes.expected))

    def accuracy(self, probabilities):
        """Over the instances that have a truth and a vote, with ties split."""
        scored = (self.truth >= 0) & self.votes.present.any(axis=1)
        return float(credit(probabilities[scored], self.truth[scored]).mean())

    def single_accuracies(self):
        """Each classifier's accuracy alone. No vote counts as wrong."""
        known = self.truth >= 0
        return (self.votes.label[known] == self.truth[known, None]).mean(axis=0)


def credit(probabilities, truth):
    """1 where the likeliest class is the true one, and a share of 1 where several tie."""
    best = probabilities >= probabilities.max(axis=1, keepdims=True) - 1e-9
    return best[np.arange(len(truth)), truth] / best.sum(axis=1)


def stream(aggregator, votes, truth=None, *, rate=0.0, delay=200, seed=0, largest_round=300):
    """Each instance's probabilities as it closes, in rounds that grow from one instance.

    A share `rate` of the truths comes back, `delay` instances late.
    """
    fed = np.zeros(0, dtype=int)
    if rate:
        fed = np.flatnonzero((np.random.default_rng(seed).random(len(truth)) < rate) & (truth >= 0))
    start, answers = 0, []
    while start < len(votes):
        due, fed = np.split(fed, [np.searchsorted(fed, start - delay)])
        if len(due):
            aggregator.learn(votes[due], truth[due], keys=due.astype(np.uint64))
        batch = votes[start : start + min(1 + start // 20, largest_round)]
        aggregator.observe(batch)
        answers.append(aggregator.predict(batch).probabilities)
        start += len(batch)
    return np.concatenate(answers)


def names(data):
    """The vote sets in a data folder."""
    return sorted(path.parent.name for path in Path(data).glob("*/votes.csv"))


def load(data, name):
    """One set, in the order of its file. Prices, if any, are in `ensemble.prices`."""
    folder = Path(data) / name
    table = pl.read_csv(folder / "votes.csv", infer_schema=False).drop_nulls("label")
    table = table.unique(["id", "classifier"], keep="first", maintain_order=True)
    truths = pl.read_csv(folder / "truth.csv", infer_schema=False)
    ids = table["id"].unique(maintain_order=True)
    voters = table["classifier"].unique(maintain_order=True)
    classes = pl.concat([table["label"], truths["label"]]).unique().sort()
    truths = truths.filter(pl.col("id").is_in(ids.implode()))

    cells = _index(table["id"], ids), _index(table["classifier"], voters)
    label = np.full((len(ids), len(voters)), NONE)
    label[cells] = _index(table["label"], classes)
    confidence = np.full(label.shape, np.nan)
    if "confidence" in table.columns:
        confidence[cells] = table["confidence"].cast(pl.Float64).to_numpy()
    truth = np.full(len(ids), NONE)
    truth[_index(truths["id"], ids)] = _index(truths["label"], classes)

    costs = folder / "costs.csv"
    prices = dict(pl.read_csv(costs).select("classifier", "cost").rows()) if costs.exists() else {}
    sparse = (label >= 0).mean(axis=0) < SPARSE_BELOW
    classifiers = tuple(
        Classifier(voter, (Variant(cost=prices.get(voter, 0.0)),), sparse=bool(seldom))
        for voter, seldom in zip(voters, sparse, strict=True)
    )
    votes = Votes(label, np.zeros_like(label), confidence, np.broadcast_to(~sparse, label.shape))
    return VoteSet(name, Ensemble((Concept(tuple(classes)),), classifiers), votes, truth)


def _index(values, known):
    return values.cast(pl.Enum(known)).to_physical().to_numpy().astype(int)
