"""Classifiers for the instances of `Feed`."""

from tests.faults.feed import CLASSES


def cheap(data):
    return data["truth"] if data["seed"] < 0.7 else CLASSES[0]


def dear(data):
    return data["truth"] if data["seed"] > 0.05 else CLASSES[1]
