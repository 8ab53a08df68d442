"""The default aggregator."""

from consensor_models.aggregators.onlinecm import OnlineCM


class Auto(OnlineCM):
    """Consensus that needs no setting."""
