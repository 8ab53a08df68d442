"""Aggregators: from votes to the probabilities of the classes."""
