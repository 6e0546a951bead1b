"""Who is calling: the first token, one signed with the cluster's key, or one from an identity provider."""

import asyncio
import functools
import hmac
import time
from typing import Literal

import jwt
import msgspec

from guardstream.schemas.credentials import VIA, full_name
from guardstream.schemas.events import DEFAULT_TENANT, Name
from guardstream.schemas.verdicts import EVERY_TENANT
from guardstream.service.gateway.claims import TokenRefused
from guardstream.service.gateway.provider import Provider

Role = Literal["admin", "responder", "approver", "viewer", "publisher", "browser"]
PEOPLE: tuple[Role, ...] = "admin", "responder", "approver", "viewer"
AGENTS: tuple[Role, ...] = "admin", "publisher"

_KEYS_SECONDS = 60
_AUDIENCE = "guardstream.gateway"
_FORMAT = 2
_MINTED_SECONDS_MAX = 24 * 3600


class Credential(msgspec.Struct, frozen=True, omit_defaults=True):
    tenant: Name
    role: Role
    name: Name = msgspec.field(name="sub")
    expires: int = msgspec.field(name="exp")
    session: Name | None = None
    """The one session that a browser's token may read."""
    roles: tuple[Name, ...] = ()
    """Roles of the policy, which say what its holder may approve."""
    maker: Name | None = None
    """For a token from `POST /v1/tokens`, the name of the admin who minted it."""
    maker_roles: tuple[Name, ...] = ()
    source: str | None = None
    """Identifies the first token or the provider's key that it derives from. It is valid only while that is."""
    lower_roles: tuple[Role, ...] = ()
    """Where an identity provider has given it several of the gateway's roles, those beside the highest."""

    def __post_init__(self) -> None:
        if "/" in self.tenant or self.tenant == EVERY_TENANT:
            raise ValueError("A tenant holds no `/` and is not `*`")
        if (self.role == "browser") != (self.session is not None):
            raise ValueError("A browser's token, and no other, names a session")

    @property
    def full_name(self) -> str:
        """What its events carry as `credential`, and what switches are matched against."""
        return full_name(self.name, self.maker)

    @property
    def gateway_roles(self) -> tuple[Role, ...]:
        return self.role, *self.lower_roles

    def has_any(self, roles: tuple[Role, ...]) -> bool:
        return self.role in roles or any(role in roles for role in self.lower_roles)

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
        source = "first " + hmac.digest(self._signing_key, self._first_token or b"", "sha256").hex()[:16]
        self.first = Credential(DEFAULT_TENANT, "admin", "admin", 2**53, roles=("admin",), source=source)
        self._started = time.time()
        self._verified = functools.lru_cache(maxsize=10_000)(self._verify)

    async def keep_current(self) -> None:
        """Follow the provider's keys, and forget the tokens of one that it has withdrawn."""
        while self.provider is not None:
            await asyncio.sleep(_KEYS_SECONDS)
            await self.provider.refresh_or_log()
            self._verified.cache_clear()

    def sign(self, credential: Credential) -> str:
        claims = {**msgspec.to_builtins(credential), "aud": _AUDIENCE, "format": _FORMAT}
        return jwt.encode(claims, self._signing_key, "HS256")

    def identify(self, token: str) -> Credential | None:
        if self._first_token and hmac.compare_digest(token.encode(errors="replace"), self._first_token):
            return self.first
        try:
            credential = self._verified(token)
        except (jwt.PyJWTError, ValueError):
            return None
        return None if credential.is_expired else credential

    def claimed_name(self, token: str) -> str:
        """Whose the token says it is. Nothing is verified, so it does not depend on which keys are known."""
        try:
            claims = jwt.decode(token, options={"verify_signature": False})
        except (jwt.PyJWTError, ValueError, RecursionError):
            return self.first.name
        return str(self.provider.rules.name_in(claims) if self.provider else claims.get("sub"))

    async def reconsider(self, token: str) -> Credential | None:
        """For a token that `identify` has refused. Raises `TokenRefused` if the provider has signed it."""
        try:
            header = jwt.get_unverified_header(token)
            if self.provider is None or header.get("alg") == "HS256":
                return None
            known = self.provider.key_ids
            await self.provider.look_for(header.get("kid"))
            if known != self.provider.key_ids:
                self._verified.cache_clear()
            credential = self._verified(token)
        except TokenRefused:
            raise
        except (jwt.PyJWTError, ValueError):
            return None
        if credential.is_expired:
            raise TokenRefused("It has expired.")
        return credential

    def _verify(self, token: str) -> Credential:
        header = jwt.get_unverified_header(token)
        if self.provider is not None and header.get("alg") != "HS256":
            claims = {**self.provider.claims(token), "source": _provider_source(header.get("kid"))}
            if VIA in claims["sub"]:  # It would pass for a token that someone else has minted.
                raise TokenRefused(f"A name with the word `{VIA.strip()}` cannot be used.")
            try:
                return msgspec.convert(claims, Credential)
            except msgspec.ValidationError as error:
                raise TokenRefused(f"Its claims cannot be used: {error}.") from None
        claims = jwt.decode(token, self._signing_key, ["HS256"], audience=_AUDIENCE)
        credential = msgspec.convert(claims, Credential)
        key_ids = self.provider.key_ids if self.provider else ()
        if credential.source not in (None, self.first.source, *map(_provider_source, key_ids)):
            raise ValueError("The token's maker is no longer valid")
        if "format" not in claims and self._may_be_minted(credential):
            raise ValueError("The token may have been minted, and does not say by whom")
        return credential

    def _may_be_minted(self, credential: Credential) -> bool:
        """Tokens of the first format name no maker, so a minted one is recognised only by its role and short life."""
        is_short_lived = credential.expires <= self._started + _MINTED_SECONDS_MAX
        return is_short_lived and credential.role in ("publisher", "viewer", "approver")


def _provider_source(key_id: str | None) -> str:
    return f"provider {key_id}"
