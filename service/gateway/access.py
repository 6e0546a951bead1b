"""Who is calling: the first token, one signed with the cluster's key, or one from an identity provider."""

import asyncio
import functools
import hmac
import time
from typing import Literal

import jwt
import msgspec

from guardstream.schemas.errors import GuardstreamError
from guardstream.schemas.events import DEFAULT_TENANT, Name
from guardstream.schemas.verdicts import EVERY_TENANT
from guardstream.service.gateway.provider import Provider
from guardstream.streams.logs import log

Role = Literal["admin", "responder", "approver", "viewer", "publisher", "browser"]
PEOPLE: tuple[Role, ...] = "admin", "responder", "approver", "viewer"
AGENTS: tuple[Role, ...] = "admin", "publisher"

_KEYS_SECONDS = 60
_AUDIENCE = "guardstream.gateway"


class Credential(msgspec.Struct, frozen=True, omit_defaults=True):
    tenant: Name
    role: Role
    name: Name = msgspec.field(name="sub")
    expires: int = msgspec.field(name="exp")
    session: Name | None = None
    """The one session that a browser's token may read."""
    roles: tuple[Name, ...] = ()
    """Roles of the policy, which say what its holder may approve."""

    def __post_init__(self) -> None:
        if "/" in self.tenant or self.tenant == EVERY_TENANT:
            raise ValueError("A tenant holds no `/` and is not `*`")
        if (self.role == "browser") != (self.session is not None):
            raise ValueError("A browser's token, and no other, names a session")

    @property
    def is_operator(self) -> bool:
        """The default tenant's admins and responders run the deployment, and may act on every tenant."""
        return self.role in ("admin", "responder") and self.tenant == DEFAULT_TENANT

    @property
    def is_expired(self) -> bool:
        return time.time() >= self.expires


class Access:
    def __init__(self, key: bytes, first_token: str | None = None, provider: Provider | None = None) -> None:
        self.provider = provider
        self._signing_key = hmac.digest(key, b"gateway tokens", "sha256")
        self._first_token = first_token.encode() if first_token else None
        self.first = Credential(DEFAULT_TENANT, "admin", "admin", 2**53, roles=("admin",))
        self._verified = functools.lru_cache(maxsize=10_000)(self._verify)

    async def keep_current(self) -> None:
        """Follow the provider's keys, and forget the tokens of one that it has withdrawn."""
        while self.provider is not None:
            await asyncio.sleep(_KEYS_SECONDS)
            try:
                await self.provider.refresh()
            except GuardstreamError as error:
                log.error("%s", error)
            self._verified.cache_clear()

    def sign(self, credential: Credential) -> str:
        return jwt.encode({**msgspec.to_builtins(credential), "aud": _AUDIENCE}, self._signing_key, "HS256")

    def identify(self, token: str) -> Credential | None:
        if self._first_token and hmac.compare_digest(token.encode(errors="replace"), self._first_token):
            return self.first
        try:
            credential = self._verified(token)
        except (jwt.PyJWTError, ValueError):
            return None
        return None if credential.is_expired else credential

    def _verify(self, token: str) -> Credential:
        if self.provider is not None and jwt.get_unverified_header(token).get("alg") != "HS256":
            claims = self.provider.claims(token)
        else:
            claims = jwt.decode(token, self._signing_key, ["HS256"], audience=_AUDIENCE)
        return msgspec.convert(claims, Credential)
