"""The account that keeps a learner's mean cost at its cap, over all workers."""

from typing import Final

import numpy as np

from consensor_models.arrays import Floats
from consensor_models.statistics import Statistics

HORIZON: Final = 400
"""Credit is spent, and debt repaid, over about this many instances."""

HALF_LIFE: Final = 100_000
"""In instances. A thrifty month does not license a lavish one."""

OVERDRAFT: Final = 0.015
"""The share of all that was allowed by which spending may run over it."""

HIGHEST_PACE: Final = 1.5
"""However large the credit, the allowance stays under this multiple of the cap."""


class Budget:
    """What was allowed and what was paid.

    `pending` is the balance of instances in flight, which the caller knows and this account
    does not yet: the cap for each, less what they have cost.

    >>> budget = Budget(Statistics(), cap=2.0)
    >>> budget.record(np.full(100, 3.0))
    >>> budget.allowance(), round(budget.headroom(), 6)
    (1.75, -97.0)
    """

    def __init__(self, statistics: Statistics, cap: float) -> None:
        self.cap = cap
        self._account = statistics.tally("budget", ("allowed", "paid"), half_life=HALF_LIFE)

    def record(self, costs: Floats) -> None:
        """Book what each of some closed instances cost."""
        self._account.add(np.array([self.cap * len(costs), costs.sum()]))

    def allowance(self, pending: float = 0.0, horizon: float = HORIZON) -> float:
        """The mean cost to aim at for the next instances."""
        allowed, paid = self._account.total()
        pace = self.cap + (allowed - paid + pending) / horizon
        return float(np.clip(pace, 0.0, HIGHEST_PACE * self.cap))

    def headroom(self, pending: float = 0.0) -> float:
        """How much may be spent beyond the next instances' cap. Negative when overdrawn."""
        allowed, paid = self._account.total()
        return float((1 + OVERDRAFT) * allowed - paid + pending)
