"""Loads what a policy names: custom guards and models."""

import functools
import pkgutil
from importlib.metadata import entry_points

from guardstream.agents.redaction.masker import NameFinder
from guardstream.agents.rules import Rules, Toolkit
from guardstream.schemas.errors import PolicyError
from guardstream.schemas.guards import Guard
from guardstream.schemas.policy import CustomGuard, Policy
from guardstream.schemas.redaction import NameModel

ENTRY_POINTS = "guardstream.guards"


@functools.lru_cache(4)
def toolkit(key: bytes) -> Toolkit:
    return Toolkit(key, _load_guard, _load_names)


def compile_policy(policy: Policy, key: bytes = b"") -> Rules:
    try:
        return toolkit(key).rules(policy)
    except ValueError as error:
        raise PolicyError(f"{str(error).rstrip('.')}. The policy was not loaded.") from None


def _load_guard(entry: CustomGuard) -> Guard:
    try:
        if ":" in entry.use:
            found = pkgutil.resolve_name(entry.use)
        else:
            found = entry_points(group=ENTRY_POINTS)[entry.use].load()
        # Checked before it is called, so that a policy cannot call just anything that can be imported.
        if not (isinstance(found, type) and issubclass(found, Guard)):
            raise TypeError("it is not a subclass of guardstream.client.Guard")
        return found(**entry.settings)
    except Exception as error:
        raise ValueError(f"{entry.use} cannot be loaded ({type(error).__name__}: {error})") from None


def _load_names(settings: NameModel) -> NameFinder:
    try:
        from guardstream.streams.names import load_names

        return load_names(settings)
    except PolicyError as error:
        raise ValueError(str(error)) from None
