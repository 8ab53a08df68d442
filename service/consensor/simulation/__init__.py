"""Learners on a made-up world whose best chain is known, so that regret is exact."""
