"""The error that is the operator's to mend."""


class ClusterError(Exception):
    """Kafka, or a topic on it, cannot be used as it is. The message is one line, with no secret."""
