"""Calls made in order to learn: a plan hears nothing of those whom it thinks little of."""

from dataclasses import dataclass
from typing import Final

import numpy as np

from consensor_models.arrays import Bools, Floats

FIRST_SHARE, LAST_SHARE = 0.1, 0.01
HALVED_AFTER: Final = 300
"""The share of spending that keeps all sources in view falls as rows are gathered."""

FAIR_HEARING: Final = 25
HEARING_SHARE: Final = 0.2
"""A further share goes to sources until they have this many rows, or fewer if they are dear."""

MOST_OFTEN: Final = 0.2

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
        """Divide shares of the mean spend `scale` among the worthy, by how little is known."""
        relative = np.maximum(prices / scale, 0.01) if scale else np.ones(len(prices))

        def divided(share: float, need: Floats) -> Floats:
            return need * share / max(float(need @ relative), 1e-12)

        share = max(FIRST_SHARE / (1 + support.max() / HALVED_AFTER), LAST_SHARE)
        in_view = divided(share, worthy / (support + 10) / np.sqrt(relative))
        unheard = np.maximum(1 - support * np.maximum(relative, 1) / FAIR_HEARING, 0)
        hearing = divided(HEARING_SHARE, worthy * unheard / np.maximum(relative, 1) ** 2)
        chance = np.minimum(in_view + np.minimum(hearing, unheard / 10), MOST_OFTEN)
        chance = np.where(usable, chance, RETRIES / np.maximum(relative, 1))
        return cls(chance, float(chance @ prices))
