"""A batch of instances' predictions, as arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from consensor_models.arrays import NONE, UNKNOWN, Bools, Floats, Ints
from consensor_models.columns import Column
from consensor_models.ensemble import Ensemble
from consensor_models.labels import Label, folded, positions


@dataclass(frozen=True)
class Votes:
    """Every array is (instances, classifiers), in the ensemble's order."""

    label: Ints
    """A class index, or a clusterer's cluster index. Negative where there is no vote."""
    variant: Ints
    """The variant that voted or was asked. Never negative where there is a vote."""
    confidence: Floats
    """The classifier's own, from 0 to 1, not calibrated. NaN where it gave none."""
    expected: Bools
    """It was to answer: neither skipped nor sparse."""
    probabilities: Floats | None = None
    """(instances, classifiers, classes), NaN where none were given; None if none at all."""

    @classmethod
    def of(cls, ensemble: Ensemble, rows: Sequence[Mapping[str, Label | None]]) -> "Votes":
        """Hard votes from one {classifier: label} for each instance. None or NaN is no vote.

        >>> Votes.of(Ensemble.of(["ham", "spam"], ["a", "b"]), [{"a": "Spam"}]).label
        array([[ 1, -1]])
        """
        classes = positions(ensemble.classes)
        label = np.full((len(rows), len(ensemble.classifiers)), NONE)
        for i, row in enumerate(rows):
            for name, vote in row.items():
                if name not in ensemble.names:
                    raise ValueError(f"row {i}: the ensemble has no classifier {name!r}")
                if vote is None or (isinstance(vote, float) and np.isnan(vote)):
                    continue
                if folded(vote) not in classes:
                    raise ValueError(f"row {i}: the ensemble has no class {vote!r}")
                label[i, ensemble.names.index(name)] = classes[folded(vote)]
        expected = np.broadcast_to(~ensemble.sparse, label.shape)
        return cls(label, np.zeros_like(label), np.full(label.shape, np.nan), expected)

    @staticmethod
    def columns(ensemble: Ensemble) -> dict[str, Column]:
        """How to store `label`, `variant` and `confidence` so that they follow names.

        Once adopted, a vote stands only where both its label and its variant are not negative.
        """
        axes = (ensemble.names,)
        outputs = tuple(map(ensemble.outputs, ensemble.classifiers))
        variants = tuple(tuple(v.name for v in each.variants) for each in ensemble.classifiers)
        return {
            "label": Column("i2", axes, outputs, NONE),
            "variant": Column("i2", axes, variants, UNKNOWN),
            "confidence": Column("f4", axes, fill=np.nan),
        }

    def __len__(self) -> int:
        return len(self.label)

    def __getitem__(self, index: Any) -> "Votes":
        """Some instances or, as `votes[:, members]`, some classifiers."""
        if isinstance(index, int | np.integer):
            index = [index]
        soft = None if self.probabilities is None else self.probabilities[index]
        hard = (self.label, self.variant, self.confidence, self.expected)
        label, variant, confidence, expected = (array[index] for array in hard)
        return Votes(label, variant, confidence, expected, soft)

    @property
    def present(self) -> Bools:
        return self.label >= 0

    def only(self, asked: Bools) -> "Votes":
        """The votes as they would be had only `asked` been asked."""
        soft = self.probabilities
        return replace(
            self,
            label=np.where(asked, self.label, NONE),
            variant=np.where(asked, self.variant, NONE),
            confidence=np.where(asked, self.confidence, np.nan),
            expected=self.expected & asked,
            probabilities=None if soft is None else np.where(asked[..., None], soft, np.nan),
        )
