"""The URL rules, switches and grant keys in force, for code that enforces away from the gate."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple, Self

import httpx
import msgspec

from guardstream.agents.actions.urls import UrlRules
from guardstream.agents.switches import Name, Switches, ruling
from guardstream.schemas.errors import GuardstreamError, Unavailable
from guardstream.schemas.events import DEFAULT_TENANT
from guardstream.schemas.grants import KeySet
from guardstream.schemas.policy import Policy
from guardstream.schemas.reports import ClientView
from guardstream.schemas.verdicts import Reason
from guardstream.streams.logs import log, now_ms

if TYPE_CHECKING:
    from guardstream.streams.runner import Runner

_RECONNECT_SECONDS = 0.25
UNKNOWN = Reason("kill.unknown", "critical", "Whether a kill switch is set cannot be told now.")


class Watch(ABC):
    tenant = DEFAULT_TENANT

    @property
    @abstractmethod
    def urls(self) -> UrlRules: ...

    @property
    def grant_keys(self) -> KeySet:
        return KeySet([])

    @abstractmethod
    def switches(self, tenant: str) -> Switches | None:
        """None where they are not known to be up to date."""

    def objection(self, tenant: str, session: str, names: Iterable[Name], acts: bool) -> Reason | None:
        """What the switches say to something with these names. `acts` says that it does more than read."""
        if (switches := self.switches(tenant)) is None:
            return UNKNOWN
        kill = switches.match(now_ms(), tenant, session, names, acts) if switches.by_key else None
        return None if kill is None else ruling(kill)[1]


class PolicyWatch(Watch):
    """One policy's URL rules, and no switches."""

    def __init__(self, policy: Policy | None = None) -> None:
        self._urls, self._switches = UrlRules((policy or Policy()).urls), Switches()

    @property
    def urls(self) -> UrlRules:
        return self._urls

    def switches(self, tenant: str) -> Switches:
        return self._switches


class RunnerWatch(Watch):
    """Follows an engine in this process, or a cluster on Kafka."""

    def __init__(self, runner: "Runner", tenant: str = DEFAULT_TENANT) -> None:
        self._runner, self.tenant = runner, tenant

    @property
    def urls(self) -> UrlRules:
        return self._runner.rules.urls

    @property
    def grant_keys(self) -> KeySet:
        # Without the cluster's key they would be derived from nothing, as anyone could.
        return self._runner.rules.granter.public_keys() if self._runner.key else KeySet([])

    def switches(self, tenant: str) -> Switches | None:
        return self._runner.switches if self._runner.is_current else None


class _Known(NamedTuple):
    version: str
    urls: UrlRules
    keys: KeySet
    switches: Switches | None


class _Caller(msgspec.Struct):
    name: str
    tenant: str


class GatewayWatch(Watch):
    """Follows a gateway from a thread, so it serves sync and async code. Use as a context manager.

    It knows the switches of its token's tenant, until the gateway has been silent for `stale_seconds`.
    """

    def __init__(self, url: str, token: str, stale_seconds: float = 5) -> None:
        self._url = (url if "://" in url else f"http://{url}").rstrip("/")
        self._stale_seconds = stale_seconds
        # The environment may name the very proxy that this watch is for.
        self._http = httpx.Client(
            headers={"authorization": f"Bearer {token}"},
            verify=httpx.create_ssl_context(),
            trust_env=False,
            timeout=max(stale_seconds, 5),
        )
        self._known = _Known("", UrlRules(Policy().urls), KeySet([]), None)
        self._heard = 0.0
        self._name = ""
        self._failure: GuardstreamError | None = None
        self._settled, self._closed = threading.Event(), threading.Event()

    def __enter__(self) -> Self:
        """Returns once the rules are known."""
        threading.Thread(target=self._follow, name="guardstream watch", daemon=True).start()
        self._settled.wait()
        if (failure := self._failure) is not None:
            self._closed.set()
            raise failure
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()

    @property
    def urls(self) -> UrlRules:
        return self._known.urls

    @property
    def grant_keys(self) -> KeySet:
        return self._known.keys

    def switches(self, tenant: str) -> Switches | None:
        is_stale = self._closed.is_set() or time.monotonic() - self._heard > self._stale_seconds
        return None if is_stale or tenant != self.tenant else self._known.switches

    def objection(self, tenant: str, session: str, names: Iterable[Name], acts: bool) -> Reason | None:
        return super().objection(tenant, session, (*names, ("credential", self._name)), acts)

    def _follow(self) -> None:
        with self._http:
            while not self._closed.is_set():
                try:
                    self._listen()
                except Exception as error:
                    failure = self._explain(error)
                    if self._failure is None and self._settled.is_set():
                        log.warning("%s", failure)
                    self._failure = failure
                    self._settled.set()
                self._closed.wait(_RECONNECT_SECONDS)

    def _listen(self) -> None:
        if not self._name:
            caller = msgspec.json.decode(self._get("/v1/me"), type=_Caller)
            self.tenant, self._name = caller.tenant, caller.name
        with self._http.stream("GET", f"{self._url}/v1/switches/events") as response:
            response.raise_for_status()
            line = b""
            for part in response.iter_bytes():
                if self._closed.is_set():
                    return
                # Not `iter_lines`, which also breaks at U+2028, as a switch's reason may hold.
                *whole, line = (line + part).split(b"\n")
                for one in whole:
                    self._take(one)
        raise EOFError

    def _take(self, line: bytes) -> None:
        if line.startswith(b"data:"):
            view, known = msgspec.json.decode(line[5:], type=ClientView), self._known
            if view.version != known.version:
                keys = msgspec.json.decode(self._get("/v1/grants/keys"), type=KeySet)
                known = _Known(view.version, UrlRules(view.policy.urls), keys, None)
            switches = Switches({str(number): kill for number, kill in enumerate(view.switches)})
            self._known = known._replace(switches=switches if view.is_current else None)
        elif not line.startswith(b":"):
            return
        self._heard, self._failure = time.monotonic(), None
        self._settled.set()

    def _get(self, path: str) -> bytes:
        return self._http.get(self._url + path).raise_for_status().content

    def _explain(self, error: Exception) -> GuardstreamError:
        if isinstance(error, httpx.HTTPStatusError) and error.response.status_code in (401, 403):
            return GuardstreamError(f"The gateway at {self._url} refuses the token. It takes a publisher's.")
        return Unavailable(f"The gateway at {self._url} cannot be followed ({type(error).__name__}).")
