"""From feedback to rewards, each counted once."""

import pytest

from tests.support.engine import Pipeline

HOUR = 3_600_000
PRICED = {"a": {"cost": 1}, "b": {"cost": 2}, "c": {}}


def decided(**settings):
    pipeline = Pipeline(**settings)
    pipeline.vote("x", a="spam", b="spam", c="ham")
    return pipeline


@pytest.mark.parametrize(
    ("feedback", "reward", "accuracy"),
    [
        ({"label": "spam"}, 1 - 3 / 100, 1),
        ({"label": "ham"}, 1 - (10 + 3) / 100, 0),
        ({"correct": True}, 1 - 3 / 100, 1),
        ({"correct": "false"}, 1 - (10 + 3) / 100, 0),
        ({"reward": 0.9}, 0.9, None),
        ({"reward": -0.2}, -0.2, None),
        ({"reward": "0.9"}, 0.9, None),
    ],
)
def test_the_reward(feedback, reward, accuracy):
    pipeline = decided(classifiers=PRICED, error_cost={"ham": 10, "spam": 100})
    pipeline.send("feedback", {"id": "x", **feedback})
    assert pipeline.regret["mean_reward"] == pytest.approx(reward)
    assert pipeline.regret["accuracy"] == accuracy


def test_a_weight_counts_in_the_means():
    pipeline = decided()
    pipeline.vote("y", a="ham", b="ham", c="ham")
    pipeline.send("feedback", {"id": "x", "reward": 1, "weight": 3}, {"id": "y", "reward": 0})
    assert pipeline.regret["mean_reward"] == 0.75


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize(
    ("first", "second", "accuracy", "outcomes"),
    [
        ({"label": "ham"}, {"label": "HAM"}, 0, {"applied": 1, "duplicate": 1}),
        ({"label": "ham"}, {"label": "spam"}, 1, {"applied": 2}),
        ({"label": "ham", "time": 1}, {"label": "spam", "time": 2}, 1, {"applied": 2}),
        ({"label": "ham", "time": 2}, {"label": "spam", "time": 1}, 0, {"applied": 1, "late": 1}),
    ],
)
def test_a_second_feedback(first, second, accuracy, outcomes, together):
    pipeline = decided()
    (pipeline.write if together else pipeline.send)("feedback", {"id": "x", **first})
    pipeline.send("feedback", {"id": "x", **second})
    assert (pipeline.regret["rewards"], pipeline.regret["accuracy"]) == (1, accuracy)
    assert pipeline.outcomes("feedback") == outcomes


def test_feedback_may_come_before_its_instance():
    pipeline = Pipeline()
    pipeline.send("feedback", {"id": "x", "label": "ham"})
    pipeline.wait(59_999)
    assert (pipeline.consensus, pipeline.outcomes("feedback")) == ([], {})
    pipeline.vote("x", a="ham", b="ham", c="ham")
    assert (pipeline.regret["accuracy"], pipeline.outcomes("feedback")) == (1, {"applied": 1})


def test_feedback_for_an_unseen_or_forgotten_id_is_unknown():
    pipeline = decided(feedback_window="1h")
    pipeline.wait(HOUR)
    pipeline.send("feedback", {"id": "x", "label": "ham"}, {"id": "never", "label": "ham"})
    pipeline.wait(60_000)
    assert pipeline.outcomes("feedback") == {"unknown": 2}
    assert (len(pipeline.consensus), pipeline.regret["rewards"]) == (1, 0)
    assert not any(pipeline.engine.population().values())


def test_with_assume_label_every_instance_teaches_when_its_window_ends():
    pipeline = decided(assume_label="ham", feedback_window="1h")
    pipeline.vote("y", a="spam", b="spam", c="spam")
    pipeline.send("feedback", {"id": "x", "label": "spam"})
    pipeline.wait(HOUR - 1)
    assert pipeline.regret["rewards"] == 0
    pipeline.wait(1)
    assert {reward["id"]: reward["reward"] for reward in pipeline.rewards} == {"x": 1, "y": 0}


def test_outside_the_sample_only_the_id_is_kept():
    pipeline = Pipeline(feedback_sample=0.25, feedback_window="1h", classifiers={"a": {}})
    votes = [{"id": id_, "classifier": "a", "label": "ham"} for id_ in range(1_000)]
    pipeline.send("predictions", *votes)
    pipeline.send("predictions", *votes)
    pipeline.send("feedback", *({"id": id_, "label": "ham"} for id_ in range(1_000)))
    kept = pipeline.engine.population()["decided"]
    assert 200 < kept < 300
    assert len(pipeline.consensus) == 1_000
    assert pipeline.outcomes("feedback") == {"applied": kept, "unknown": 1_000 - kept}
    pipeline.wait(HOUR)
    assert not any(pipeline.engine.population().values())
