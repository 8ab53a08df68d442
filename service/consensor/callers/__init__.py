"""Running a classifier's variants: Python callables and model servers. Nothing here knows Kafka."""
