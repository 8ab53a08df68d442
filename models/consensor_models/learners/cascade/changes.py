"""Finds the moment at which a source became better or worse."""

from typing import Final

import numpy as np

from consensor_models.arrays import NONE, Bools, Floats, Ints
from consensor_models.learners.cascade.mixture import Mixture, indicators, normalised
from consensor_models.learners.cascade.sources import Answers
from consensor_models.statistics import Rows

THRESHOLD: Final = 5.0
"""In standard errors. The best of all moments is tested, again and again, so it is high."""

FEWEST_ROWS: Final = 20
"""On either side of a change."""


def outdated(mixture: Mixture, answers: Answers, outcomes: Ints, rows: Rows) -> Bools:
    """(instances, classifiers): the answers given before their source's last change.

    A source's accuracy also moves when a plan sends it other instances, so each answer is held
    against its chance of being right, given the truth and the answers of earlier steps.
    """
    known = np.flatnonzero(rows["verdict"][:, 0] >= 0)
    truth, source = rows["verdict"][known, 0], answers.source[known]
    chance = _chances(mixture, outcomes[known], source, rows["step"][known], truth)
    surprise = (answers.label[known] == truth[:, None]) - chance
    changed_at = np.full(len(mixture.answers), -np.inf)
    for m, column in enumerate(source.T):
        for each in np.unique(column[column >= 0]):
            heard = np.flatnonzero(column == each)
            if start := _last_change(surprise[heard, m]):
                changed_at[each] = rows["order"][known[heard[start]]]
    old: Bools = (answers.source >= 0) & (rows["order"][:, None] < changed_at[answers.source])
    return old


def _chances(mixture: Mixture, outcomes: Ints, source: Ints, step: Ints, truth: Ints) -> Floats:
    chance = np.zeros(outcomes.shape)
    labels, width = mixture.answers.sum(axis=2), mixture.answers[..., 0].size
    for now in np.unique(step[source >= 0]):
        row, m = np.nonzero((step == now) & (source >= 0))
        asked, place = np.unique(row, return_inverse=True)
        earlier = indicators(np.where(step[asked] < now, outcomes[asked], NONE), width)
        kinds = normalised(mixture.likelihood(earlier) * mixture.joint[truth[asked]], 1)
        chance[row, m] = np.einsum("ik,ik->i", kinds[place], labels[source[row, m], truth[row]])
    return chance


def _last_change(series: Floats) -> int:
    """Where the last stretch with one mean starts.

    >>> _last_change(np.repeat([0.0, 1.0, 0.2], 100)), _last_change(np.tile([0.0, 1.0], 100))
    (200, 0)
    """
    length = len(series)
    before = np.arange(FEWEST_ROWS, length - FEWEST_ROWS + 1)
    if not len(before):
        return 0
    drift = (series - series.mean()).cumsum()[before - 1]
    # The constant keeps a few errors of a near-perfect source from counting as a change.
    variance = series.var() * before * (length - before) / length + 1
    scores = np.abs(drift) / np.sqrt(variance)
    split = int(before[scores.argmax()])
    return split + _last_change(series[split:]) if scores.max() > THRESHOLD else 0
