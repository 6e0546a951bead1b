"""Moves idle sessions out of memory, for both runners."""
