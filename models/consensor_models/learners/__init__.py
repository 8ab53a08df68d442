"""Learners choose which variant each classifier runs, from rewards."""

from typing import Final

from consensor_models.learners.base import Learner
from consensor_models.learners.cascade import Cascade
from consensor_models.learners.global_ import Global
from consensor_models.learners.local import Local
from consensor_models.learners.random import Random
from consensor_models.learners.safe_experimentation import SafeExperimentation
from consensor_models.learners.self_chooser import SelfChooser
from consensor_models.learners.thompson import Thompson
from consensor_models.learners.ucb1 import UCB1

LEARNERS: Final[dict[str, type[Learner]]] = {
    "thompson": Thompson,
    "cascade": Cascade,
    "local": Local,
    "global": Global,
    "ucb1": UCB1,
    "safe-experimentation": SafeExperimentation,
    "random": Random,
}
"""Every learner, by its name in the settings."""

__all__ = [
    "LEARNERS",
    "UCB1",
    "Cascade",
    "Global",
    "Learner",
    "Local",
    "Random",
    "SafeExperimentation",
    "SelfChooser",
    "Thompson",
]
