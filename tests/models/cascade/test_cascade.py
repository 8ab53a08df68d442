"""The cascade as a whole, against made-up panels whose best use is known."""

from dataclasses import replace

import numpy as np
import pytest

from consensor_models.arrays import NONE
from consensor_models.ensemble import Concept, Ensemble
from consensor_models.learners.base import Rewards
from consensor_models.learners.cascade import Cascade
from consensor_models.shares import Share
from tests.models.cascade.world import Run, World, ensemble, priced

CHEAP, MIDDLE, BEST, JUNK = range(4)
ACCURACIES = [0.75, 0.85, 0.95, 1 / 3]
LATE = slice(-1000, None)


def panel(unit=1.0, **terms):
    prices = {"cheap": 0.1, "middle": 3, "best": 10, "junk": 8}
    return ensemble(*(priced(name, price * unit) for name, price in prices.items()), **terms)


def play(classifiers, accuracies=ACCURACIES, size=2500, batches=(250,), **feedback):
    world = World.of(classifiers, accuracies, size)
    return Run(world, **feedback).play(Cascade(classifiers), batches=batches)


@pytest.fixture(scope="module")
def trained():
    cascade = Cascade(panel(budget=3))
    return cascade, Run(World.of(cascade.ensemble, ACCURACIES, 3000)).play(cascade)


def test_it_beats_the_best_classifier_at_a_third_of_its_price(trained):
    _, run = trained
    assert run.right[LATE].mean() > 0.96
    assert run.worst_mean_cost() < 3 * 1.03
    assert run.asked[LATE, JUNK].mean() < 0.06


def test_it_goes_on_where_the_first_answer_is_unsure(trained):
    cascade, run = trained
    confidence, went_on = run.world.confidence[LATE, CHEAP, 0], run.step[LATE].max(axis=1) > 0
    assert went_on[confidence < 0.4].mean() > 0.95
    assert went_on[confidence > 0.85].mean() < 0.1
    assert cascade.best_chain().tolist() == [0, NONE, NONE, NONE]


def test_its_confidence_is_calibrated(trained):
    _, run = trained
    assert run.confidence[LATE].mean() == pytest.approx(run.right[LATE].mean(), abs=0.02)


def test_the_unit_of_cost_does_not_matter():
    large, small = (play(panel(unit, budget=3 * unit), size=1000) for unit in (2**10, 2**-20))
    assert (large.step == small.step).mean() > 0.999


def test_the_budget_holds_with_thousands_in_flight():
    run = play(panel(budget=3), size=9000, batches=(2000, 1, 7, 900))
    assert run.worst_mean_cost() < 3 * 1.03
    assert run.right[-3000:].mean() > 0.94


def test_the_budget_holds_when_calls_cost_more_than_declared():
    classifiers = panel(budget=3)
    world = World.of(classifiers, ACCURACIES, 2500)
    world.cost *= 3
    assert 2.8 < Run(world).play(Cascade(classifiers)).worst_mean_cost() < 3 * 1.03


def test_a_budget_of_nothing_asks_only_those_that_are_free():
    run = play(ensemble(priced("free", 0), priced("paid", 1), budget=0.0), [0.7, 0.9], 500)
    assert run.asked.mean(axis=0).tolist() == [1, 0]


def test_without_prices_all_are_asked_at_once():
    run = play(ensemble(priced("a", 0), priced("b", 0)), [0.7, 0.9], 500)
    assert (run.step == 0).all()


def test_dearer_errors_buy_more_answers_up_to_the_budget():
    terms = [{"error_cost": 3}, {"error_cost": 500, "budget": 2}, {"error_cost": 500}]
    idle, capped, free = (play(panel(**each)).cost[LATE].mean() for each in terms)
    assert idle < 0.2
    assert capped == pytest.approx(2, rel=0.1)
    assert free > 4


def test_a_budget_is_not_spent_where_errors_are_cheap():
    assert play(panel(error_cost=3, budget=5)).cost[LATE].mean() < 0.2


def test_it_checks_the_label_whose_error_is_dear():
    pair = priced("cheap", 0.1), priced("best", 1)
    run = play(ensemble(*pair, classes=2, error_cost={"0": 10, "1": 1000}), [0.8, 0.99])
    said = run.world.label[LATE, 0, 0]
    assert run.asked[LATE, 1][said == 0].mean() > 0.7
    assert run.asked[LATE, 1][said == 1].mean() < 0.3


@pytest.mark.parametrize("feedback", [{"label_rate": 0.1}, {"only_rewards": True}])
def test_it_learns_from_poorer_feedback(feedback):
    run = play(panel(budget=3), size=3000, **feedback)
    assert run.right[LATE].mean() > 0.95
    assert run.asked[LATE, JUNK].mean() < 0.08


def test_it_finds_the_good_classifier_of_a_large_panel():
    twelve = ensemble(*(priced(f"m{m}", 1 + m / 10) for m in range(12)), classes=2, budget=2.5)
    world = World.of(twelve, [0.95 if m == 9 else 0.65 for m in range(12)], 1200)
    world.confidence[:] = np.nan
    run = Run(world).play(Cascade(twelve), batches=(60,))
    assert run.asked[-300:, 9].mean() > 0.7


def test_it_drops_a_classifier_that_turns_random():
    classifiers = ensemble(priced("cheap", 0.1), priced("a", 3), priced("b", 4), budget=2)
    world = World.of(classifiers, [0.7, 0.97, 0.95], 6000)
    world.label[3000:, 1, 0] = np.random.default_rng(0).integers(3, size=3000)
    run = Run(world).play(Cascade(classifiers), batches=(250,))
    assert run.asked[2000:3000, 1].mean() > 0.4
    assert run.asked[LATE, 1].mean() < 0.1
    assert run.right[LATE].mean() > 0.92


def test_it_goes_around_a_classifier_that_hangs_and_then_returns_to_it():
    classifiers = panel(budget=4)
    world = World.of(classifiers, ACCURACIES, 4000)
    world.hangs[1000:2000, CHEAP] = True
    run = Run(world).play(Cascade(classifiers))
    assert (run.decided[1300:2000] >= 0).all()
    assert (run.step[-500:, CHEAP] == 0).mean() > 0.9


def test_a_slow_start_is_soon_forgiven():
    classifiers = panel(budget=4)
    world = World.of(classifiers, ACCURACIES, 700)
    world.hangs[:100] = True
    run = Run(world).play(Cascade(classifiers), batches=(25,))
    assert (run.step[450:, CHEAP] == 0).mean() > 0.9


def test_one_that_is_left_out_is_still_asked_when_the_others_fail():
    classifiers = ensemble(priced("slow", 1), priced("failing", 2), error_cost=10)
    world = World.of(classifiers, [0.9, 0.9], 400)
    world.hangs[200:300, 0] = True
    world.label[300:, 1] = NONE
    run = Run(world).play(Cascade(classifiers), batches=(25,))
    assert (run.step[300:325, 1] == 0).all()
    assert (run.decided[300:] >= 0).all()


def test_it_asks_another_when_the_first_gives_no_vote():
    classifiers = ensemble(priced("rule", 0), priced("model", 1), error_cost=3)
    world = World.of(classifiers, [0.99, 0.9], 1500)
    world.label[::2, 0] = NONE
    run = Run(world).play(Cascade(classifiers), batches=(250,))
    assert run.asked[::2, 1].all()
    assert run.asked[1::2, 1][-300:].mean() < 0.1


def test_a_required_classifier_opens_every_path_in_its_best_variant():
    classifiers = priced("own", 1, 4, 2, optional=False), priced("vendor", 1, 10)
    run = play(ensemble(*classifiers, budget=3.5), [[0.5, 0.9, 0.9], [0.5, 0.97]])
    assert (run.step[:, 0] == 0).all()
    assert (run.variant[LATE, 0] == 2).mean() > 0.9


def test_a_first_step_has_a_vote_that_is_waited_for():
    others = priced("topics", 0, clusters=5), priced("crowd", 0, sparse=True)
    run = play(ensemble(*others, priced("model", 1), budget=2), [0.9, 0.7, 0.8], 1000)
    assert (run.step == 0).all()


def test_propensities_are_the_chances_of_what_was_chosen():
    classifiers = ensemble(priced("weak", 1), priced("strong", 5), budget=2)
    world = World.of(classifiers, [0.34, 0.99], 3000)
    world.confidence[:] = np.nan
    run = Run(world).play(Cascade(classifiers), batches=(250,))
    first = run.step[LATE, 1] == 0
    assert 0.1 < first.mean() < 0.4
    assert (first / run.propensity[LATE, 1]).mean() == pytest.approx(1, abs=0.2)


def next_steps(cascade, run):
    """Whom it would ask about new instances, and what it would believe of old ones."""
    rows = np.arange(500)
    calls = run.calls(rows)
    return cascade.choose(run.instances(rows)).variant, cascade.refine(calls, None)


def test_a_restored_cascade_and_a_fellow_worker_know_what_it_knew(trained):
    cascade, run = trained
    share = Share.decode(cascade.statistics.share().encode())
    restored, fellow = Cascade(cascade.ensemble), Cascade(cascade.ensemble)
    restored.statistics.restore(share)
    fellow.statistics.set_others([share])
    (_, before), (first, after), (same, alike) = (
        next_steps(each, run) for each in (cascade, restored, fellow)
    )
    assert np.array_equal(first, same)
    assert np.allclose(after, alike)
    assert np.abs(after - before).mean() < 0.01


def test_what_it_knows_follows_names(trained):
    cascade, _ = trained
    old = cascade.ensemble
    changed = replace(old, classifiers=(priced("new", 20), *old.classifiers[2::-1]))
    after = Cascade(changed)
    after.statistics.restore(cascade.statistics.share())
    assert after.best_chain().tolist() == [NONE, NONE, NONE, 0]


def test_retracted_feedback_is_forgotten(trained):
    cascade, run = trained
    rows, beliefs = np.arange(2000), []
    lies = Rewards(np.zeros(2000), np.ones(2000), (run.world.truth[rows, None] + 1) % 3)
    for retracted in (None, False, True):
        fresh = Cascade(cascade.ensemble)
        fresh.observe(run.calls(rows))
        if retracted is not None:
            fresh.learn(run.calls(rows), lies)
        if retracted:
            with fresh.statistics.as_of(fresh.statistics.epoch, retracting=True):
                fresh.learn(run.calls(rows), lies)
        beliefs.append(fresh.refine(run.calls(rows), None))
    untaught, misled, corrected = beliefs
    assert np.allclose(corrected, untaught)
    assert np.abs(misled - untaught).mean() > 0.3


def test_it_says_what_it_cannot_take():
    two = Ensemble((Concept((0, 1), "a"), Concept((0, 1), "b")), (priced("x", 1),), rule=object())
    with pytest.raises(ValueError, match="one concept"):
        Cascade(two)
    with pytest.raises(ValueError, match="up to 100 classes, not 101"):
        Cascade(ensemble(priced("x", 1), classes=101))
