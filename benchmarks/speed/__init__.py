"""What a worker costs on Apache Kafka, beside other stream processors."""
