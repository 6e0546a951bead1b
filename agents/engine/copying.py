"""Gives the engine that runs a policy in shadow its copies of the live sessions.

Copying very many at once would hold up the partition, so some are copied at each tick, in the order of their keys.
Those with something under way come first, and a session whose event comes before its turn goes next.
"""

import heapq
from collections.abc import Iterable

from guardstream.agents.engine import adjustments
from guardstream.agents.engine.partition import Partition

SESSIONS_AT_ONCE = 500


def go_on(live: Partition, candidate: Partition, after: bytes) -> bytes | None:
    """Copy the next sessions. Returns the key of the last of them, unless none is left."""
    in_memory = (key for key in live.sessions.by_key if key > after)
    keys = heapq.nsmallest(
        SESSIONS_AT_ONCE, [*in_memory, *live.idle.store.next_keys(after, SESSIONS_AT_ONCE)]
    )
    copy(live, candidate, keys)
    candidate.move_out(key for key in keys if key not in live.sessions.by_key)
    return keys[-1] if len(keys) == SESSIONS_AT_ONCE else None


def copy(live: Partition, candidate: Partition, keys: Iterable[bytes]) -> None:
    """Copy those that the candidate lacks, and adjust them to its policy."""
    sessions = [one for key in keys if not candidate.find(key) and (one := live.copy_of(key))]
    by_agent = adjustments.between(live.policy, candidate.policy) if sessions else {}
    for session in sessions:
        adjustments.adjust(session, by_agent, candidate.policy)
        candidate.sessions.add(session)
        candidate.settle(session)
