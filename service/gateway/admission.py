"""Keeps one tenant's flood from filling the gateway, or the journal ahead of the others."""

from collections.abc import Iterator
from contextlib import contextmanager

from starlette.exceptions import HTTPException

IN_FLIGHT_PER_TENANT = 20_000


class Admission:
    def __init__(self) -> None:
        self._in_flight: dict[str, int] = {}

    @contextmanager
    def admit(self, tenant: str, events: int) -> Iterator[None]:
        waiting = self._in_flight.get(tenant, 0) + events
        if waiting > IN_FLIGHT_PER_TENANT:
            message = f"A tenant may have {IN_FLIGHT_PER_TENANT:,} events waiting for their verdicts."
            raise HTTPException(429, message, {"retry-after": "1"})
        self._in_flight[tenant] = waiting
        try:
            yield
        finally:
            if left := self._in_flight.pop(tenant, 0) - events:
                self._in_flight[tenant] = left
