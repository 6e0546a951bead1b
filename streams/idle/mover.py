"""Decides when sessions move out of memory. That changes no verdict, so it may go by this machine's clock."""

import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from guardstream.agents.engine.engine import Engine

IDLE_SECONDS = 300.0
"""A session moves out when it has had no event for this long."""
SESSIONS_KEPT = 10_000
IDLE_SECONDS_IF_CROWDED = 5.0
"""While a process has more than `SESSIONS_KEPT` in memory, those that are idle longest move out after this."""
IDLE_SECONDS_IF_BUSY = 30.0
"""A session that came back within this time is given as long, so that it does not move at each slow model call."""

_AT_ONCE = 200
_BYTES_OF_ONE = 4096  # A larger session counts as several.
_PAUSE_SECONDS = 0.02
_SEARCH_SECONDS = 1.0


class _Idle(NamedTuple):
    now: int
    key: bytes
    is_candidates: bool


class Mover:
    def __init__(self, engine: Engine, clock: Callable[[], float] = time.monotonic) -> None:
        self._engine = engine
        self._clock = clock
        self._readings: deque[tuple[float, int]] = deque()
        """Our clock and the journal's at each search. The journal's stands still while no record comes."""
        self._chosen: list[_Idle] = []
        """The last one goes next."""
        self._refused: set[_Idle] = set()
        """Those that the engine could not pack. They are tried again only after another event."""
        self._busy: set[bytes] = set()
        self._left_in_memory = 0

    def step(self, partitions: int = 1) -> float:
        """Move a few sessions out, and return the seconds until the next call. May raise `StoreFailed`.

        The process has this many `partitions`, which share `SESSIONS_KEPT`.
        """
        is_indexing = any(engine.partition.idle.store.index_some() for engine in self._engines().values())
        if not self._chosen:
            self._search(SESSIONS_KEPT // max(1, partitions))
        if not self._chosen:
            return _PAUSE_SECONDS * partitions if is_indexing else _SEARCH_SECONDS
        # However busy the engine is, more must leave than have come since the last step.
        count = _AT_ONCE + 2 * max(0, self._in_memory() - self._left_in_memory)
        engines, moving = self._engines(), []
        while self._chosen and count > 0:
            idle = self._chosen.pop()
            engine = engines.get(idle.is_candidates)
            if engine and (session := engine.sessions.get(idle.key)) and session.now == idle.now:
                moving.append(idle)
                count -= 1 + session.size // _BYTES_OF_ONE
        for is_candidates, engine in engines.items():
            own = [idle for idle in moving if idle.is_candidates == is_candidates]
            engine.move_out([idle.key for idle in own])
            self._refused.update(idle for idle in own if idle.key in engine.sessions)
        self._left_in_memory = self._in_memory()
        return _PAUSE_SECONDS

    def _search(self, kept: int) -> None:
        now, readings = self._clock(), self._readings
        if readings and now - readings[-1][0] < _SEARCH_SECONDS:
            return
        readings.append((now, self._engine.partition.clock))
        while len(readings) > 1 and readings[1][0] <= now - IDLE_SECONDS:
            readings.popleft()
        self._note_busy()
        self._left_in_memory = self._in_memory()
        excess = self._left_in_memory - kept
        long_ago = latest = latest_if_busy = self._journal_time(now - IDLE_SECONDS)
        if excess > 0:
            latest = self._journal_time(now - IDLE_SECONDS_IF_CROWDED)
            latest_if_busy = self._journal_time(now - IDLE_SECONDS_IF_BUSY)
        found = {
            _Idle(session.now, key, is_candidates)
            for is_candidates, engine in self._engines().items()
            for key, session in engine.sessions.items()
            if session.now <= latest
            and (session.now <= latest_if_busy or key not in self._busy)
            and not session.has_deadlines
        }
        self._refused &= found
        ranked = enumerate(sorted(found - self._refused))
        self._chosen = [idle for rank, idle in ranked if rank < excess or idle.now <= long_ago][::-1]

    def _note_busy(self) -> None:
        for engine in self._engines().values():
            pauses, engine.partition.idle.pauses = engine.partition.idle.pauses, {}
            self._busy.update(key for key, pause in pauses.items() if pause < IDLE_SECONDS_IF_BUSY * 1000)
        self._busy = set(filter(self._engine.sessions.__contains__, self._busy))

    def _journal_time(self, moment: float) -> int:
        """How far the journal's clock had come by this moment of ours, as far as we know."""
        return next((reading for at, reading in reversed(self._readings) if at <= moment), -1)

    def _engines(self) -> dict[bool, Engine]:
        """By whether it is the candidate, which has its own copies of sessions."""
        candidate = self._engine.candidate
        return {False: self._engine, True: candidate} if candidate else {False: self._engine}

    def _in_memory(self) -> int:
        return sum(len(engine.sessions) for engine in self._engines().values())
