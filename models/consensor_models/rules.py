"""Rules: the final label as a function of several concepts' labels (the paper's sigma).

Final labels are compared as float codes, so that one array holds the truth of any rule.
"""

import itertools
import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Final

import numpy as np

from consensor_models.arrays import Floats, Ints
from consensor_models.labels import Label, as_text, folded

TOLERANCE: Final = 1e-9
"""Two numeric labels this close are the same."""

_MAX_COMBINATIONS: Final = 1024
_TRUTH_VALUES: Final = {"false": 0.0, "true": 1.0}

Classes = Mapping[str, Sequence[Label]]
"""Each concept's classes, by its name, in the ensemble's order."""


class Rule(ABC):
    """`decided` is always (instances, concepts), and holds class indices."""

    def __init__(self, classes: Classes) -> None:
        self._classes = classes

    @abstractmethod
    def labels(self, decided: Ints) -> list[Label]:
        """The final label of each row."""

    @abstractmethod
    def code(self, label: Label) -> float:
        """The code of a final label. Raises ValueError if the rule cannot give it."""

    def codes(self, decided: Ints) -> Floats:
        return np.array([self.code(label) for label in self.labels(decided)], dtype=float)

    def probabilities(self, decided: Ints, beliefs: Sequence[Floats]) -> list[dict[str, float]]:
        """Each final label's probability, taking the concepts as independent.

        Past 1,024 combinations of classes only the decided one is weighed: a lower bound.
        """
        if math.prod(map(len, self._classes.values())) > _MAX_COMBINATIONS:
            rows = np.arange(len(decided))
            chance = np.prod([p[rows, decided[:, k]] for k, p in enumerate(beliefs)], axis=0)
            pairs = zip(self.labels(decided), chance.tolist(), strict=True)
            return [{as_text(label): p} for label, p in pairs]
        combinations, names, gives = self._combinations
        joint = np.ones((len(decided), len(combinations)))
        for k, belief in enumerate(beliefs):
            joint *= belief[:, combinations[:, k]]
        return [dict(zip(names, row, strict=True)) for row in (joint @ gives).tolist()]

    @cached_property
    def _combinations(self) -> tuple[Ints, list[str], Floats]:
        """Every combination of classes, every final label, and which gives which."""
        ranges = (range(len(classes)) for classes in self._classes.values())
        combinations = np.array(list(itertools.product(*ranges)))
        texts = [as_text(label) for label in self.labels(combinations)]
        names, index = np.unique(texts, return_inverse=True)
        return combinations, names.tolist(), np.eye(len(names))[index]


class WeightedSum(Rule):
    """A weighted sum of the concepts' values, or whether it reaches a threshold.

    A class's value is its number; false and true are 0 and 1, as are the first and the
    second of any other two classes.

    >>> classes = {"crowd": [False, True], "fire": [False, True]}
    >>> WeightedSum(classes, {"crowd": 0.25, "fire": 0.75}).labels(np.array([[1, 0], [1, 1]]))
    [0.25, 1.0]
    """

    def __init__(
        self, classes: Classes, weights: Mapping[str, float], threshold: float | None = None
    ) -> None:
        super().__init__(classes)
        self._threshold = threshold
        self._terms = [weights[name] * _values(name, each) for name, each in classes.items()]

    def codes(self, decided: Ints) -> Floats:
        total: Floats = np.sum([term[decided[:, k]] for k, term in enumerate(self._terms)], axis=0)
        if self._threshold is None:
            return total
        return (total >= self._threshold - TOLERANCE).astype(float)

    def labels(self, decided: Ints) -> list[Label]:
        codes = self.codes(decided)
        labels: list[Label] = (codes.round(12) if self._threshold is None else codes > 0).tolist()
        return labels

    def code(self, label: Label) -> float:
        if self._threshold is None:
            code, wanted = _number(label), "a number"
        else:
            code, wanted = _TRUTH_VALUES.get(folded(label)), "true or false"
        if code is None:
            raise ValueError(f"the rule's label is {wanted}")
        return code


class AllOf(WeightedSum):
    """True where every concept is true."""

    def __init__(self, classes: Classes) -> None:
        super().__init__(_binary(classes), dict.fromkeys(classes, 1.0), threshold=len(classes))


class AnyOf(WeightedSum):
    """True where some concept is true."""

    def __init__(self, classes: Classes) -> None:
        super().__init__(_binary(classes), dict.fromkeys(classes, 1.0), threshold=1)


class PythonRule(Rule):
    """A pure function from {concept: label} to the final label."""

    def __init__(self, classes: Classes, function: Callable[[dict[str, Label]], Label]) -> None:
        super().__init__(classes)
        self._function = function

    def labels(self, decided: Ints) -> list[Label]:
        distinct, index = np.unique(decided, axis=0, return_inverse=True)
        labels = [self._label(row) for row in distinct.tolist()]
        return [labels[i] for i in index.ravel().tolist()]

    def code(self, label: Label) -> float:
        number = _number(label)
        # Text is coded by a checksum, far from any number that a rule is likely to give.
        return -(2.0**52) - zlib.crc32(folded(label).encode()) if number is None else number

    def _label(self, row: list[int]) -> Label:
        concepts = zip(self._classes.items(), row, strict=True)
        label = self._function({name: classes[index] for (name, classes), index in concepts})
        label = label.item() if isinstance(label, np.generic) else label
        if not isinstance(label, Label):
            raise TypeError(f"the rule returned {label!r}, not text, a number, true or false")
        return label


def _number(label: Label) -> float | None:
    try:
        number = float(folded(label))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _values(concept: str, classes: Sequence[Label]) -> Floats:
    values = [_TRUTH_VALUES.get(folded(label), _number(label)) for label in classes]
    if None not in values:
        return np.array(values, dtype=float)
    if len(classes) != 2:
        raise ValueError(f"concept {concept} needs numeric classes, or just two, for this rule")
    return np.array([0.0, 1.0])


def _binary(classes: Classes) -> Classes:
    for concept, each in classes.items():
        if sorted(_values(concept, each)) != [0, 1]:
            raise ValueError(f"concept {concept} needs two classes, false and true, for this rule")
    return classes
