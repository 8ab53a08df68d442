"""Learners: from rewards to the choice of variants."""
