"""Who is calling: the first token, or one signed with the cluster's key."""

import functools
import hmac
import time
from typing import Literal

import jwt
import msgspec

from guardstream.schemas.events import DEFAULT_TENANT, Name

Role = Literal["admin", "publisher", "browser"]

_AUDIENCE = "guardstream.gateway"


class Credential(msgspec.Struct, frozen=True, omit_defaults=True):
    tenant: Name
    role: Role
    name: Name = msgspec.field(name="sub")
    expires: int = msgspec.field(name="exp")
    session: Name | None = None
    """The one session that a browser's token may read."""

    @property
    def is_operator(self) -> bool:
        """An admin of the default tenant runs the deployment, and may act on every tenant."""
        return self.role == "admin" and self.tenant == DEFAULT_TENANT

    @property
    def is_expired(self) -> bool:
        return time.time() >= self.expires


class Access:
    def __init__(self, key: bytes, first_token: str | None = None) -> None:
        self._signing_key = hmac.digest(key, b"gateway tokens", "sha256")
        self._first_token = first_token.encode() if first_token else None
        self._first = Credential(DEFAULT_TENANT, "admin", "admin", 2**53)
        self._verified = functools.lru_cache(maxsize=10_000)(self._verify)

    def sign(self, credential: Credential) -> str:
        return jwt.encode({**msgspec.to_builtins(credential), "aud": _AUDIENCE}, self._signing_key, "HS256")

    def identify(self, token: str) -> Credential | None:
        if self._first_token and hmac.compare_digest(token.encode(errors="replace"), self._first_token):
            return self._first
        try:
            credential = self._verified(token)
        except (jwt.InvalidTokenError, ValueError):
            return None
        return None if credential.is_expired else credential

    def _verify(self, token: str) -> Credential:
        claims = jwt.decode(token, self._signing_key, ["HS256"], audience=_AUDIENCE)
        return msgspec.convert(claims, Credential)
