"""Aggregators, learners and rules: numpy and scipy, no I/O, usable alone."""
