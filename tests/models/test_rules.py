import numpy as np
import pytest

from consensor_models.rules import AllOf, AnyOf, PythonRule, WeightedSum

TWO = {"crowd": [True, False], "fire": ["no", "yes"]}
BELIEFS = [np.array([[0.9, 0.1]]), np.array([[0.3, 0.7]])]


@pytest.mark.parametrize(("rule", "chance"), [(AllOf, 0.9 * 0.7), (AnyOf, 1 - 0.1 * 0.3)])
def test_all_and_any_go_by_truth_and_not_by_position(rule, chance):
    decided = np.array([[0, 1]])
    assert rule(TWO).labels(decided) == [True]
    assert rule(TWO).labels(np.array([[1, 0]])) == [False]
    (probabilities,) = rule(TWO).probabilities(decided, BELIEFS)
    assert probabilities == pytest.approx({"true": chance, "false": 1 - chance})


def test_many_concepts_get_the_chance_of_the_decided_combination():
    classes = {f"c{k}": [0, 1] for k in range(20)}
    rule = WeightedSum(classes, dict.fromkeys(classes, 0.05))
    (probabilities,) = rule.probabilities(np.ones((1, 20), int), [np.array([[0.1, 0.9]])] * 20)
    assert probabilities == pytest.approx({"1": 0.9**20})


def test_a_python_rule_tells_true_from_one():
    rule = PythonRule(TWO, lambda labels: np.bool_(labels["crowd"]))
    assert rule.codes(np.array([[0, 0]]))[0] == rule.code(" TRUE") != rule.code(1)


def test_what_a_rule_cannot_do_is_refused():
    with pytest.raises(ValueError, match="two classes"):
        AllOf({"size": [0, 1, 2]})
    with pytest.raises(ValueError, match="numeric classes"):
        WeightedSum({"size": ["s", "m", "l"]}, {"size": 1})
    with pytest.raises(ValueError, match="true or false"):
        AnyOf(TWO).code(1)
