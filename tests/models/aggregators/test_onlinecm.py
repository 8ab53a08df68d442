from dataclasses import replace

import numpy as np
import pytest

from benchmarks.synthetic_votes import noisy_votes
from benchmarks.vote_sets import stream
from consensor_models.aggregators import Majority, OnlineCM
from consensor_models.aggregators.batch import bgcm, incremental_cm
from consensor_models.arrays import NONE
from consensor_models.ensemble import Classifier, Ensemble
from consensor_models.votes import Votes


def with_clusterer(world):
    """The last classifier's labels become cluster numbers that match no class's."""
    *classifiers, last = world.ensemble.classifiers
    ensemble = replace(world.ensemble, classifiers=(*classifiers, replace(last, clusters=5)))
    label = world.votes.label.copy()
    label[:, -1] = np.where(label[:, -1] >= 0, label[:, -1] + 1, NONE)
    return replace(world, ensemble=ensemble, votes=replace(world.votes, label=label))


@pytest.mark.parametrize("alpha", [None, 2.0, 50.0])
def test_q_equals_the_batch_fixed_point(alpha):
    world = with_clusterer(noisy_votes(400, [0.8, 0.7, 0.6, 0.9], 3, variants=2, missing=0.2))
    soft = np.full((400, 4, 3), np.nan)
    soft[:, 0] = np.random.default_rng(0).dirichlet([1, 1, 1], 400)
    votes = replace(world.votes, probabilities=soft)
    online = OnlineCM(world.ensemble, alpha=alpha, impute=False)
    stream(online, votes)
    instances, groups = bgcm(world.ensemble, votes, alpha)
    assert online.group_probabilities() == pytest.approx(groups, abs=1e-6)
    voted = votes.present.any(axis=1)
    assert online.predict(votes).probabilities[voted] == pytest.approx(instances[voted], abs=1e-6)


def test_incremental_cm_sees_one_block_at_a_time():
    world = noisy_votes(250, [0.8, 0.7, 0.6], 3)
    last_block, _ = bgcm(world.ensemble, world.votes[200:])
    assert incremental_cm(world.ensemble, world.votes)[200:] == pytest.approx(last_block)


def test_a_clusterer_breaks_ties():
    world = with_clusterer(noisy_votes(3000, [0.7, 0.7, 1.0], 3))
    ours = world.accuracy(stream(OnlineCM(world.ensemble), world.votes))
    assert ours > world.accuracy(stream(Majority(world.ensemble), world.votes)) + 0.1


def test_a_soft_vote_counts_by_its_probabilities():
    ensemble = Ensemble.of(["no", "yes"], ["unsure", "sure"])
    votes = Votes.of(ensemble, [{"unsure": "no", "sure": "yes"}])
    votes = replace(votes, probabilities=np.array([[[0.6, 0.4], [0.0, 1.0]]]))
    assert OnlineCM(ensemble).predict(votes).probabilities[0] == pytest.approx([0.3, 0.7])


def test_only_an_expected_classifier_is_imputed():
    ensemble = Ensemble.of(["no", "yes"], ["here", "silent", "skipped"])
    ensemble = replace(ensemble, classifiers=(*ensemble.classifiers, Classifier("x", sparse=True)))
    aggregator = OnlineCM(ensemble)
    aggregator.observe(
        Votes.of(ensemble, [dict.fromkeys(ensemble.names, c) for c in ("no", "yes")])
    )
    votes = Votes.of(ensemble, [{"here": "yes"}]).only(np.array([True, True, False, True]))
    assert aggregator.predict(votes).imputed.tolist() == [[NONE, 1, NONE, NONE]]


def test_the_anchor_fades_only_with_a_fixed_alpha():
    world = noisy_votes(20_000, [0.8] * 3, 2)
    sureness = {
        alpha: stream(OnlineCM(world.ensemble, alpha=alpha), world.votes)[-500:].max(axis=1).mean()
        for alpha in (None, 2.0)
    }
    assert sureness[2.0] < 0.52
    assert sureness[None] > 0.75


@pytest.mark.parametrize("alpha", [0, -1, np.nan, np.inf])
def test_a_bad_alpha_is_refused(alpha):
    with pytest.raises(ValueError, match="alpha must be a positive number"):
        OnlineCM(Ensemble.of([0, 1], ["a"]), alpha=alpha)


def test_too_many_groups_are_refused():
    with pytest.raises(ValueError, match=r"5,000 groups.*auto"):
        OnlineCM(Ensemble.of(range(100), [f"model {number}" for number in range(50)]))
