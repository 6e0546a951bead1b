"""Notices a long piece of a system prompt in an answer, before it is shown.

A session keeps no prompt, only a Bloom filter of its runs of three words. While an answer's runs
keep hitting the filter, its text is held; a miss releases it. A full filter hits more, never less.
"""

import re

from msgspec import Struct
from xxhash import xxh3_64_intdigest

FILTER_BYTES_MIN = 256
FILTER_BYTES_MAX = 8192
GAP_CHARS_MAX = 64
_BITS_PER_RUN = 16
# A Chinese character says about as much as three letters.
_IDEOGRAPH_WEIGHT = 3

_IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff"
_WORDS = re.compile(rf"([{_IDEOGRAPHS}])|[^\W_{_IDEOGRAPHS}]{{1,32}}")


def _run_hash(first: str, second: str, third: str) -> int:
    return xxh3_64_intdigest(f"{first} {second} {third}".encode())


def learn(bits: bytes, prompt: str) -> bytes:
    """The filter with one more prompt in it."""
    words = [found[0].casefold() for found in _WORDS.finditer(prompt)]
    grown = bytearray(bits or bytes(FILTER_BYTES_MIN))
    wanted = (int.from_bytes(bits).bit_count() + len(words)) * _BITS_PER_RUN // 8
    while len(grown) < min(wanted, FILTER_BYTES_MAX):
        grown *= 2  # A bit's place is its hash modulo the size, so a doubled filter keeps every hit.
    size = len(grown)
    for hashed in map(_run_hash, words, words[1:], words[2:]):
        grown[(hashed >> 3) % size] |= 1 << (hashed & 7)
    return bytes(grown)


class Recital(Struct, array_like=True, gc=False):
    """How much of a prompt an answer is repeating just now."""

    held: str = ""
    read: int = 0
    """How much of `held` has been split into words."""
    first: str = ""
    second: str = ""
    length: int = 0


def withhold(state: Recital, bits: bytes, limit: int, text: str, final: bool) -> tuple[str, bool]:
    """The text that is no part of a long recital, and whether one was found after it."""
    text = state.held + text
    size, filter_size = len(text), len(bits)
    first, second, length, read = state.first, state.second, state.length, state.read
    start, unfinished = 0, size
    for found in _WORDS.finditer(text, read):
        begin, end = found.span()
        if end == size and not final and not found.lastindex:
            unfinished = begin
            break
        word = found[0].casefold()
        hashed = _run_hash(first, second, word)
        if begin - read > GAP_CHARS_MAX:
            length = 0
        if bits[(hashed >> 3) % filter_size] >> (hashed & 7) & 1:
            if not length:
                start = begin
            length += _IDEOGRAPH_WEIGHT if found.lastindex else end - begin + 1
            if length >= limit:
                return text[:start], True
        else:
            length = 0
        first, second, read = second, word, end
    if final or not length or unfinished - read > GAP_CHARS_MAX:
        start, read, length = unfinished, unfinished, 0
    state.held, state.read = text[start:], read - start
    state.first, state.second, state.length = first, second, length
    return text[:start], False
