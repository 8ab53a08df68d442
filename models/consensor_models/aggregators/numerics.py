"""Small array operations that several aggregators use."""

import numpy as np

from consensor_models.arrays import Bools, Floats, Ints

TINY = 1e-12


def normalised(weights: Floats) -> Floats:
    """Scale the last axis to sum to 1. A row of zeros becomes uniform."""
    positive = np.maximum(weights, 0) + TINY
    shares: Floats = positive / (positive @ np.ones(weights.shape[-1]))[..., None]
    return shares


def row_maxima(values: Floats) -> Floats:
    # numpy reduces a long axis several times as fast as a short one.
    maxima: Floats = (np.asfortranarray(values) if values.shape[1] < 64 else values).max(axis=1)
    return maxima


def softmax(logits: Floats) -> Floats:
    odds: Floats = logits - row_maxima(logits)[:, None]
    np.exp(odds, out=odds)
    odds /= (odds @ np.ones(odds.shape[1]))[:, None]
    return odds


def sums(index: Ints, amounts: Floats | Bools | None, size: int) -> Floats:
    """The total of `amounts` at each index below `size`; with None, a count."""
    return np.bincount(index, amounts, size).astype(float, copy=False)
