"""A partition's live sessions, and how its room for them is shared between tenants.

While there is room, any tenant may use it. Once it is full, only a tenant that holds less than an
equal share gets more. So one tenant can use a whole partition, and never shuts another out.
"""

from collections.abc import Iterator

from msgspec import Struct

from guardstream.agents.engine.settings import Sessions
from guardstream.agents.engine.state import SESSION_BYTES_MAX, Session
from guardstream.schemas.verdicts import EVERY_TENANT, Reason


class TenantUsage(Struct, gc=False):
    sessions: dict[bytes, Session] = {}
    """Those in memory."""
    count: int = 0
    """With those that have moved out, as is `size`."""
    size: int = 0


class SessionTable:
    def __init__(self) -> None:
        self.by_key: dict[bytes, Session] = {}
        """Those in memory. `Partition.find` also finds the idle ones."""
        self.count = 0
        self.usage: dict[str, TenantUsage] = {}
        self._size = 0

    def of_tenant(self, tenant: str | None) -> Iterator[Session]:
        """Those in memory, of one tenant or of `*`. Their order differs after a restore."""
        for name in self.usage if tenant == EVERY_TENANT else (tenant,):
            yield from self.usage[name].sessions.values() if name in self.usage else ()

    def refusal(self, tenant: str, limits: Sessions) -> Reason | None:
        """Why this tenant may not start another session, if it may not."""
        usage = self.usage.get(tenant) or TenantUsage()
        count = len(self.usage) + (tenant not in self.usage)
        if room(limits.per_partition, self.count, usage.count, count) <= 0:
            return _share_is_full(f"{limits.per_partition:,} live sessions (`sessions.per_partition`)")
        # New sessions stop a little early, which leaves the live ones room to finish their work.
        megabytes = limits.megabytes_per_partition
        if room((megabytes << 20) * 7 // 8, self._size, usage.size, count) <= 0:
            return _share_is_full(f"{megabytes:,} MB of state (`sessions.megabytes_per_partition`)")
        return None

    def size_limit(self, session: Session, limits: Sessions) -> int:
        """How large this session may be now."""
        most = limits.megabytes_per_partition << 20
        if self._size + SESSION_BYTES_MAX <= most:
            return SESSION_BYTES_MAX
        left = room(most, self._size, self.usage[session.tenant].size, len(self.usage))
        return min(SESSION_BYTES_MAX, session.size + left)

    def add(self, session: Session) -> None:
        self.charge(session.tenant, 1, 0)
        session.counted_size = 0
        self.move_in(session)

    def move_in(self, session: Session) -> None:
        self.by_key[session.key] = self.usage[session.tenant].sessions[session.key] = session
        self.recount(session)

    def move_out(self, session: Session) -> None:
        del self.usage[session.tenant].sessions[session.key], self.by_key[session.key]

    def recount(self, session: Session) -> None:
        growth, session.counted_size = session.size - session.counted_size, session.size
        self.usage[session.tenant].size += growth
        self._size += growth

    def remove(self, session: Session) -> None:
        self.move_out(session)
        self.charge(session.tenant, -1, -session.counted_size)

    def charge(self, tenant: str, count: int, size: int) -> None:
        usage = self.usage.get(tenant) or self.usage.setdefault(tenant, TenantUsage())
        usage.count += count
        usage.size += size
        self.count += count
        self._size += size
        if not usage.count:
            del self.usage[tenant]


def room(limit: int, used_by_all: int, used_by_tenant: int, tenants: int) -> int:
    """What a tenant may still take: all that is free, or what it lacks of an equal share if that is more."""
    return max(limit - used_by_all, limit // tenants - used_by_tenant)


def _share_is_full(what: str) -> Reason:
    message = f"This partition has room for {what}. It is full, and this tenant holds its share."
    return Reason("event.capacity", "error", message)
