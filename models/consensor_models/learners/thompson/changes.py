"""Whether the latest rewards contradict the fit."""

from typing import Final

import numpy as np

from consensor_models.arrays import Bools, Floats, Ints
from consensor_models.learners.thompson.design import Design
from consensor_models.learners.thompson.posterior import Posterior
from consensor_models.statistics import Rows

_SPANS: Final = (64, 128, 256, 512, 1024, 2048, 4096)
_FEWEST_ROWS: Final = 24

_STANDARD_ERRORS: Final = 4.5
_MISFIT: Final = 0.1
"""In deviations of the noise: a linear model is never quite right, and that is no change."""


def changed_contexts(design: Design, posterior: Posterior, rows: Rows) -> Bools:
    """(contexts,). If the rows of any one arm are off, all have changed; else those that are."""
    means = posterior.means()
    features = design.features(rows["chain"])
    errors = rows["quality"] - np.einsum("ij,ij->i", features, means[rows["context"]])
    errors /= posterior.noise
    weight = rows["weight"]
    terms = np.array([weight > 0, weight, weight**2, weight * errors, (weight * errors) ** 2])
    changed = np.zeros(len(means), bool)
    for span in _SPANS:
        if _is_off(terms[:, -span:] @ features[-span:, : 1 + len(design.arms)]).any():
            return np.ones(len(means), bool)
        changed |= _is_off(_by_context(terms[:, -span:], rows["context"][-span:], len(means)))
    return changed


def _by_context(terms: Floats, context: Ints, contexts: int) -> Floats:
    return np.array([np.bincount(context, term, contexts) for term in terms])


def _is_off(sums: Floats) -> Bools:
    """The variance is at least the rows' own, as rare large errors come in clumps by chance."""
    rows, weight, squared_weight, error, squared_error = sums
    allowed = _MISFIT * weight + _STANDARD_ERRORS * np.maximum(squared_weight, squared_error) ** 0.5
    off: Bools = (rows >= _FEWEST_ROWS) & (np.abs(error) > allowed)
    return off
