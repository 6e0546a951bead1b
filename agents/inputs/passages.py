"""Cuts a long text into overlapping passages, so that signs add up only where they stand together."""

import re
from collections.abc import Iterator

PASSAGE_BYTES = 2048
OVERLAP_BYTES = 640
"""Room for the longest phrase, of 200 Chinese characters."""

# Padding must not push the halves of a sentence into different passages.
_PADDING = re.compile(rb"([\s!-/:-@\[-`{-~]{24})[\s!-/:-@\[-`{-~]{9,}([\s!-/:-@\[-`{-~]{8})")
_WORD_BYTES_MAX = 32


def passages(normal: bytes) -> Iterator[bytes]:
    if len(normal) > PASSAGE_BYTES:
        normal = _PADDING.sub(rb"\1\2", normal)
    start = 0
    while len(normal) - start > PASSAGE_BYTES:
        end = _between_words(normal, start + PASSAGE_BYTES)
        yield normal[start:end]
        start = _between_words(normal, end - OVERLAP_BYTES)
    yield normal[start:]


def _between_words(normal: bytes, at: int) -> int:
    """A place at or just before `at` that splits no word, or failing that no character."""
    space = normal.rfind(b" ", at - _WORD_BYTES_MAX, at)
    if space >= 0:
        return space
    while normal[at] & 0xC0 == 0x80:
        at -= 1
    return at
