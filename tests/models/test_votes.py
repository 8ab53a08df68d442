"""What people hand the models in a notebook."""

import math

import pytest

from consensor_models import Ensemble, Votes
from consensor_models.aggregators import Auto

ENSEMBLE = Ensemble.of(["ham", "spam"], ["a", "b"])
VOTES = Votes.of(ENSEMBLE, [{"a": "ham", "b": math.nan}, {"a": "spam", "b": "spam"}])


def test_nan_a_list_and_one_row_are_taken():
    auto = Auto(ENSEMBLE)
    auto.learn(VOTES, [0, 1])
    assert VOTES.present.tolist() == [[True, False], [True, True]]
    assert auto.predict(VOTES[1]).probabilities.argmax(axis=1).tolist() == [1]


@pytest.mark.parametrize("truth", [["ham", "spam"], [0.0, 1.0], [-1, 0], [1, 2], [0]])
def test_a_truth_that_is_not_class_indices_is_refused(truth):
    with pytest.raises(ValueError, match="2 class indices, from 0 to 1"):
        Auto(ENSEMBLE).learn(VOTES, truth)


@pytest.mark.parametrize(
    ("row", "cause"), [({"c": "ham"}, "classifier 'c'"), ({"a": 7}, "class 7")]
)
def test_an_unknown_name_is_named(row, cause):
    with pytest.raises(ValueError, match=f"has no {cause}"):
        Votes.of(ENSEMBLE, [row])
