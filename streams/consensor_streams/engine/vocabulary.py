"""From the names in messages to the ensemble's indices."""

import struct
import zlib
from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import itemgetter

import numpy as np

from consensor_models.arrays import NONE
from consensor_models.ensemble import Concept, Ensemble
from consensor_models.labels import Label, as_text, folded, positions


class InvalidRecordError(ValueError):
    """An input record that goes to dead letters."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def _unknown(reason: str, given: object, known: Iterable[Label]) -> InvalidRecordError:
    names = ", ".join(map(as_text, known))
    return InvalidRecordError(reason, f"{given!r:.100} is not one of: {names:.300}")


class _Classes:
    def __init__(self, concept: Concept) -> None:
        self.declared = concept.classes
        self._exact = {as_text(label): index for index, label in enumerate(concept.classes)}
        self._folded = positions(concept.classes)
        self._in_order: Callable[[Mapping[str, float]], Sequence[float]] = itemgetter(*self._exact)

    def index(self, label: Label) -> int:
        index = self._exact.get(label if type(label) is str else as_text(label))
        if index is None and (index := self._folded.get(folded(label))) is None:
            raise _unknown("unknown_class", label, self.declared)
        return index

    def chances(self, named: Mapping[str, float]) -> Sequence[float]:
        """One for each class. What is left of 1 goes to those not named."""
        if named.keys() == self._exact.keys():
            return self._in_order(named)
        given = {self.index(label): p for label, p in named.items()}
        if len(given) < len(named):
            raise InvalidRecordError("invalid_field", "probabilities name a class twice")
        total, unnamed = sum(given.values()), len(self.declared) - len(given)
        rest = max(1 - total, 0) / unnamed if unnamed and (total or len(given) == 1) else 0
        return [given.get(index, rest) for index in range(len(self.declared))]


class Voter:
    """What one classifier may say."""

    def __init__(self, ensemble: Ensemble, index: int) -> None:
        classifier = ensemble.classifiers[index]
        self.index, self.clusters = index, classifier.clusters
        self._chooses_self = classifier.chooses_self
        self._variants = {variant.name: k for k, variant in enumerate(classifier.variants)}
        self._classes = _Classes(ensemble.concepts[classifier.concept])
        self._pack = struct.Struct(f"{len(self._classes.declared)}f").pack  # Quicker than `array`.
        self.label = self._cluster if self.clusters else self._classes.index

    def variant(self, name: str | int) -> int:
        variant = self._variants.get(str(name), NONE)
        if variant == NONE and not self._chooses_self:
            raise _unknown("unknown_variant", name, self._variants)
        return variant

    def probabilities(
        self, named: Mapping[str, float] | None, score: float | None
    ) -> "array[float]":
        """One for each class, summing to 1."""
        size = len(self._classes.declared)
        if self.clusters:
            raise InvalidRecordError("invalid_field", "a clusterer answers with a label alone")
        if named is None:
            if size != 2 or score is None:
                raise InvalidRecordError("invalid_field", f"a score needs 2 classes, not {size}")
            return array("f", (1 - score, score))
        chances = self._classes.chances(named)
        if not (total := sum(chances)):
            raise InvalidRecordError("invalid_field", "probabilities are all zero")
        return array("f", self._pack(*[p / total for p in chances]))

    def _cluster(self, label: Label) -> int:
        """Small whole numbers keep apart; any other name may share its place with another."""
        text = folded(label)
        if len(text) < 10 and text.isdecimal():
            return int(text) % self.clusters
        return zlib.crc32(text.encode()) % self.clusters


class Vocabulary:
    """Raises `InvalidRecordError` for a name that the ensemble does not have."""

    def __init__(self, ensemble: Ensemble) -> None:
        self._rule = ensemble.rule
        self._voters: dict[object, Voter] = {
            name: Voter(ensemble, index) for index, name in enumerate(ensemble.names)
        }
        self._names = ensemble.names
        self._concepts = {concept.name: _Classes(concept) for concept in ensemble.concepts}

    def voter(self, name: str | int | None) -> Voter:
        if name is None:
            raise InvalidRecordError("unknown_classifier", "the prediction has no `classifier`")
        voter = self._voters.get(name) or self._voters.get(str(name))
        if voter is None:
            raise _unknown("unknown_classifier", name, self._names)
        return voter

    def truth(self, labels: Mapping[str, Label]) -> list[int]:
        """Each concept's class, or `NONE`."""
        for name in labels.keys() - self._concepts.keys():
            raise _unknown("unknown_concept", name, self._concepts)
        concepts = self._concepts.items()
        return [each.index(labels[name]) if name in labels else NONE for name, each in concepts]

    def true_label(self, label: Label | None, truth: list[int]) -> tuple[float, list[int]]:
        """The `value` and `truth` of label feedback. With no label, `truth` is complete."""
        if self._rule is None:
            (classes,) = self._concepts.values()
            return 0.0, truth if label is None else [classes.index(label)]
        if label is None:
            return float(self._rule.codes(np.array([truth]))[0]), truth
        try:
            return self._rule.code(label), truth
        except ValueError as error:
            raise InvalidRecordError("unknown_class", f"{label!r:.100}: {error}") from None
