"""The regret bounds of the chain paper (Xu, Tekin and van der Schaar, 2013), as printed.

They hold where every reward comes at once, and only for A > 2 (D / smallest gap)^2. With gaps of a
few points that is thousands, far more exploring than is needed in practice.
"""

import math
from dataclasses import dataclass

from scipy.special import zeta


@dataclass(frozen=True)
class Problem:
    """What the bounds depend on. A gap is what one wrong variant takes off the expected reward.

    >>> problem = Problem(classifiers=2, variants=2, smallest_gap=0.4, largest_gap=0.4)
    >>> round(problem.least_exploration, 1)
    12.5
    >>> round(problem.global_bound(10_000, 20)), round(problem.local_bound(10_000, 20))
    (446, 155)
    """

    classifiers: int
    variants: int
    smallest_gap: float
    largest_gap: float
    reward_range: float = 1.0
    """The paper's D."""

    @property
    def least_exploration(self) -> float:
        """A must be above this."""
        return 2 * (self.reward_range / self.smallest_gap) ** 2

    def global_bound(self, periods: int, exploration: float) -> float:
        """Theorem 1: the most regret that `global` is expected to have."""
        mistakes = self._mistakes(exploration)
        explored: float = (self.variants**self.classifiers - 1) * _phases(periods, exploration)
        return (explored + mistakes) * self.classifiers * self.largest_gap

    def local_bound(self, periods: int, exploration: float) -> float:
        """Theorem 2: the most regret that `local` is expected to have."""
        mistakes = self._mistakes(exploration)
        explored = (self.variants - 1) * _phases(periods, exploration)
        others = 2 * self.variants * (self.classifiers - 1) * math.exp(1 / self.least_exploration)
        return (explored + others + 2 * mistakes) * self.classifiers * self.largest_gap

    def _mistakes(self, exploration: float) -> float:
        """The paper's B, the sum over t of t^(-(A/2)(gap/D)^2), which must converge."""
        if exploration <= self.least_exploration:
            raise ValueError(
                f"the bounds need exploration above {self.least_exploration:g}, not {exploration:g}"
            )
        return float(zeta(exploration / self.least_exploration))


def _phases(periods: int, exploration: float) -> float:
    return exploration * math.log(periods) + 1
