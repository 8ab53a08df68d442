"""Aggregators, learners and rules: numpy and scipy, no I/O, usable alone.

The names here, and those in `aggregators.__all__` and `learners.__all__`, are public.
"""

from consensor_models.aggregators.base import Aggregator, Belief
from consensor_models.arrays import NONE
from consensor_models.ensemble import Classifier, Concept, Ensemble, Variant
from consensor_models.learners.base import Calls, Choice, Instances, Learner, Rewards
from consensor_models.statistics import Statistics
from consensor_models.votes import Votes

__all__ = [
    "NONE",
    "Aggregator",
    "Belief",
    "Calls",
    "Choice",
    "Classifier",
    "Concept",
    "Ensemble",
    "Instances",
    "Learner",
    "Rewards",
    "Statistics",
    "Variant",
    "Votes",
]
