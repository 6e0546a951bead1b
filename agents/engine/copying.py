"""Gives the engine that runs a policy in shadow its copies of the live sessions.

Copying very many at once would hold up the partition, so some are copied at each tick, in the order of their keys.
Those with something under way come first, and a session whose event comes before its turn goes next.
"""

from typing import Any

from guardstream.agents.engine import adjustments
from guardstream.agents.engine.partition import Partition

SESSIONS_AT_ONCE = 500
BYTES_AT_ONCE = 2 << 20


def go_on(live: Partition, candidate: Partition, after: bytes) -> bytes | None:
    """Copy the next sessions. Returns the key of the last of them, unless none is left."""
    keys, room = live.next_keys(after, SESSIONS_AT_ONCE), BYTES_AT_ONCE
    by_agent = adjustments.between(live.policy, candidate.policy)
    for key in keys:
        room -= _copy(live, candidate, key, by_agent)
        if key not in live.sessions.by_key:
            candidate.move_out([key])
        if room <= 0:
            return key
    return keys[-1] if len(keys) == SESSIONS_AT_ONCE else None


def copy(live: Partition, candidate: Partition, key: bytes) -> None:
    """Copy one session out of turn, if the candidate lacks it."""
    if not candidate.find(key):
        _copy(live, candidate, key, adjustments.between(live.policy, candidate.policy))


def _copy(live: Partition, candidate: Partition, key: bytes, by_agent: dict[str, Any]) -> int:
    """Returns the size of the candidate's session."""
    session = candidate.find(key)
    if session is None and (session := live.copy_of(key)):
        adjustments.adjust(session, by_agent, candidate.policy)
        candidate.sessions.add(session)
        candidate.settle(session)
    return session.counted_size if session else 0
