"""Masks the values inside JSON, and leaves its structure whole."""

from collections.abc import Callable
from typing import Any

import msgspec

from guardstream.agents.redaction.credentials import kind_named_by, may_name_secret
from guardstream.agents.redaction.masker import Judge, Masker, Report
from guardstream.agents.redaction.scanner import Finding
from guardstream.agents.redaction.strategies import Vault

DEPTH_MAX = 64
_KEY_CHARS_MAX = 64
_SMALLEST_MASKED_NUMBER = 1000
_AS_SQUARE = bytes.maketrans(b"{}", b"[]")
_NOT_STRUCTURE = bytes(code for code in range(256) if code not in b'[]{}"')

Change = Callable[[str, str], str]
"""Takes a text and the key that it stands under. Gives the same object if there is nothing to change."""
IsPlain = Callable[[bytes], bool]
"""Takes a part of a structure as JSON. True if nothing in it would be changed."""


class TooDeepError(ValueError):
    pass


def rewrite(
    value: Any, change: Change, key: str = "", depth: int = 0, is_plain: IsPlain | None = None
) -> Any:
    """Apply `change` to every key, string and long number. What is unchanged is returned itself."""
    if isinstance(value, str):
        changed = change(value, key)
        return value if changed == value else changed
    if isinstance(value, int) and abs(value) >= _SMALLEST_MASKED_NUMBER:
        changed = change(str(value), key)
        return value if changed == str(value) else changed
    if not isinstance(value, dict | list | tuple):
        return value
    if depth == DEPTH_MAX:
        raise TooDeepError
    if is_plain is not None and (flat := _flat(key, value, DEPTH_MAX - depth)) and is_plain(flat):
        return value
    if not isinstance(value, dict):
        items = [rewrite(item, change, key, depth + 1, is_plain) for item in value]
        return value if all(new is old for new, old in zip(items, value, strict=True)) else items
    entries: dict[Any, Any] = {}
    same = True
    for name, item in value.items():
        new_name = rewrite(name, change) if isinstance(name, str) else name
        if new_name is not name and (new_name in entries or new_name in value):
            new_name = f"{new_name} #{len(entries)}"  # Two keys with one mask must stay two entries.
        entries[new_name] = rewrite(item, change, str(name), depth + 1, is_plain)
        same = same and new_name is name and entries[new_name] is item
    return value if same else entries


def _flat(key: str, value: Any, depth_left: int) -> bytes | None:
    """A structure as JSON, if that shows each text as it is and the structure is not too deep."""
    try:
        flat = msgspec.json.encode({key: value})
    except (TypeError, ValueError, OverflowError):
        return None
    if b"\\" in flat:
        # A line break hides nothing. Any other escape may, in JSON that stands inside a string.
        flat = flat.replace(b"\\n", b"\n")
        if b"\\" in flat:
            return None
    marks = flat.translate(_AS_SQUARE, _NOT_STRUCTURE)
    if len(marks) > depth_left:
        brackets = b"".join(marks.replace(b'""', b"").split(b'"')[::2])[1:-1]
        while brackets and depth_left:
            brackets, depth_left = brackets.replace(b"[]", b""), depth_left - 1
        return None if brackets else flat
    return flat


def mask_value(masker: Masker, value: Any, vault: Vault, report: Report, judge: Judge | None = None) -> Any:
    """Mask a text or a structure. A key serves as the context of its value."""
    if value is None or (isinstance(value, str) and "\\" not in value and masker.scanner.is_plain(value)):
        return value

    def is_plain(flat: bytes) -> bool:
        return masker.scanner.is_plain_utf8(flat) and not may_name_secret(flat)

    def change(text: str, key: str) -> str:
        key = key[-_KEY_CHARS_MAX:]
        if key and (kind := kind_named_by(key, text)):
            for detector in masker.strategies:
                if detector.kind == kind and not masker.scanner.exempts(text):
                    return masker.render([Finding(detector, text, True)], vault, report)
        plain = masker.scanner.is_plain(text)
        # JSON inside a string, as tools return it: an escape can hide a value, and a placeholder
        # for a bare number needs quotes.
        if (not plain or "\\" in text) and (inner := parse_json(text)) is not None:
            masked = rewrite(inner, change, is_plain=is_plain)
            if masked is not inner:
                return as_text(masked)
            # Parsing keeps only the last of two equal keys, so the text still gets its turn.
        if plain:
            return text
        return masker.render(masker.scanner.scan(text, f"{key}: " if key else ""), vault, report, judge)

    try:
        return rewrite(value, change, is_plain=is_plain)
    except (TooDeepError, RecursionError):
        report.refuse("output.depth", f"A value is nested over {DEPTH_MAX} deep, and cannot be checked.")
        return value


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def parse_json(text: str) -> Any:
    if not text.lstrip().startswith(("{", "[")):
        return None
    try:
        return msgspec.json.decode(text)
    except (msgspec.MsgspecError, RecursionError):
        return None
