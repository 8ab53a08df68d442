"""Calls made in order to learn: a plan hears nothing of those whom it thinks little of."""

from dataclasses import dataclass
from typing import Final

import numpy as np

from consensor_models.arrays import Bools, Floats

FIRST_SHARE: Final = 0.4
LAST_SHARE: Final = 0.02
HALVED_AFTER: Final = 300
"""The share of spending that goes to probes falls as this many rows, and more, are gathered."""

MOST_OFTEN: Final = 0.5
RETRIES: Final = 0.02
"""The share of instances, and of spending, that finds out if a stalled source is back."""


@dataclass(frozen=True)
class Probes:
    chance: Floats
    """(sources,): the share of instances on which each is tried."""
    spend: float
    """The mean that this costs an instance."""

    @classmethod
    def of(
        cls, prices: Floats, support: Floats, worthy: Bools, usable: Bools, scale: float
    ) -> "Probes":
        """Divide a share of the mean spend `scale` among the worthy: the cheap and little known first."""
        share = max(FIRST_SHARE / (1 + support.max() / HALVED_AFTER), LAST_SHARE)
        relative = np.maximum(prices / scale, 0.01) if scale else np.ones(len(prices))
        need = worthy / (support + 10) / np.sqrt(relative)
        full = float(need @ prices)
        chance = np.minimum(need * share * scale / full if full else worthy * share, MOST_OFTEN)
        chance = np.where(usable, chance, RETRIES / np.maximum(relative, 1))
        return cls(chance, float(chance @ prices))
