"""A checkpoint that is being read back. Its idle sessions go straight to a store, so they never fill memory."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Self

from guardstream.agents.engine.checkpoints import CANDIDATE, is_session_key, under
from guardstream.agents.engine.idle_store import DictStore, IdleRow, IdleStore, read_idle


class Snapshot:
    def __init__(self, open_store: Callable[[], IdleStore] = DictStore) -> None:
        self.open_store = open_store
        self.rows: dict[bytes, bytes] = {}
        """All but the idle sessions."""
        self._stores: defaultdict[bytes, IdleStore] = defaultdict(open_store)
        """By the prefix of their keys: none, or `CANDIDATE`."""

    def add(self, rows: Iterable[tuple[bytes, bytes | None]]) -> Self:
        """A later row takes the place of an earlier one with its key, and None deletes it."""
        found: defaultdict[bytes, list[tuple[bytes, IdleRow]]] = defaultdict(list)
        for key, row in dict(rows).items():
            prefix = CANDIDATE if key.startswith(CANDIDATE) else b""
            is_session = is_session_key(own_key := key.removeprefix(prefix))
            if self.rows.pop(key, None) is None and is_session and prefix in self._stores:
                self._stores[prefix].take(own_key)
            if is_session and row and (idle := read_idle(row)):
                found[prefix].append((own_key, idle))
            elif row is not None:
                self.rows[key] = row
        for prefix, idle_rows in found.items():
            self._stores[prefix].put(idle_rows)
        return self

    def idle_store(self) -> IdleStore:
        return self._stores[b""]

    def of_candidate(self) -> "Snapshot | None":
        """That of the engine which runs a policy in shadow, if there is one."""
        own = Snapshot(self.open_store)
        own.rows = under(CANDIDATE, self.rows)
        if (store := self._stores.pop(CANDIDATE, None)) is not None:
            if own.rows:
                own._stores[b""] = store
            else:
                store.close()
        return own if own.rows else None
