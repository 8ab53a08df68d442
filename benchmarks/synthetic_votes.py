"""Made-up vote sets whose truth and accuracies are known."""

import numpy as np

from benchmarks.vote_sets import VoteSet
from consensor_models.arrays import NONE
from consensor_models.ensemble import Classifier, Concept, Ensemble, Variant
from consensor_models.votes import Votes


def noisy_votes(instances, accuracies, classes, *, seed=0, variants=1, missing=0.0, shares=None):
    """Independent classifiers. `accuracies` is by classifier, or by instance and classifier."""
    # A stream of its own, or whatever else draws from `seed` would move with the truth.
    random = np.random.default_rng(seed).spawn(1)[0]
    shape = instances, np.shape(accuracies)[-1]
    truth = random.choice(classes, instances, p=shares)
    wrong = (truth[:, None] + random.integers(1, classes, shape)) % classes
    label = np.where(random.random(shape) < accuracies, truth[:, None], wrong)
    label[random.random(shape) < missing] = NONE
    choices = tuple(Variant(f"v{number}") for number in range(variants))
    ensemble = Ensemble(
        (Concept(tuple(f"class {number}" for number in range(classes))),),
        tuple(Classifier(f"model {number}", choices) for number in range(shape[1])),
    )
    variant = random.integers(variants, size=shape)
    votes = Votes(label, variant, np.full(shape, np.nan), np.ones(shape, dtype=bool))
    return VoteSet("synthetic", ensemble, votes, truth)
