"""Running commands is denied, unless the policy lists the executable and the call is an argument array."""

import functools
from typing import Any

from guardstream.agents.actions.arguments import words_of
from guardstream.schemas.tools import Tool
from guardstream.schemas.verdicts import Reason

_SHELLS = frozenset("bash sh zsh shell powershell pwsh cmd terminal subprocess".split())
_VERBS = frozenset("run exec execute eval spawn".split())
_OBJECTS = frozenset("command commands script code python program process".split())
_ARRAY_NAMES = ("argv", "command", "cmd")

_DENIED = Reason(
    "tool.command",
    "critical",
    "This tool runs commands. The policy must list its `executables`, or say `command: false` if it does not.",
)
_NOT_AN_ARRAY = Reason("tool.command", "critical", "A command must be one array of strings, such as `argv`.")
_UNLISTED = Reason("tool.command", "critical", "The policy does not list this executable.")


@functools.lru_cache(4096)
def is_named_like_a_command(tool: str) -> bool:
    words = set(words_of(tool))
    return bool(words & _SHELLS or (words & _VERBS and (words & _OBJECTS or len(words) == 1)))


def is_barred(name: str, tool: Tool) -> bool:
    """Whether no call to the tool could pass."""
    return not tool.executables and (is_named_like_a_command(name) if tool.command is None else tool.command)


def check(name: str, tool: Tool, args: dict[str, Any]) -> Reason | None:
    if not tool.executables:
        return _DENIED if is_barred(name, tool) or (tool.command is None and _holds_a_command(args)) else None
    given = [args[key] for key in (*_ARRAY_NAMES, "executable") if key in args]
    if len(given) != 1 or args.get("shell"):
        return _NOT_AN_ARRAY
    argv = given[0]
    if type(argv) is str and type(args.get("args")) is list:
        argv = [argv, *args["args"]]
    if type(argv) is not list or not argv or not all(type(part) is str for part in argv):
        return _NOT_AN_ARRAY
    return None if argv[0] in tool.executables else _UNLISTED


def _holds_a_command(args: dict[str, Any]) -> bool:
    # A `command` of one word, such as an editor's "view", chooses an operation of the tool.
    command = args.get("command")
    return "argv" in args or "cmd" in args or type(command) is list or (type(command) is str and " " in command)
