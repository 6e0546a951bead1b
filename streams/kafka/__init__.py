"""Runs the agents on Apache Kafka."""
