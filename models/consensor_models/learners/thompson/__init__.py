"""Thompson sampling on one model of the reward: the default learner."""

from consensor_models.learners.thompson.learner import Thompson

__all__ = ["Thompson"]
