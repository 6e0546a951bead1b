"""The input guard: finds prompt injection, anomalies and banned topics in what a model is about to read."""

from guardstream.agents.inputs.guard import Assessment, InputGuard

__all__ = ["Assessment", "InputGuard"]
