"""The batch methods that OnlineCM is measured against. They keep every instance."""

import numpy as np

from consensor_models.aggregators.groups import Groups
from consensor_models.aggregators.numerics import TINY, normalised
from consensor_models.arrays import Floats
from consensor_models.ensemble import Ensemble
from consensor_models.votes import Votes

TOLERANCE = 1e-10
MOST_ITERATIONS = 100_000


def bgcm(ensemble: Ensemble, votes: Votes, alpha: float | None = None) -> tuple[Floats, Floats]:
    """Bipartite graph consensus maximisation: equations 4.1 and 4.2 in turn, until they settle.

    Returns U, by instance and class, and Q, by group and class. `alpha` is as for `OnlineCM`.

    >>> ensemble = Ensemble.of(["ham", "spam"], ["a", "b", "c"])
    >>> instances, _ = bgcm(ensemble, Votes.of(ensemble, [{"a": "spam", "b": "spam", "c": "ham"}]))
    >>> instances.round(2)
    array([[0.33, 0.67]])
    """
    groups = Groups(ensemble)
    members = groups.memberships(votes)
    counts = members.sum(axis=0)
    anchors = groups.anchors(counts, alpha)[:, None]
    q = normalised(groups.labels)
    seen = counts > 0
    turnout = members.sum(axis=1, keepdims=True) + TINY
    for _ in range(MOST_ITERATIONS):
        pulled = members.T @ (members @ q / turnout) + anchors * groups.labels
        before = q.copy()
        q[seen] = pulled[seen] / (counts[:, None] + anchors)[seen]
        if np.abs(q - before).max() < TOLERANCE:
            break
    return normalised(members @ q), q


def incremental_cm(
    ensemble: Ensemble, votes: Votes, block: int = 100, alpha: float | None = None
) -> Floats:
    """U from BGCM on each block alone. The paper names this baseline but does not define it."""
    starts = range(0, len(votes), block)
    return np.concatenate([bgcm(ensemble, votes[at : at + block], alpha)[0] for at in starts])
