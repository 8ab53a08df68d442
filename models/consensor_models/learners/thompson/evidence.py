"""What rewards have said, by context, since the world last changed.

Forgetting fast enough to follow a change would make a steady world pay for exploring again and
again. So the sums fade very slowly, and the latest rows are watched. When they contradict the
fit, the sums of that moment are noted, and from then on subtracted. Any number of workers can
note the same change, as a later note only replaces the earlier.
"""

from collections.abc import Sequence
from typing import Final

import numpy as np

from consensor_models.arrays import Floats
from consensor_models.columns import Column
from consensor_models.learners.base import Calls, Rewards
from consensor_models.learners.counts import bounded
from consensor_models.learners.thompson.contexts import (
    MAX_CONTEXTS,
    Contexts,
    groups,
    keys_of,
    places_of,
)
from consensor_models.learners.thompson.design import Design
from consensor_models.learners.thompson.posterior import moment_axes, moments
from consensor_models.learners.thompson.subsets import Subsets
from consensor_models.statistics import REWARDS_PER_EPOCH, Rows, Statistics
from consensor_models.votes import Votes

MAX_SUMS: Final = 2**20
"""Over all contexts. With more than 64 features there is room for fewer of them."""

HALF_LIFE: Final = 100_000
"""In rewards: in time, a variant that lost is tried again, in case it has improved."""

RECENT_ROWS: Final = 4096

_SUBSET_WEIGHT: Final = 0.6
"""The subsets of one instance share its luck, so each says less than an instance of its own."""

_MAX_CELLS: Final = 2**21
"""Subsets times features in one fit, which bounds its time."""


class Evidence:
    """The target is *quality*: the reward with the cost added back, as cost is no mystery."""

    def __init__(self, design: Design, statistics: Statistics, subsets: Subsets | None) -> None:
        self._design, self._statistics, self._subsets = design, statistics, subsets
        axes = moment_axes(design)
        self._sums = statistics.tally("moments", *axes, half_life=HALF_LIFE, per="rewards")
        self.contexts = Contexts(self._sums, room=MAX_SUMS // len(design) ** 2)
        columns = {
            "chain": Votes.columns(design.menu.ensemble)["variant"],
            "context": Column("u8"),
            "quality": Column("f8"),
            "weight": Column("f8"),
        }
        columns |= subsets.columns if subsets else {}
        self._recent = statistics.window("recent", RECENT_ROWS, columns)
        noted = {"moments": Column("f8", axes), "epoch": Column("i8")}
        self._changes = statistics.window("changes", 4 * MAX_CONTEXTS, noted)

    def add(self, calls: Calls, rewards: Rewards) -> None:
        chains, weight = calls.votes.variant, rewards.weight
        quality = bounded(rewards) + self._design.menu.ensemble.cost_weight * calls.cost.sum(axis=1)
        features = self._design.features(chains)
        names, context = self.contexts.admit(calls.instances)
        for index, own in groups(context):
            self._sums.add(moments(features[own], quality[own], weight[own]), names[index])
        rows = {"chain": chains, "context": keys_of(names)[context], "quality": quality}
        if self._subsets and not self._statistics.retracting:
            rows |= self._subsets.score(calls, rewards.truth[:, 0], quality)
        self._recent.add(calls.instances.key, weight=weight, **rows)

    def sums(self, contexts: Sequence[str]) -> Floats:
        """(contexts, *moment_axes): the rewards since the last change, and the subsets' scores."""
        sums = np.array([self._sums.total(context) for context in contexts])
        changes = self._changes.rows()
        place = places_of(changes["key"], contexts)
        age = (self._statistics.epoch.rewards - changes["epoch"]) * REWARDS_PER_EPOCH
        before = changes["moments"] * 0.5 ** (age / HALF_LIFE)[:, None, None]
        sums[place[place >= 0]] -= before[place >= 0]
        if self._subsets:
            rows = self.recent(contexts)
            source, chains, quality = self._subsets.chains(rows, _MAX_CELLS // len(self._design))
            for index, own in groups(rows["context"][source]):
                features = self._design.features(chains[own])
                scored = moments(features, quality[own], rows["weight"][source[own]])
                sums[index] += _SUBSET_WEIGHT * scored
        return sums

    def recent(self, contexts: Sequence[str]) -> Rows:
        """The latest rows since the last change, with `context` as a place in `contexts`."""
        rows, changes = self._recent.rows(), self._changes.rows()
        since = np.zeros(len(contexts) + 1)
        since[places_of(changes["key"], contexts)] = np.floor(changes["order"]) + 1
        rows = rows | {"context": places_of(rows["context"], contexts)}
        kept = (rows["context"] >= 0) & (rows["order"] >= since[rows["context"]])
        return rows if kept.all() else {name: column[kept] for name, column in rows.items()}

    def forget(self, contexts: Sequence[str]) -> None:
        sums = np.array([self._sums.total(context) for context in contexts])
        epoch = np.array(self._statistics.epoch.rewards)
        self._changes.add(keys_of(contexts), moments=sums, epoch=epoch)
