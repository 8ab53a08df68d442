"""What one step has to say: arrays for those who compute, messages for those who publish."""

from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np
from msgspec import Raw

from consensor_models.arrays import NONE, Bools, Floats, Ints
from consensor_models.labels import Label, as_text
from consensor_streams.engine.batch import Batch
from consensor_streams.engine.events import SILENT
from consensor_streams.engine.fusion import Verdict
from consensor_streams.engine.judgement import Judgement
from consensor_streams.engine.scoreboard import Accounts
from consensor_streams.messages import Assignment, ConceptConsensus, Consensus, Reward

_DIGITS = 6


@dataclass(frozen=True)
class Asked:
    """One step of some instances."""

    ids: list[str]
    batch: Batch
    variant: Ints
    """(instances, classifiers): who is asked now, in which variant; the others have `NONE`."""
    data: list[bytes]
    deadline_ms: Ints

    def messages(self) -> list[Assignment]:
        rows, classifiers = self.batch.rows, self.batch.ensemble.classifiers
        names, asked = self.batch.ensemble.names, self.variant >= 0
        choices = [(None,) * len(c.choices) if c.chooses_self else c.choices for c in classifiers]
        chosen = asked & [not classifier.chooses_self for classifier in classifiers]
        columns = (
            self.ids,
            rows["shard"].tolist(),
            rows["period"].tolist(),
            rows["step"].max(axis=1).tolist(),
            _dicts(names, _named(self.variant, choices), asked),
            _dicts(names, rows["propensity"].astype(float).round(_DIGITS), chosen),
            self.deadline_ms.tolist(),
            [Raw(data) if data else _NO_DATA for data in self.data],
        )
        return list(map(Assignment, *columns))


_NO_DATA = Assignment.__struct_defaults__[-1]


@dataclass(frozen=True)
class Closed:
    """Instances that got a consensus, or a revision of it."""

    ids: list[str]
    batch: Batch
    verdict: Verdict
    waited_ms: Ints
    """From opening, or from the assignment; for a revision, from closing."""
    time_ms: int
    show_variants: bool
    show_path: bool

    @property
    def complete(self) -> Bools:
        """(instances,): all who were expected have answered, so no deadline closed it."""
        expected = self.batch.votes.expected
        waiting = expected & (self.batch.rows["answer"] == SILENT)
        complete: Bools = expected.any(axis=1) & ~waiting.any(axis=1)
        return complete

    def messages(self) -> list[Consensus]:
        ensemble, votes = self.batch.ensemble, self.batch.votes
        names = ensemble.names
        labels, confidence, probabilities = self._final_labels()
        missing: list[list[str]] = [[] for _ in self.ids]
        for i, m in np.argwhere(votes.expected & ~votes.present).tolist():
            missing[i].append(names[m])
        columns = (
            self.ids,
            self.batch.rows["revision"].tolist(),
            labels,
            confidence,
            probabilities,
            _dicts(names, self._said(votes.label), votes.present),
            missing,
            np.where(self.complete, "complete", "deadline").tolist(),
            _tidy(self.batch.cost.sum(axis=1)).tolist(),
            [self.time_ms] * len(self.ids),
        )
        messages = list(map(Consensus, *columns))
        self._add_optional_fields(messages)
        return messages

    def _final_labels(self) -> tuple[list[Any], list[float], list[dict[str, float]]]:
        ensemble, decided = self.batch.ensemble, self.verdict.decided
        labels: list[Label | None]
        if ensemble.rule is None:
            chances = self.verdict.probabilities[0].astype(float).round(_DIGITS)
            labels = _named(decided, [ensemble.classes])[:, 0].tolist()
            confidence = chances[np.arange(len(decided)), decided[:, 0]].tolist()
            probabilities = _dicts(tuple(map(as_text, ensemble.classes)), chances)
        else:
            given = ensemble.rule.labels(np.maximum(decided, 0))
            exact = ensemble.rule.probabilities(np.maximum(decided, 0), self.verdict.probabilities)
            probabilities = [{k: round(p, _DIGITS) for k, p in each.items()} for each in exact]
            confidence = [p[as_text(x)] for x, p in zip(given, probabilities, strict=True)]
            labels = list(given)
        for i in np.flatnonzero(decided[:, 0] < 0).tolist():
            labels[i], confidence[i], probabilities[i] = None, 0.0, {}
        return labels, confidence, probabilities

    def _said(self, label: Ints) -> np.ndarray:
        """Labels as declared, and clusters as their clusterer wrote them."""
        ensemble = self.batch.ensemble
        outputs = [
            range(each.clusters) if each.clusters else ensemble.concepts[each.concept].classes
            for each in ensemble.classifiers
        ]
        said = _named(label, outputs)
        if ensemble.clusterer.any():
            for i, details in self.batch.details.items():
                for name in details.clusters.keys() & set(ensemble.names):
                    said[i, ensemble.names.index(name)] = details.clusters[name]
        return said

    def _add_optional_fields(self, messages: list[Consensus]) -> None:
        ensemble, rows, verdict = self.batch.ensemble, self.batch.rows, self.verdict
        names = ensemble.names
        filled = (verdict.imputed >= 0) & ~ensemble.clusterer
        if len(some := np.flatnonzero(filled.any(axis=1))):
            imputed = _dicts(names, self._said(verdict.imputed)[some], filled[some])
            for i, each in zip(some.tolist(), imputed, strict=True):
                messages[i].imputed = each
        if self.show_variants:
            variant = rows["variant"]
            chains = _named(variant, [each.choices for each in ensemble.classifiers])
            heard = (rows["answer"] != SILENT) | [not c.chooses_self for c in ensemble.classifiers]
            shown = ((variant >= 0) & heard) | ((variant == NONE) & ensemble.optional)
            chains[variant == NONE] = "skip"
            for message, chain in zip(messages, _dicts(names, chains, shown), strict=True):
                message.variants = chain
        if self.show_path:
            for message, steps in zip(messages, rows["step"].tolist(), strict=True):
                taken = sorted(set(steps) - {NONE})
                message.path = [list(compress(names, (s == n for s in steps))) for n in taken]
        if ensemble.rule is not None:
            for message, answers in zip(messages, self._concepts(), strict=True):
                message.concepts = answers

    def _concepts(self) -> list[dict[str, ConceptConsensus]]:
        concepts, decided = self.batch.ensemble.concepts, self.verdict.decided
        answers = _named(decided, [concept.classes for concept in concepts])
        for k, chances in enumerate(self.verdict.probabilities):
            own = chances[np.arange(len(decided)), decided[:, k]] * (decided[:, k] >= 0)
            answers[:, k] = [*map(ConceptConsensus, answers[:, k], own.round(_DIGITS).tolist())]
        return _dicts(tuple(concept.name for concept in concepts), answers)


@dataclass(frozen=True)
class Taught:
    """Instances whose feedback was learned from."""

    ids: list[str]
    judgement: Judgement
    first: Bools
    """Not a correction of an earlier lesson."""
    delay_ms: Ints
    """Since the consensus."""

    def messages(self) -> list[Reward]:
        rows, rewards = self.judgement.batch.rows, self.judgement.rewards.reward
        columns = self.ids, rows["shard"].tolist(), rows["period"].tolist(), rewards.tolist()
        return list(compress(map(Reward, *columns), ~np.isnan(rewards)))


@dataclass
class Outputs:
    accounts: Accounts
    asked: list[Asked] = field(default_factory=list)
    closed: Closed | None = None
    revised: Closed | None = None
    taught: Taught | None = None
    unfinished: bool = False
    """More was due than one step takes on: step again, with or without events."""

    def assignments(self) -> list[Assignment]:
        return [message for asked in self.asked for message in asked.messages()]

    def consensus(self) -> list[Consensus]:
        return [
            message for part in (self.closed, self.revised) if part for message in part.messages()
        ]

    def rewards(self) -> list[Reward]:
        """For the topic that is only written where a classifier chooses for itself."""
        return self.taught.messages() if self.taught else []


def _named(indices: Ints, names: list[Any]) -> np.ndarray:
    """Each column's indices as that column's names; None where an index is negative."""
    table = np.full((len(names), max(map(len, names)) + 1), None, object)
    for row, each in zip(table, names, strict=True):
        row[: len(each)] = each
    return table[np.arange(len(names)), np.maximum(indices, NONE)]


def _dicts(
    keys: tuple[str, ...], values: np.ndarray, shown: Bools | None = None
) -> list[dict[str, Any]]:
    """A dictionary for each row, of the entries that are shown."""
    if shown is not None and np.count_nonzero(shown) < 0.8 * shown.size:
        dicts: list[dict[str, Any]] = [{} for _ in values]
        for (i, m), value in zip(np.argwhere(shown).tolist(), values[shown].tolist(), strict=True):
            dicts[i][keys[m]] = value
        return dicts
    dicts = [dict(zip(keys, row)) for row in values.tolist()]  # noqa: B905 - strict is slow
    for i, m in [] if shown is None else np.argwhere(~shown).tolist():
        del dicts[i][keys[m]]
    return dicts


def _tidy(amounts: Floats) -> Floats:
    """Round to twelve significant digits, so that 0.1 + 0.2 is written 0.3."""
    distinct, which = np.unique(amounts, return_inverse=True)
    return np.array([float(f"{amount:.12g}") for amount in distinct.tolist()])[which]
