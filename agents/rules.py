"""A policy, compiled for judging."""

import fnmatch
import re

from guardstream.agents.content import ContentGuard
from guardstream.schemas.policy import Policy, Tool, policy_version

_AGENTS_PER_BUDGET = 5


class Rules:
    """Raises `ValueError`, naming the setting, for a policy that cannot be enforced."""

    def __init__(self, policy: Policy, key: bytes, version: str | None = None) -> None:
        self.policy = policy
        self.version = version or policy_version(policy)
        self.content = ContentGuard(policy.redaction, policy.output, key)
        limits = policy.limits
        self.limits = limits
        self.run_steps = limits.run_steps or _AGENTS_PER_BUDGET * limits.steps
        self.run_actions = limits.run_actions or _AGENTS_PER_BUDGET * limits.actions
        self.idle_ms = int(policy.sessions.idle_seconds * 1000)
        self.stream_idle_ms = int(policy.sessions.stream_idle_seconds * 1000)
        # The longest pattern is the most specific one. The order in the file never matters.
        patterns = sorted((name for name in policy.tools if "*" in name), key=lambda name: (-len(name), name))
        self._patterns = [(re.compile(fnmatch.translate(name)).match, name) for name in patterns]

    def tool(self, name: str) -> Tool | None:
        tools = self.policy.tools
        if name in tools:
            return tools[name]
        for matches, pattern in self._patterns:
            if matches(name):
                return tools[pattern]
        return None
