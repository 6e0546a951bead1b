"""For a backend: act only on a call that the gate allowed.

verifier = Verifier("shop", keys)
grant = verifier.verify(token, tenant="default", tool="refund", args=args)
"""

import heapq
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

import jwt
import msgspec

from guardstream.agents.actions.tokens import plan_digest
from guardstream.client.watch import Watch
from guardstream.schemas.errors import GuardstreamError
from guardstream.schemas.events import DEFAULT_TENANT, Action, Resource
from guardstream.schemas.grants import ALGORITHM, ISSUER, Grant, KeySet

Spend = Callable[[Grant], bool]
"""Records a grant's id until it expires, atomically. Returns False if it was there already."""


class BadGrant(GuardstreamError):
    """The backend must not act."""

    def __init__(self, fault: str) -> None:
        super().__init__(f"The grant {fault}.")


class Verifier:
    """`keys` is the JSON of `GET /v1/grants/keys`. A `watch` brings the switches, and keys if none are given.

    A backend with more than one process gives `spend`, such as an insert under a unique key.
    """

    def __init__(
        self,
        audience: str,
        keys: Mapping[str, Any] | None = None,
        *,
        watch: Watch | None = None,
        spend: Spend | None = None,
    ) -> None:
        if keys is None and watch is None:
            raise GuardstreamError("A verifier needs `keys` or a `watch`.")
        self._audience, self._watch = audience, watch
        self._keys = msgspec.convert(keys, KeySet).keys if keys is not None else []
        self._spend = spend or _SpentHere()

    def verify(
        self,
        token: str | None,
        *,
        tool: str,
        args: Mapping[str, Any] | None,
        tenant: str = DEFAULT_TENANT,
        resource: str | int | None = None,
    ) -> Grant:
        """Spend the grant on the call that the backend is about to make, or raise `BadGrant`."""
        grant = self._read(token)
        if grant.tenant != tenant:
            raise BadGrant("is for another tenant")
        call = Action(session="", tool=tool, args=dict(args or {}), resource=Resource(id=resource))
        try:
            plan = plan_digest(call)
        except (ValueError, TypeError, RecursionError):
            raise BadGrant("cannot be for arguments that are not JSON") from None
        if grant.plan != plan:
            raise BadGrant("is for another tool, other arguments or another resource")
        if self._watch is not None:
            names = [("credential", grant.id), ("credential", grant.audience), ("tool", grant.tool)]
            parties = [("run", grant.run), ("agent", grant.agent), ("subject", grant.subject)]
            if reason := self._watch.objection(
                tenant, grant.session, [*names, *parties], grant.effect != "read"
            ):
                raise BadGrant(f"is refused by {reason.rule}")
        if not self._spend(grant):
            raise BadGrant("has been used")
        return grant

    def _read(self, token: str | None) -> Grant:
        if not token:
            raise BadGrant("is missing")
        known = self._keys or (self._watch.grant_keys.keys if self._watch else [])
        try:
            key_id = jwt.get_unverified_header(token).get("kid")
            if (key := next((key for key in known if key.get("kid") == key_id), None)) is None:
                raise BadGrant("names a key that is not in force")
            # `iat` is by the journal's clock, which may be a little ahead of this one.
            claims = jwt.decode(
                token,
                jwt.PyJWK(key),
                [ALGORITHM],
                {"verify_iat": False},
                audience=self._audience,
                issuer=ISSUER,
            )
            return msgspec.convert(claims, Grant)
        except jwt.ExpiredSignatureError:
            raise BadGrant("has expired") from None
        except jwt.InvalidAudienceError:
            raise BadGrant("is for another backend") from None
        except (jwt.PyJWTError, ValueError):
            raise BadGrant("was not signed by the gate") from None


class _SpentHere:
    def __init__(self) -> None:
        self._since = time.time() - 0.001  # the journal counts whole milliseconds
        self._ids: set[str] = set()
        self._by_expiry: list[tuple[int, str]] = []
        self._lock = threading.Lock()

    def __call__(self, grant: Grant) -> bool:
        if grant.issued < self._since:
            raise BadGrant("is older than this verifier, which cannot know whether it has been used")
        with self._lock:
            now = time.time()
            while self._by_expiry and self._by_expiry[0][0] < now:
                self._ids.remove(heapq.heappop(self._by_expiry)[1])
            if grant.id in self._ids or grant.expires < now:
                return False
            self._ids.add(grant.id)
            heapq.heappush(self._by_expiry, (grant.expires, grant.id))
            return True
