import pytest

from tests.support.agents import Deployment


@pytest.fixture
def deployment(broker, pipeline_name, tmp_path):
    with Deployment(broker, pipeline_name, tmp_path) as running:
        yield running


@pytest.fixture
def on_kafka(kafka, deployment):
    """For tests that need transactions, long logs, or a group that rebalances at once."""
    return deployment
