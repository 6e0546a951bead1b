"""Removes the sessions that have expired, and those of a tenant that is erased.

Removing very many at once would hold up the partition, so the rest go at the next ticks, in an order that does not
depend on which are in memory. Until then they count toward their tenant's share, but `Partition.find` finds none.
"""

import heapq
from collections.abc import Iterable
from itertools import islice, takewhile

from guardstream.agents.engine.checkpoints import Erasure
from guardstream.agents.engine.partition import Partition
from guardstream.agents.engine.state import Session
from guardstream.schemas.events import session_key

SESSIONS_AT_ONCE = 1000
BYTES_AT_ONCE = 16 << 20


def go_on(partition: Partition) -> None:
    """Remove the next sessions of the backlog."""
    if partition.backlog.erasures:
        _erase_next(partition, next(iter(partition.backlog.erasures)))
    if partition.backlog.has_expired:
        expire(partition, partition.sessions.by_key.values())


def expire(partition: Partition, in_memory: Iterable[Session]) -> None:
    """Remove the oldest of the expired sessions. Those in memory must all be among `in_memory`."""
    latest, room = partition.clock - partition.policy.idle_ms, BYTES_AT_ONCE
    quiet = (one for one in in_memory if 0 < one.now <= latest and not one.has_deadlines)
    own = sorted((one.now, one.key, one.counted_size) for one in quiet)
    idle = takewhile(lambda one: one[0] <= latest, partition.idle.store.by_age())
    expired = list(islice(heapq.merge(own, idle), SESSIONS_AT_ONCE))
    for _, key, size in expired:
        partition.forget_key(key)
        if (room := room - size) <= 0:
            break
    partition.backlog.has_expired = room <= 0 or len(expired) == SESSIONS_AT_ONCE
    partition.idle.note_oldest()


def erase(partition: Partition, tenant: str) -> None:
    """None of the tenant's sessions may have anything under way."""
    partition.backlog.erasures[tenant] = Erasure(partition.out.offset, session_key(tenant, ""))
    _erase_next(partition, tenant)


def _erase_next(partition: Partition, tenant: str) -> None:
    erasure, prefix, room = partition.backlog.erasures[tenant], session_key(tenant, ""), BYTES_AT_ONCE
    keys = [key for key in partition.next_keys(erasure.after, SESSIONS_AT_ONCE) if key.startswith(prefix)]
    for key in keys:
        erasure.after = key
        if stored := partition.sessions.by_key.get(key) or partition.idle.store.get(key):
            room -= stored.counted_size if isinstance(stored, Session) else stored.size
            if stored.first_offset < erasure.offset:
                partition.forget_key(key)
        if room <= 0:
            return
    if len(keys) < SESSIONS_AT_ONCE:
        del partition.backlog.erasures[tenant]
