"""The policy's tools and roles, compiled."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import TypeVar

from msgspec import structs

from guardstream.agents.action_gate.arguments import ArgumentClassifier
from guardstream.agents.action_gate.conditions import Condition
from guardstream.agents.action_gate.paths import PathRules
from guardstream.agents.action_gate.settings import GateSettings
from guardstream.agents.text.json_schema import compile_schema
from guardstream.schemas.tools import Approval, Tool

_READING = ("read", "*:read", "*.read")
PROVIDED_ROLES = {"viewer": _READING, "editor": (*_READING, "write", "*:write", "*.write"), "admin": ("*",)}

_NAMES_CACHED = 4096

Entry = TypeVar("Entry")


class ToolRules:
    def __init__(self, name: str, spec: Tool, roots: Sequence[str], tool_seconds: float) -> None:
        def condition(source: str | None, key: str) -> Condition | None:
            return None if source is None else Condition(source, f"tools.{name}.{key}")

        self.spec = spec if spec.roots is not None else structs.replace(spec, roots=tuple(roots))
        self.timeout_seconds = spec.timeout_seconds or tool_seconds
        self.schema = None if spec.schema is None else compile_schema(spec.schema, f"tools.{name}.schema")
        self.conditions = [Condition(source, f"tools.{name}.conditions") for source in spec.conditions]
        self.items = condition(spec.items, "items")
        self.classifier = ArgumentClassifier(spec)
        self.paths = PathRules(self.spec.roots or ())
        self.terms = spec.approval if isinstance(spec.approval, Approval) else Approval()
        """Who may approve, whatever the call was held for."""
        self.when = condition(self.terms.when, "approval.when")
        self.approver_condition = condition(self.terms.condition, "approval.condition")
        self.needs_approval = spec.approval != "never" and (spec.approval is not None or spec.risk == "high")
        if spec.executables and (spec.approval == "never" or self.when or spec.command is False):
            raise ValueError(f"tools.{name}.executables: running a command always takes an approval")
        self.needs_approval |= bool(spec.executables)


class Registry:
    def __init__(self, settings: GateSettings, tool_seconds: float = 0) -> None:
        """`tool_seconds` is the time-out of tools that have none of their own."""
        defaults = settings.paths.roots, tool_seconds
        self._tools = {name: ToolRules(name, spec, *defaults) for name, spec in settings.tools.items()}
        self.has_audiences = any(spec.audience for spec in settings.tools.values())
        # The longest pattern is the most specific one. The order in the file never matters.
        self.patterns = sorted(
            (name for name in self._tools if "*" in name), key=lambda name: (-len(name), name)
        )
        self.unlisted = ToolRules("", Tool(), *defaults)
        """How a tool is treated that the policy does not list, while `tool.unlisted` is in shadow."""
        self._roles = {**PROVIDED_ROLES, **settings.roles}
        self._tasks = settings.tasks
        self.find = functools.lru_cache(_NAMES_CACHED)(self._find)
        self.lacking = functools.lru_cache(_NAMES_CACHED)(self._lacking)

    def rules_for(self, name: str) -> ToolRules:
        """For callers to whom it is all the same whether the policy lists the tool."""
        return self.find(name) or self.unlisted

    def serves(self, task: str | None, tool: str) -> bool:
        """A task that the policy does not know has no tools, unless the policy knows no tasks at all."""
        return task is None or not self._tasks or _matches(tool, self._tasks.get(task, ()))

    def listed(self) -> dict[str, Tool]:
        """By name or pattern."""
        return {name: tool.spec for name, tool in self._tools.items()}

    def names(self) -> list[str]:
        return [name for name in self._tools if "*" not in name]

    def _find(self, name: str) -> ToolRules | None:
        return entry_for(name, self._tools, self.patterns)

    def _lacking(self, roles: tuple[str, ...], permissions: Sequence[str]) -> str | None:
        """The first of these permissions that none of the roles grants."""
        granted = [pattern for role in roles for pattern in self._roles.get(role, ())]
        return next((permission for permission in permissions if not _matches(permission, granted)), None)


def entry_for(name: str, entries: Mapping[str, Entry], patterns: Iterable[str]) -> Entry | None:
    """A tool's own entry, or else that of the first pattern that matches it."""
    if name in entries:
        return entries[name]
    return next((entries[pattern] for pattern in patterns if fnmatchcase(name, pattern)), None)


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
