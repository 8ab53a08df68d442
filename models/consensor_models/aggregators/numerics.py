"""Small array operations that several aggregators use."""

import numpy as np

from consensor_models.arrays import Floats

TINY = 1e-12


def normalised(weights: Floats) -> Floats:
    """Scale the last axis to sum to 1. A row of zeros becomes uniform."""
    positive = np.maximum(weights, 0) + TINY
    shares: Floats = positive / (positive @ np.ones(weights.shape[-1]))[..., None]
    return shares
