"""What calls really cost, who fails to answer in time, and how the budget stands."""

from itertools import islice
from typing import Final

import numpy as np

from consensor_models.arrays import Bools, Floats, Keys
from consensor_models.learners.base import Calls
from consensor_models.learners.budget import HORIZON, Budget
from consensor_models.learners.cascade.sources import Sources
from consensor_models.statistics import Statistics

MOST_IN_FLIGHT: Final = 200_000
"""Instances whose shard has moved away never close here; past this the oldest are dropped."""


class Ledger:
    """Closed instances are counted in the statistics. Those in flight are known only here."""

    def __init__(self, sources: Sources, statistics: Statistics, cap: float | None) -> None:
        self._sources, self._cap = sources, cap or 0.0
        self._budget = None if cap is None else Budget(statistics, cap)
        self._bills = statistics.tally(
            "cascade bills", ("calls", "paid"), sources.names, half_life=2000
        )
        self._stalls = statistics.tally(
            "cascade stalls", ("calls", "stalled"), sources.names, half_life=200
        )
        self._in_flight: dict[int, float] = {}
        self._pending = 0.0

    def prices(self) -> Floats:
        """(sources,): the mean paid for a call, with the declared price counted as one more."""
        calls, paid = self._bills.total()
        prices: Floats = (paid + self._sources.declared_prices) / (calls + 1)
        return prices

    def responsive(self) -> Bools:
        """(sources,): false for one that has lately let deadlines pass, which ends a path."""
        calls, stalled = self._stalls.total()
        responsive: Bools = stalled < 0.25 * calls + 0.5
        return responsive

    def allowance(self, instances: int) -> float:
        """The mean cost to aim at in a batch of this size."""
        if self._budget is None:
            return np.inf
        horizon = max(HORIZON, len(self._in_flight) + instances)
        return self._budget.allowance(self._pending, horizon)

    def room(self, paid: Floats) -> float:
        """How much more may be spent on instances that are not reserved for and have `paid`."""
        if self._budget is None:
            return np.inf
        return self._budget.headroom(self._pending) + float((self._cap - paid).sum())

    def reserve(self, keys: Keys, costs: Floats) -> None:
        """Note instances that wait for answers, and what they are expected to cost in all."""
        self.release(keys)
        balances = self._cap - costs
        self._in_flight.update(zip(keys.tolist(), balances.tolist(), strict=True))
        self._pending += float(balances.sum())
        if len(self._in_flight) > MOST_IN_FLIGHT:
            self.release(np.fromiter(islice(self._in_flight, MOST_IN_FLIGHT // 2), np.uint64))

    def release(self, keys: Keys) -> Bools:
        """Take back what was reserved. Returns which of the instances were waiting."""
        balances = np.array([self._in_flight.pop(key, np.nan) for key in keys.tolist()])
        self._pending -= float(np.nansum(balances))
        return ~np.isnan(balances)

    def close(self, calls: Calls) -> None:
        cut_short = self.release(calls.instances.key)
        if self._budget:
            self._budget.record(calls.cost.sum(axis=1))
        source = self._sources.of(calls.votes.variant)
        last = calls.step == calls.step.max(axis=1, keepdims=True)
        stalled = cut_short[:, None] & last & calls.votes.expected & ~calls.votes.present
        asked = source >= 0
        count, paid, stalls = (
            np.bincount(source[asked], amounts, len(self._sources))
            for amounts in (None, calls.cost[asked], stalled[asked])
        )
        self._bills.add(np.array([count, paid]))
        self._stalls.add(np.array([count, stalls]))
