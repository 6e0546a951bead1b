"""Finds a name, a tenant and roles among the claims of an identity provider's token."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from guardstream.schemas.errors import GuardstreamError

# The highest comes first.
ROLES = "admin", "responder", "approver", "viewer", "publisher"


class TokenRefused(ValueError):
    """A token is the provider's, but cannot be used here. The message is for its holder."""


@dataclass(frozen=True)
class ClaimRules:
    """A claim is given by its name, or by a path such as `realm_access.roles`."""

    name_claims: Sequence[str] = ("sub",)
    """The first that the token has is used. The last resort is `sub`."""
    tenant_claim: str = "tenant"
    tenant: str | None = None
    """The tenant of every token, in place of a claim."""
    role_claim: str = "role"
    role_names: Mapping[str, str] = field(default_factory=dict)
    """The gateway's role for each of the provider's values. If there are any, no other value gives a role."""
    roles_claim: str = "roles"
    """For the roles of the policy."""

    def __post_init__(self) -> None:
        for value, role in self.role_names.items():
            if not value or role not in ROLES:
                raise GuardstreamError(
                    f"--jwt-role takes VALUE=ROLE, where ROLE is one of {', '.join(ROLES)}."
                )

    def read(self, claims: dict[str, Any]) -> dict[str, Any]:
        """The fields of a `Credential`."""
        values = _strings(claims, self.role_claim)
        given = {self.role_names.get(value) for value in values} if self.role_names else set(values)
        if not (held := [role for role in ROLES if role in given]):
            raise TokenRefused(f"Its claim `{self.role_claim}` gives it no role at this gateway.")
        if len(tenants := [self.tenant] if self.tenant else _strings(claims, self.tenant_claim)) != 1:
            raise TokenRefused(f"Its claim `{self.tenant_claim}` must name one tenant.")
        return {
            "sub": self.name_in(claims),
            "exp": int(claims["exp"]),
            "tenant": tenants[0],
            "role": held[0],
            "lower_roles": held[1:],
            "roles": _strings(claims, self.roles_claim),
        }

    def name_in(self, claims: dict[str, Any]) -> object:
        names = (name for claim in self.name_claims for name in _strings(claims, claim))
        return next(names, claims.get("sub"))


def _strings(claims: dict[str, Any], path: str) -> list[str]:
    """Providers give one value or a list of them, as it suits them."""
    value = _find(claims, path)
    return [one for one in (value if isinstance(value, list) else [value]) if isinstance(one, str) and one]


def _find(claims: object, path: str) -> object:
    """A key may itself hold dots, as a URL or the id of a Keycloak client does."""
    if not isinstance(claims, dict):
        return None
    if path in claims:
        return claims[path]
    inner = (
        _find(value, path[len(key) + 1 :]) for key, value in claims.items() if path.startswith(f"{key}.")
    )
    return next((found for found in inner if found is not None), None)
