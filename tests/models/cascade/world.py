"""A made-up panel of classifiers, and a driver that plays a cascade against it step by step."""

from dataclasses import dataclass, replace

import numpy as np

from consensor_models.arrays import NONE
from consensor_models.ensemble import Classifier, Concept, Ensemble, Variant
from consensor_models.learners.base import Calls, Instances, Rewards
from consensor_models.votes import Votes


def priced(name, *costs, optional=True, **traits):
    variants = tuple(Variant(f"v{v}", cost) for v, cost in enumerate(costs))
    return Classifier(name, variants, optional=optional, **traits)


def ensemble(*classifiers, classes=3, **terms):
    return Ensemble((Concept(tuple(range(classes))),), classifiers, **terms)


@dataclass
class World:
    """Arrays are (instances, classifiers, variants)."""

    truth: np.ndarray
    label: np.ndarray
    confidence: np.ndarray
    cost: np.ndarray
    hangs: np.ndarray

    @classmethod
    def of(cls, ensemble, accuracies, size, seed=0, shares=None):
        """Independent classifiers that are surer when right. One accuracy for each variant."""
        random, classes = np.random.default_rng(seed), len(ensemble.classes)
        accuracy = np.zeros(ensemble.prices.shape)
        for row, given in zip(accuracy, accuracies, strict=True):
            row[: np.size(given)] = given
        shape = (size, *accuracy.shape)
        truth = random.choice(classes, size, p=shares)
        right = random.random(shape) < accuracy
        label = (truth[:, None, None] + ~right * random.integers(1, classes, shape)) % classes
        confidence = np.where(right, random.beta(5, 2, shape), random.beta(2, 4, shape))
        cost = np.broadcast_to(ensemble.prices, shape).copy()
        return cls(truth, label, confidence, cost, np.zeros(shape, bool))


class Run:
    """Each round, instances open, and all that are open take one step."""

    def __init__(self, world, label_rate=1.0, delay=200, only_rewards=False):
        self.world, self.delay, self.only_rewards = world, delay, only_rewards
        size, classifiers, _ = world.label.shape
        random = np.random.default_rng(1)
        self.keys = random.integers(2**63, size=size).astype(np.uint64)
        self.awaits_feedback = random.random(size) < label_rate
        self.variant = np.full((size, classifiers), NONE)
        self.step = np.full((size, classifiers), NONE)
        self.propensity = np.ones((size, classifiers))
        self.note = np.zeros(size, int)
        self.decided = np.full(size, NONE)
        self.confidence = np.zeros(size)
        self.closed = np.zeros(size, bool)
        self.opened = 0

    def play(self, cascade, until=None, batches=(100,)):
        until, waiting, rounds = until or len(self.keys), np.arange(0), 0
        while self.opened < until or len(waiting):
            waiting = self._advance(cascade, waiting)
            new = np.arange(self.opened, min(self.opened + batches[rounds % len(batches)], until))
            if len(new):
                self._ask(new, cascade.choose(self.instances(new)))
            waiting, rounds = np.concatenate([waiting, new]), rounds + 1
            self.opened += len(new)
            self._give_feedback(cascade)
        return self

    def instances(self, rows):
        return Instances(self.keys[rows], np.zeros_like(rows), rows + 1)

    def calls(self, rows):
        asked, label = self.step[rows] >= 0, self._of(self.world.label, rows)
        voted = asked & ~self._of(self.world.hangs, rows) & (label >= 0)
        confidence = np.where(voted, self._of(self.world.confidence, rows), np.nan)
        votes = Votes(np.where(voted, label, NONE), self.variant[rows], confidence, asked)
        cost = self._of(self.world.cost, rows) * asked
        step, propensity = self.step[rows], self.propensity[rows]
        return Calls(self.instances(rows), votes, step, propensity, cost, self.note[rows])

    @property
    def right(self):
        return self.decided == self.world.truth

    @property
    def cost(self):
        return self.calls(np.arange(len(self.keys))).cost.sum(axis=1)

    @property
    def asked(self):
        return self.step >= 0

    def worst_mean_cost(self, after=1000):
        return (self.cost.cumsum() / np.arange(1, len(self.keys) + 1))[after:].max()

    def _of(self, table, rows):
        return np.take_along_axis(table[rows], self.variant[rows][..., None], 2)[..., 0]

    def _ask(self, rows, choice):
        new = choice.variant >= 0
        assert not (new & (self.step[rows] >= 0)).any(), "a classifier was asked twice"
        assert ((choice.propensity > 0) & (choice.propensity < 1 + 1e-9)).all()
        self.step[rows] = np.where(new, self.step[rows].max(axis=1)[:, None] + 1, self.step[rows])
        self.variant[rows] = np.where(new, choice.variant, self.variant[rows])
        self.propensity[rows] = np.where(new, choice.propensity, self.propensity[rows])
        self.note[rows] = 0 if choice.note is None else choice.note
        return new.any(axis=1)

    def _advance(self, cascade, rows):
        going = ~(self._of(self.world.hangs, rows) & (self.step[rows] >= 0)).any(axis=1)
        if going.any():
            going[going] = self._ask(rows[going], cascade.follow_up(self.calls(rows[going])))
        if len(done := rows[~going]):
            calls, ensemble = self.calls(done), cascade.ensemble
            flat = np.full((len(done), len(ensemble.classes)), 1 / len(ensemble.classes))
            probabilities = cascade.refine(calls, flat)
            label = (probabilities * ensemble.class_losses).argmax(axis=1)
            self.decided[done] = np.where(calls.votes.present.any(axis=1), label, NONE)
            self.confidence[done], self.closed[done] = probabilities.max(axis=1), True
            cascade.observe(calls)
        return rows[going]

    def _give_feedback(self, cascade):
        due = self.awaits_feedback & self.closed & (self.decided >= 0)
        if len(rows := np.flatnonzero(due[: max(self.opened - self.delay, 0)])):
            self.awaits_feedback[rows] = False
            calls = self.calls(rows)
            reward = self.right[rows] - cascade.ensemble.cost_weight * calls.cost.sum(axis=1)
            rewards = Rewards(reward, np.ones(len(rows)), self.world.truth[rows, None])
            hidden = replace(rewards, truth=np.full((len(rows), 1), NONE))
            cascade.learn(calls, hidden if self.only_rewards else rewards)
