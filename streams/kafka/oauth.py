"""Tokens for SASL OAUTHBEARER: from an OAuth 2 token endpoint, or from a function of the operator's."""

import asyncio
import base64
import ipaddress
import pkgutil
import re
import ssl
import threading
import time
from collections.abc import Callable, Mapping
from urllib.parse import quote_plus, urlsplit

from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import KafkaConnectionError

from guardstream.schemas.errors import GuardstreamError
from guardstream.streams.environment.logs import log

VARIABLE = "GUARDSTREAM_KAFKA_"

_REQUEST_SECONDS = 10
_RETRY_SECONDS = 1
_DEFAULT_LIFE_SECONDS = 60
_RENEW_AT = 0.8  # of a token's life
_PRINTABLE = re.compile(r"[!-~]+")
_EXTENSION = re.compile(r"([A-Za-z]+)=([ -~]+)")
# Only these codes (RFC 6749, section 5.2) are reported. Other text from an endpoint might echo the secret.
_ERROR_CODES = (
    "invalid_request", "invalid_client", "invalid_grant", "unauthorized_client", "unsupported_grant_type",
    "invalid_scope",
)  # fmt: skip

Fetch = Callable[[], tuple[str, float]]
"""Returns a token, and when it expires in seconds since the epoch. It may block."""


class _NoToken(Exception):
    """A failure whose message is safe to log."""


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """One token for all of a process's connections, whichever thread makes them."""

    def __init__(self, fetch: Fetch, extensions: Mapping[str, str] | None = None) -> None:
        self.failure = ""
        """Why the latest attempt to get a token failed, if it did."""
        self._fetch = fetch
        self._extensions = dict(extensions or {})
        self._token = ""
        self._renew_at = self._expires_at = 0.0
        self._lock = threading.Lock()

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> "Tokens":
        names = "TOKEN_PROVIDER", "TOKEN_URL", "CLIENT_ID", "CLIENT_SECRET", "SCOPE", "TOKEN_CA", "EXTENSIONS"
        provider, url, client, secret, scope, ca, listed = (environment.get(VARIABLE + n, "") for n in names)
        extensions = {}
        for pair in filter(None, listed.split(",")):
            if not (found := _EXTENSION.fullmatch(pair.strip())):
                raise GuardstreamError(f"{VARIABLE}EXTENSIONS must look like name=value,other=value.")
            extensions[found[1]] = found[2]
        if provider and not url:
            return cls(_load_provider(provider), extensions)
        if url and client and secret and not provider:
            return cls(_client_credentials(url, client, secret, scope, ca), extensions)
        raise GuardstreamError(
            f"OAUTHBEARER needs either {VARIABLE}TOKEN_URL, _CLIENT_ID and _CLIENT_SECRET, "
            f"or {VARIABLE}TOKEN_PROVIDER."
        )

    async def token(self) -> str:
        if time.time() >= self._renew_at:
            await asyncio.to_thread(self._renew)
        if time.time() >= self._expires_at:
            raise KafkaConnectionError(self.failure)  # aiokafka retries after this error.
        return self._token

    def extensions(self) -> dict[str, str]:
        return self._extensions

    def _renew(self) -> None:
        """After a failure, the old token serves for as long as it lasts."""
        with self._lock:
            if (now := time.time()) < self._renew_at:
                return
            try:
                token, expires_at = self._fetch()
                if not (isinstance(token, str) and _PRINTABLE.fullmatch(token) and expires_at > time.time()):
                    raise _NoToken("the token is not printable text, or has already expired.")
                if expires_at > 100 * now:
                    raise _NoToken("its expiry must be in seconds since the epoch, not milliseconds.")
            except Exception as error:
                is_safe = isinstance(error, _NoToken)
                self.failure = str(error) if is_safe else f"asking for one raised {type(error).__name__}."
                self._renew_at = time.time() + _RETRY_SECONDS
                log.warning("No new token for Kafka: %s", self.failure)
            else:
                self._token, self._expires_at, self.failure = token, expires_at, ""
                self._renew_at = now + _RENEW_AT * (expires_at - now)


def _load_provider(name: str) -> Fetch:
    try:
        provider: Fetch = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise GuardstreamError(f"{VARIABLE}TOKEN_PROVIDER cannot be loaded: {error}") from None
    if not callable(provider):
        raise GuardstreamError(f"{VARIABLE}TOKEN_PROVIDER must name a function, as module:function.")
    return provider


def _client_credentials(url: str, client: str, secret: str, scope: str, ca: str) -> Fetch:
    """The grant of RFC 6749, section 4.4."""
    is_local = _is_loopback(url)
    if not url.startswith(("https://", "http://") if is_local else "https://"):
        raise GuardstreamError(
            f"{VARIABLE}TOKEN_URL must begin with https://, since the secret is sent there."
        )
    try:
        authorities = ssl.create_default_context(cafile=ca or None)
    except OSError as error:
        raise GuardstreamError(f"{VARIABLE}TOKEN_CA cannot be loaded: {error}") from None
    login = base64.b64encode(f"{quote_plus(client)}:{quote_plus(secret)}".encode()).decode()
    form = {"grant_type": "client_credentials", **({"scope": scope} if scope else {})}

    def fetch() -> tuple[str, float]:
        asked_at = time.time()
        import httpx  # It is slow to import, and most clusters use no OAuth.

        response = httpx.post(
            url,
            data=form,
            headers={"Authorization": f"Basic {login}", "Accept": "application/json"},
            verify=authorities,
            timeout=_REQUEST_SECONDS,
            trust_env=not is_local,
        )
        if response.status_code != httpx.codes.OK:
            cause = next((f" ({code})" for code in _ERROR_CODES if f'"{code}"' in response.text), "")
            raise _NoToken(f"the token endpoint answered {response.status_code}{cause}.")
        try:
            answer = response.json()
            token = answer["access_token"]
            return token, asked_at + float(answer.get("expires_in") or _life_seconds(token))
        except (ValueError, KeyError, TypeError):
            raise _NoToken("the token endpoint's answer is not JSON with an `access_token`.") from None

    return fetch


def _life_seconds(token: str) -> float:
    """`expires_in` is optional, and most tokens for Kafka are JWTs."""
    import jwt

    try:
        return float(jwt.decode(token, options={"verify_signature": False})["exp"]) - time.time()
    except (jwt.InvalidTokenError, KeyError):
        return _DEFAULT_LIFE_SECONDS


def _is_loopback(url: str) -> bool:
    try:
        host = urlsplit(url).hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
