"""One label from many classifiers on Kafka, and which of them are worth their cost."""
