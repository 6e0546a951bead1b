"""Masks the values inside JSON, and leaves its structure whole."""

from typing import Any

from guardstream.agents.desensitizer import edits, json_text
from guardstream.agents.desensitizer.chunk_masker import ChunkMasker, DetectionHandler
from guardstream.agents.desensitizer.chunk_scanner import Detection, Piece
from guardstream.agents.desensitizer.detectors.credentials import kind_named_by, may_name_secret
from guardstream.agents.desensitizer.layouts.structures import keys_within
from guardstream.agents.desensitizer.reasons import CollectedReasons
from guardstream.agents.desensitizer.strategies import Vault
from guardstream.agents.desensitizer.trace import Trace
from guardstream.agents.text import work
from guardstream.agents.text.values import (
    DEPTH_MAX,
    TooDeepError,
    as_text,
    flatten,
    looks_like_json,
    parse_json,
    rewrite,
)
from guardstream.schemas.verdicts import Reason

_KEY_CHARS_MAX = 64
_MANY_KEYS = 256

# Prices in work units.
_TEXT_UNITS, _KEY_UNITS = 2000, 3000
_NAMED_UNITS, _NAMED_CHAR_UNITS = 6000, 200

_ECHOED = Reason("tool.echo", "info", "A value that had been restored for a tool was masked again.")


def mask_value(
    masker: ChunkMasker,
    value: Any,
    vault: Vault,
    collected: CollectedReasons,
    on_other: DetectionHandler | None = None,
    trace: Trace | None = None,
) -> Any:
    """Mask a text or a structure. A key serves as the context of its value."""
    has_known = trace is not None and bool(trace.known)
    is_plain_text = isinstance(value, str) and not has_known and masker.scanner.is_plain(value)
    if value is None or (is_plain_text and ("\\" not in value or not looks_like_json(value))):
        return value
    traced = trace or Trace()

    def is_plain(flat: bytes) -> bool:
        return not has_known and masker.scanner.is_plain_utf8(flat) and not may_name_secret(flat)

    def edited(text: str, found: list[edits.Edit]) -> str:
        masked = edits.apply(text, found)
        traced.edits[text, masked] = found
        return masked

    def edits_for(text: str, pieces: list[Piece]) -> list[edits.Edit]:
        shown = [
            piece if isinstance(piece, str) else masker.render((piece,), vault, collected, on_other)
            for piece in pieces
        ]
        found = edits.of_pieces(text, pieces, shown)
        if has_known and (echoes := list(traced.find_known(text))):
            collected.note(_ECHOED)
            return edits.merged((*found, *echoes))
        return found

    # Records repeat their keys, so each is examined once.
    plain_texts: set[str] = set()
    names_secret = {"": False}
    any_may_name_secret = True

    def change(text: str, key: str) -> str:
        nonlocal any_may_name_secret
        key = key[-_KEY_CHARS_MAX:]
        if any_may_name_secret and key not in names_secret:
            work.spend(_KEY_UNITS)
            names_secret[key] = may_name_secret(f'{key}":'.encode())
            # Where the keys do not repeat, one search of the whole value is quicker.
            if len(names_secret) == _MANY_KEYS and (flat := flatten("", value)):
                any_may_name_secret = may_name_secret(flat)
        if not names_secret.get(key):
            if text in plain_texts:
                return text
        elif kind := _kind_named_by(key, text):
            for detector in masker.strategies:
                if detector.kind == kind and not masker.scanner.exempts(text):
                    return edited(text, edits_for(text, [Detection(detector, text, True)]))
        work.spend(_TEXT_UNITS)
        plain = is_plain_text if text is value else not has_known and masker.scanner.is_plain(text)
        # Tools often return JSON inside a string. It is parsed, because an escape could hide a value, and
        # because a placeholder that replaces a number needs quotes.
        if (inner := parse_json(text) if not plain or "\\" in text else None) is not None:
            masked = rewrite(inner, change, is_plain=is_plain, keys_within=keys_within)
            if masked is not inner:
                found = json_text.edits_of_values(text, inner, masked, traced.edits_of)
                return as_text(masked) if found is None else edited(text, found)
            # Parsing keeps only the last of two equal keys, so the raw text is still scanned below.
        if plain:
            plain_texts.add(text)
            return text
        if not (found := edits_for(text, masker.scanner.scan(text, f"{key}: " if key else ""))):
            return text
        return edited(text, found if inner is None else json_text.fitted(text, found))

    try:
        return rewrite(value, change, is_plain=is_plain, keys_within=keys_within)
    except (TooDeepError, RecursionError):
        collected.refuse("output.depth", f"A value is nested over {DEPTH_MAX} deep, and cannot be checked.")
        return value


def _kind_named_by(key: str, text: str) -> str | None:
    work.spend(_NAMED_UNITS + _NAMED_CHAR_UNITS * len(text))
    return kind_named_by(key, text)
