"""A policy, compiled for judging."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from guardstream.agents.actions.grants import Granter
from guardstream.agents.actions.registry import Registry
from guardstream.agents.actions.tokens import Signer
from guardstream.agents.actions.urls import UrlRules
from guardstream.agents.content import ContentGuard
from guardstream.agents.custom import CustomGuards
from guardstream.agents.inputs.guard import InputGuard
from guardstream.agents.reasoning.allowances import Allowances
from guardstream.agents.redaction.masker import NameFinder
from guardstream.agents.shadow import content_id, without
from guardstream.schemas.events import Event
from guardstream.schemas.guards import Guard
from guardstream.schemas.policy import CustomGuard, Policy, policy_version
from guardstream.schemas.redaction import NameModel

_COMPILED_KEPT = 8
# Switches never run in shadow, and nor do the rules that keep events and approvals sound.
_NEVER_IN_SHADOW = ("kill.", "event.", "approval.token")


@dataclass(frozen=True)
class Toolkit:
    """What a policy needs from outside. The loaders raise `ValueError` for what they cannot load."""

    key: bytes
    load_guard: Callable[[CustomGuard], Guard]
    load_names: Callable[[NameModel], NameFinder]
    _compiled: dict[str, "Rules"] = field(default_factory=dict)

    def rules(self, policy: Policy, version: str | None = None) -> "Rules":
        """Rules hold no session's state, so all partitions of a process share them and their warm automata."""
        version = version or policy_version(policy)
        known = self._compiled.pop(version, None)
        rules = self._compiled[version] = (
            known if known and known.policy == policy else Rules(policy, self, version)
        )
        if len(self._compiled) > _COMPILED_KEPT:
            del self._compiled[next(iter(self._compiled))]
        return rules


class Rules:
    """Raises `ValueError`, naming the setting, for a policy that cannot be enforced."""

    def __init__(self, policy: Policy, toolkit: Toolkit, version: str | None = None) -> None:
        self.policy = policy
        self.version = version or policy_version(policy)
        self.key = toolkit.key
        self.in_shadow = functools.cache(self._in_shadow)
        self._exemptions = {(one.rule, one.tenant, one.content) for one in policy.exceptions}
        self._exempted_rules = {
            one.rule for one in policy.exceptions if not one.rule.startswith(_NEVER_IN_SHADOW)
        }
        names = toolkit.load_names(policy.redaction.names) if policy.redaction.names else None
        self.content = ContentGuard(policy.redaction, policy.output, toolkit.key, names)
        self.watcher: ContentGuard | None = None
        """Where content rules are in shadow, the guard that still has them."""
        if policy.shadow and (enforced := without(policy, self.in_shadow)) != (
            policy.redaction,
            policy.output,
        ):
            self.watcher, self.content = self.content, ContentGuard(*enforced, toolkit.key, names)
        self.measures = {breaker.count for breaker in policy.breakers.values()}
        self.alerts = {kind for webhook in policy.webhooks for kind in webhook.on}
        self.inputs = InputGuard(policy.input)
        self.tools = Registry(policy)
        self.urls = UrlRules(policy.urls)
        self.signer = Signer(toolkit.key, policy.approvals.keys)
        self.granter = Granter(toolkit.key, policy.approvals)
        self.has_audiences = any(tool.audience for tool in policy.tools.values())
        self.custom = CustomGuards(policy.guards, toolkit.load_guard)
        self.allowances = Allowances(policy.limits)
        self.loops_off = frozenset(f"loop.{name}" for name in policy.loops.disable)
        self.idle_ms = int(policy.sessions.idle_seconds * 1000)
        self.stream_idle_ms = int(policy.sessions.stream_idle_seconds * 1000)
        for pattern in policy.shadow:
            if pattern.startswith(_NEVER_IN_SHADOW):
                raise ValueError(f"shadow: `{pattern}` can never run in shadow")

    def waives(self, rule: str, event: Event) -> bool:
        if rule in self._exempted_rules and (rule, event.tenant, content_id(event)) in self._exemptions:
            return True
        return self.in_shadow(rule)

    def _in_shadow(self, rule: str) -> bool:
        return not rule.startswith(_NEVER_IN_SHADOW) and any(fnmatchcase(rule, p) for p in self.policy.shadow)
