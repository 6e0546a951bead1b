"""The guards. Deterministic functions of a journal: no I/O, clock, randomness or asyncio."""
