"""JSON values as text, text as JSON values, and changing the texts inside a value."""

from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from guardstream.agents.text import work
from guardstream.agents.text.fingerprints import canonical
from guardstream.schemas.splitting import is_deeper

DEPTH_MAX = 64
_SMALLEST_REWRITTEN_NUMBER = 1000

# Prices in work units.
_ITEM_UNITS = 700
_FLAT_UNITS, _FLAT_BYTE_UNITS = 2000, 4
_PARSED_UNITS, _PARSED_CHAR_UNITS = 2000, 25

Change = Callable[[str, str], str]
"""Takes a text and the key that it is under. Returns the same object if there is nothing to change."""
IsPlain = Callable[[bytes], bool]
"""Takes a part of a structure as JSON. True if nothing in it would be changed."""
KeysWithin = Callable[[Any, str], Mapping[Any, str]]
"""Takes an object or a list, and its key. Gives other keys for some of its items, by their names or indexes."""


def as_text(value: Any, encode: Callable[[Any], bytes] = msgspec.json.encode) -> str:
    """A text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else encode(value).decode()


def join_as_text(*values: Any) -> str:
    """Join the values as lines, skipping None. Keys are sorted, so that their order cannot change a decision."""
    return "\n".join([as_text(value, canonical) for value in values if value is not None])


def looks_like_json(text: str) -> bool:
    return text.lstrip().startswith(("{", "["))


def parse_json(text: str) -> Any:
    if not looks_like_json(text):
        return None
    work.spend(_PARSED_UNITS + _PARSED_CHAR_UNITS * len(text))
    try:
        return msgspec.json.decode(text)
    except (msgspec.MsgspecError, RecursionError):
        return None


class TooDeepError(ValueError):
    pass


def rewrite(
    value: Any,
    change: Change,
    key: str = "",
    depth: int = 0,
    is_plain: IsPlain | None = None,
    keys_within: KeysWithin | None = None,
) -> Any:
    """Apply `change` to every key, string and long number. What is unchanged is returned itself."""
    if isinstance(value, str):
        changed = change(value, key)
        return value if changed == value else changed
    if isinstance(value, int) and abs(value) >= _SMALLEST_REWRITTEN_NUMBER:
        changed = change(str(value), key)
        return value if changed == str(value) else changed
    if not isinstance(value, dict | list | tuple):
        return value
    if depth == DEPTH_MAX:
        raise TooDeepError
    if is_plain is not None and (flat := flatten(key, value)) and is_plain(flat):
        # The key is one more level.
        if is_deeper(flat, DEPTH_MAX - depth + 1):
            raise TooDeepError
        return value
    work.spend(_ITEM_UNITS * (1 + len(value)))
    keys = keys_within(value, key) if keys_within else {}
    if not isinstance(value, dict):
        items = [
            rewrite(item, change, keys.get(at, key), depth + 1, is_plain, keys_within)
            for at, item in enumerate(value)
        ]
        return value if all(new is old for new, old in zip(items, value, strict=True)) else items
    entries: dict[Any, Any] = {}
    same = True
    for name, item in value.items():
        new_name = rewrite(name, change) if isinstance(name, str) else name
        if new_name is not name and (new_name in entries or new_name in value):
            new_name = f"{new_name} #{len(entries)}"  # Two keys with one mask must stay two entries.
        entries[new_name] = rewrite(
            item, change, keys.get(name) or str(name), depth + 1, is_plain, keys_within
        )
        same = same and new_name is name and entries[new_name] is item
    return value if same else entries


def flatten(key: str, value: Any) -> bytes | None:
    """A structure as JSON, for searching in one pass. None if an escape in it could hide a value."""
    try:
        flat = msgspec.json.encode({key: value})
    except (TypeError, ValueError, OverflowError):
        return None
    work.spend(_FLAT_UNITS + _FLAT_BYTE_UNITS * len(flat))
    if b"\\" in flat:
        # A line break hides nothing. Any other escape may, in JSON that stands inside a string.
        flat = flat.replace(b"\\n", b"\n")
        if b"\\" in flat:
            return None
    return flat
