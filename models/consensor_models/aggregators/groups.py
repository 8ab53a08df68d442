"""The bipartite graph of instances and groups on which consensus is maximised."""

import json

import numpy as np

from consensor_models.arrays import Bools, Floats, Ints
from consensor_models.ensemble import Ensemble
from consensor_models.votes import Votes

ANCHOR_PER_VOTE = 4.0


class Groups:
    """Numbers every (classifier, variant, output); one variant's outputs are neighbours."""

    def __init__(self, ensemble: Ensemble) -> None:
        self._ensemble = ensemble
        self.classes = len(ensemble.classes)
        self.outputs = np.array([len(ensemble.outputs(each)) for each in ensemble.classifiers])
        sizes = self.outputs * [len(each.variants) for each in ensemble.classifiers]
        self._starts = np.cumsum(sizes) - sizes
        self.names = tuple(
            json.dumps([classifier.name, variant.name, output])
            for classifier in ensemble.classifiers
            for variant in classifier.variants
            for output in ensemble.outputs(classifier)
        )
        self.owner: Ints = np.repeat(np.arange(len(sizes)), sizes)
        """The classifier of each group."""
        self.output: Ints = (np.arange(len(self)) - self._starts[self.owner]) % self.outputs[
            self.owner
        ]
        self.anchored: Bools = ~ensemble.clusterer[self.owner]
        """The paper's k_j: the group stands for a class."""
        self.labels: Floats = 1.0 * (
            self.anchored[:, None] & (self.output[:, None] == np.arange(self.classes))
        )
        """The paper's Y."""

    def __len__(self) -> int:
        return len(self.names)

    def first(self, votes: Votes) -> Ints:
        """(instances, classifiers): the group of output 0 of the variant that was asked."""
        first: Ints = self._starts + np.maximum(votes.variant, 0) * self.outputs
        return first

    def memberships(self, votes: Votes) -> Floats:
        """The paper's A. A vote with probabilities is spread over its variant's groups."""
        first = self.first(votes)
        members = np.zeros((len(votes), len(self) + 1))
        rows = np.arange(len(votes))[:, None]
        members[rows, np.where(votes.present, first + votes.label, -1)] = 1
        if (soft := votes.probabilities) is not None:
            given = votes.present & ~self._ensemble.clusterer & ~np.isnan(soft[..., 0])
            columns = first[given][:, None] + np.arange(self.classes)
            members[np.nonzero(given)[0][:, None], columns] = soft[given]
        return members[:, :-1]

    def anchors(self, counts: Floats, alpha: float | None) -> Floats:
        """How firmly each group is held to its own class: alpha times k_j."""
        return self.anchored * (ANCHOR_PER_VOTE * counts if alpha is None else alpha)
