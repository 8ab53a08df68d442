"""Asking classifiers: once, in steps, within the in-flight limit, or only on paper."""

from collections import Counter

import numpy as np
import pytest

from consensor_models.arrays import NONE
from consensor_models.learners.base import Choice, Learner
from consensor_models.shares import unpack
from consensor_streams.engine import Clock
from tests.support.engine import Pipeline

SIZES = {"variants": {"small": {"cost": 0.1}, "large": {"cost": 0.3}}}


class CheapFirst(Learner):
    """Asks the first classifier, and the second only about spam."""

    stepwise = True

    def choose(self, instances):
        return Choice(np.tile([0, NONE], (len(instances), 1)), np.ones((len(instances), 2)))

    def follow_up(self, calls):
        variant = np.full((len(calls), 2), NONE)
        variant[calls.votes.label[:, 0] == 1, 1] = 0
        return Choice(variant, np.ones(variant.shape))

    def best_chain(self):
        return np.array([0, NONE])


STEPS = {
    "learner": f"{__name__}:CheapFirst",
    "classifiers": {"cheap": {"cost": 0.1}, "dear": {"cost": 0.5, "optional": True}},
}


def test_all_sent_twice_gives_one_assignment_one_consensus_and_one_update():
    pipeline = Pipeline(classifiers={"llm": SIZES})
    for role, value in (
        ("instances", {"id": "x", "data": {"text": "é"}}),
        ("predictions", {"id": "x", "classifier": "llm", "label": "ham"}),
        ("feedback", {"id": "x", "label": "ham"}),
    ):
        pipeline.send(role, value)
        pipeline.send(role, value)
        assert pipeline.outcomes(role) == {"applied": 1, "duplicate": 1}
    (assignment,), (consensus,) = pipeline.assignments, pipeline.consensus
    assert assignment.pop("shard") in range(3)
    assert assignment == {
        "id": "x",
        "period": 1,
        "step": 0,
        "variants": consensus["variants"],
        "propensities": {"llm": 0.5},
        "deadline": pipeline.now_ms + 2_000,
        "data": {"text": "é"},
    }
    assert pipeline.regret["rewards"] == 1


def test_feedback_credits_the_variant_that_really_ran():
    pipeline = Pipeline(classifiers={"llm": SIZES})
    for id_ in range(20):
        pipeline.send("instances", {"id": id_})
        ran = {"id": id_, "classifier": "llm", "variant": "large", "label": "ham"}
        pipeline.send("predictions", ran)
        pipeline.send("feedback", {"id": id_, "label": "ham"})
    assert {a["variants"]["llm"] for a in pipeline.assignments} == {"small", "large"}
    records = pipeline.regret["variants"]["llm"]
    assert records["small"] == {"pulls": 0, "estimate": None}
    assert records["large"] == {"pulls": 20, "estimate": pytest.approx(0.7, abs=0.02)}


def test_a_prediction_waits_for_its_instance_or_counts_as_unknown():
    pipeline = Pipeline(classifiers={"llm": SIZES})
    pipeline.vote("x", llm="ham")
    pipeline.vote("never", llm="ham")
    pipeline.wait(30_000)
    assert pipeline.consensus == []
    pipeline.send("instances", {"id": "x"})
    pipeline.wait(30_000)
    assert [(c["id"], c["label"]) for c in pipeline.consensus] == [("x", "ham")]
    assert pipeline.outcomes("predictions") == {"applied": 1, "unknown": 1}


def test_a_skipped_classifier_is_neither_asked_nor_missing():
    pipeline = Pipeline(classifiers={"a": {}, "b": {"optional": True}})
    pipeline.send("instances", *({"id": id_} for id_ in range(40)))
    for id_ in range(40):
        pipeline.vote(id_, a="ham")
    skipped = {a["id"] for a in pipeline.assignments if "b" not in a["variants"]}
    assert 0 < len(skipped) < 40
    assert {c["id"] for c in pipeline.consensus} == skipped
    assert all((c["missing"], c["variants"]["b"]) == ([], "skip") for c in pipeline.consensus)


def test_a_classifier_that_chooses_for_itself_is_told_no_variant():
    pipeline = Pipeline(classifiers={"partner": SIZES | {"chooses": "self"}})
    pipeline.send("instances", {"id": "x"})
    assert pipeline.assignments[0]["variants"] == {"partner": None}
    assert pipeline.regret["best_chain"] == {"partner": None}


def test_a_backlog_queues_in_order_with_no_deadline_running():
    pipeline = Pipeline(classifiers={"llm": SIZES}, max_in_flight=10, shards=1)
    pipeline.send("instances", *({"id": id_, "data": id_} for id_ in range(1_500)))
    for answered in range(0, 1_500, 10):
        assert len(pipeline.assignments) == answered + 10
        pipeline.now_ms += 1_000
        votes = [{"id": a["id"], "classifier": "llm", "label": "ham"} for a in pipeline.assignments]
        pipeline.send("predictions", *votes[answered:])
    assert [(a["period"] - 1, a["data"]) for a in pipeline.assignments] == [
        (n, n) for n in range(1_500)
    ]
    assert Counter(c["label"] for c in pipeline.consensus) == {"ham": 1_500}


def test_a_deadline_runs_from_when_the_assignment_could_be_read():
    pipeline = Pipeline(classifiers={"llm": SIZES})
    start = pipeline.now_ms
    pipeline.write("instances", {"id": "x"})
    for after_ms, published_ms in ((0, -1), (9_000, -1), (10_000, 0), (11_999, 0)):
        now = start + after_ms
        pipeline.step(Clock(now, now, now, start + published_ms))
    assert pipeline.consensus == []
    pipeline.step(Clock.at(start + 12_000))
    assert [c["missing"] for c in pipeline.consensus] == [["llm"]]


def test_steps_share_one_deadline_and_show_as_the_path():
    pipeline = Pipeline(**STEPS)
    pipeline.send("instances", *({"id": id_, "data": 7} for id_ in "xyz"))
    pipeline.wait(500)
    for id_, label in zip("xyz", ("ham", "spam", "spam"), strict=True):
        pipeline.vote(id_, cheap=label)
    pipeline.vote("y", dear="spam")
    pipeline.wait(1_500)
    steps = [a for a in pipeline.assignments if a["id"] == "y"]
    assert [(a["step"], a["variants"], a["data"], a["deadline"]) for a in steps] == [
        (0, {"cheap": "default"}, 7, pipeline.now_ms),
        (1, {"dear": "default"}, 7, pipeline.now_ms),
    ]
    assert [(c["path"], c["cost"], c["missing"]) for c in pipeline.consensus] == [
        ([["cheap"]], 0.1, []),
        ([["cheap"], ["dear"]], 0.6, []),
        ([["cheap"], ["dear"]], 0.1, ["dear"]),
    ]


def test_shadow_calls_everything_and_reports_what_skipping_would_have_done():
    pipeline = Pipeline(shadow=True, error_cost={"ham": 1, "spam": 2}, **STEPS)
    for id_, cheap in enumerate(["ham", "spam", "spam", "spam"]):
        pipeline.vote(id_, cheap=cheap, dear="spam")
        pipeline.send("feedback", {"id": id_, "label": "spam"})
    assert [(c["label"], c["cost"]) for c in pipeline.consensus] == [("spam", 0.6)] * 4
    assert pipeline.regret["shadow"] == pytest.approx(
        {"mean_cost": 0.475, "saved": 0.5, "accuracy": 0.75, "lost": 0.25}
    )


@pytest.mark.parametrize("learner", ["thompson", "cascade"])
def test_a_late_call_counts_against_the_budget(learner):
    classifiers = {name: {"cost": 3, "optional": True} for name in "ab"}
    pipeline = Pipeline(learner=learner, budget=4, classifiers=classifiers)
    pipeline.send("instances", {"id": "x"})
    pipeline.wait(2_000)
    pipeline.wait(2_000)
    pipeline.vote("x", a="ham")
    assert pipeline.outcomes("predictions") == {"late": 1}
    pipeline.restart()
    tallies = pipeline.engine.learning.statistics.share().tallies
    (account,) = (tally for name, tally in tallies.items() if name.endswith("/budget"))
    assert unpack(account.segments[""], account.column).tolist() == [[4, 3]]
