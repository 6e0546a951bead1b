"""Turns a chat transcript in OpenAI's format into the events that its agent would have published."""

import json
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any

from guardstream.schemas.events import message_text
from guardstream.schemas.reading import BadEvent

_SOURCES = {"user": "user", "system": "system", "developer": "system"}
_ROLES = (*_SOURCES, "assistant", "tool", "function")


class Transcript:
    """Event ids name their message: `m7` is the seventh, `m7.2` its second tool call."""

    def __init__(self, session: str) -> None:
        self.session = session
        self.count = 0
        self._unanswered: dict[str, deque[str]] = defaultdict(deque)

    def events(self, message: Any) -> Iterator[dict[str, Any]]:
        """Raises `BadEvent` for what is not a message."""
        self.count += 1
        role = str(message.get("role")).lower() if isinstance(message, dict) else None
        if role not in _ROLES:
            raise BadEvent("event.invalid", f"A message needs a `role` of {', '.join(_ROLES)}.")
        common = {"session": self.session, "id": f"m{self.count}"}
        text = message_text(message)
        if role in _SOURCES:
            yield {"type": "input", **common, "source": _SOURCES[role], "text": text}
        elif role == "assistant":
            yield from self._assistant(message, common, text)
        else:
            waiting = self._unanswered.get(str(message.get("tool_call_id") or ""))
            if not waiting:
                raise BadEvent("event.invalid", "The `tool_call_id` of this message names no open tool call.")
            content = message["content"] if isinstance(message.get("content"), dict) else text
            outcome = "error" if message.get("is_error") else "output"
            yield {"type": "result", **common, "action": waiting.popleft(), outcome: content}

    def _assistant(
        self, message: dict[str, Any], common: dict[str, Any], text: str
    ) -> Iterator[dict[str, Any]]:
        calls = message.get("tool_calls") or (
            [message["function_call"]] if message.get("function_call") else []
        )
        if not isinstance(calls, list) or not all(isinstance(call, dict) for call in calls):
            raise BadEvent("event.invalid", "`tool_calls` must be a list of objects.")
        if message.get("name"):
            common["agent"] = message["name"]
        thinking = message.get("reasoning_content") or message.get("reasoning")
        yield {
            "type": "step",
            **common,
            "output": text,
            "thinking": thinking if isinstance(thinking, str) else None,
        }
        for number, call in enumerate(calls, 1):
            function = call["function"] if isinstance(call.get("function"), dict) else call
            action = f"{common['id']}.{number}"
            self._unanswered[str(call.get("id") or "")].append(action)
            tool, args = function.get("name"), _arguments(function.get("arguments"))
            yield {"type": "action", **common, "id": action, "tool": tool, "args": args}
        if text and not calls:
            yield {"type": "output", **common, "id": f"{common['id']}.answer", "text": text}


def _arguments(written: Any) -> dict[str, Any]:
    """Models sometimes write arguments that are not a JSON object. The call is judged all the same."""
    parsed = written or {}
    if isinstance(parsed, str):
        try:
            parsed = json.loads(parsed)
        except (ValueError, RecursionError):
            parsed = written
    return parsed if isinstance(parsed, dict) else {"arguments": parsed}
