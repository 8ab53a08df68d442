"""Accuracy against cost: the same stream, learned afresh under each of a range of budgets."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Final

from msgspec import Struct

from consensor.errors import UserError
from consensor.replay.options import Options
from consensor.replay.recording import Recording
from consensor.replay.run import Watcher, replay
from consensor.replay.scores import Score

SHARES: Final = (0.02, 0.05, 0.1, 0.15, 0.2, 0.26, 0.33, 0.41, 0.5, 0.6, 0.7, 0.85, 1.0, 1.5)
"""Budgets, as shares of the best single classifier's price."""

TOLERANCES: Final = (0.0, 0.005, 0.01)
"""How much of the best single classifier's accuracy a saving may give up."""


class Point(Struct):
    budget: float
    accuracy: float
    mean_cost: float
    second_half_accuracy: float
    second_half_cost: float


class Saving(Struct):
    """The share of the best single classifier's cost that the cheapest good-enough point saves.

    None if no point is accurate enough.
    """

    tolerance: float
    whole_stream: float | None
    second_half: float | None


class Frontier(Struct):
    points: list[Point]
    savings: list[Saving]


def budgets_for(singles: Sequence[Score]) -> list[float]:
    """`singles` has the most accurate first. No budget is below the price of the cheapest."""
    prices = [each.mean_cost for each in singles]
    if not any(prices):
        raise UserError("--frontier needs one concept, and prices: give --costs")
    if singles[0].second_half_accuracy is None:
        raise UserError("--frontier needs true labels to the end of the stream: give --truth")
    unit = prices[0] or max(prices)
    return sorted({float(f"{max(share * unit, min(prices)):.6g}") for share in SHARES})


def points_of(
    recording: Recording, options: Options, budgets: list[float], watcher: Watcher | None = None
) -> Iterator[Point]:
    half, settings = len(recording) // 2, recording.settings
    # With a price on errors too, the learner would leave the larger budgets unspent.
    by_class = settings.error_cost if isinstance(settings.error_cost, dict) else None
    settings = settings.model_copy(update={"error_cost": by_class, "shadow": False})
    recording = replace(recording, settings=settings)
    for budget in budgets:
        capped = replace(options, budget=budget, error_cost=None, shadow=False)
        result = replay(recording, capped, watcher)
        accuracy, late = result.accuracy() or 0.0, result.accuracy(half) or 0.0
        yield Point(budget, accuracy, result.mean_cost(), late, result.mean_cost(half))


def frontier_of(points: list[Point], best: Score) -> Frontier:
    """Savings are read off measured points, never between them."""
    whole = [(point.accuracy, point.mean_cost) for point in points]
    late = [(point.second_half_accuracy, point.second_half_cost) for point in points]
    savings = [
        Saving(
            tolerance,
            _saving(whole, (best.accuracy or 0) - tolerance, best.mean_cost),
            _saving(late, (best.second_half_accuracy or 0) - tolerance, best.second_half_cost),
        )
        for tolerance in TOLERANCES
    ]
    return Frontier(points, savings)


def _saving(points: list[tuple[float, float]], needed: float, price: float) -> float | None:
    """
    >>> _saving([(0.7, 1.0), (0.8, 2.5), (0.9, 8.0)], needed=0.8, price=10.0)
    0.75
    """
    costs = [cost for accuracy, cost in points if accuracy >= needed]
    return 1 - min(costs) / price if costs and price else None
