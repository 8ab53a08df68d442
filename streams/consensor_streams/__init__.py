"""Messages, the life of an instance, and its home on Kafka."""
