"""RE2, which matches in linear time, over UTF-8 bytes.

The `re2` package's own wrappers cost several microseconds a call, more than a whole chunk may. So
this module, and no other, calls the binding beneath them.
"""

from collections.abc import Callable, Iterable
from typing import cast

import re2

Search = Callable[[object, bytes, int, int], list[tuple[int, int]]]
"""Takes an anchor, the text, and where to start and end. Gives each group's span; -1 if it has none."""

ANYWHERE: object = re2._Anchor.UNANCHORED
AT_START: object = re2._Anchor.ANCHOR_START
WHOLE: object = re2._Anchor.ANCHOR_BOTH

# A ceiling for each automaton, whose states are built only as text reaches them.
MEMORY_BYTES_MAX = 96 << 20


def _options(longest: bool = False) -> re2.Options:
    options = re2.Options()
    options.max_mem = MEMORY_BYTES_MAX
    options.log_errors = False
    options.longest_match = longest
    return options


def compile_search(pattern: str, *, longest: bool = False) -> Search:
    compiled = re2._re2.RE2(pattern.encode(), _options(longest))
    if not compiled.ok():
        raise ValueError(compiled.error().decode()[:100])
    return cast(Search, compiled.Match)


def compile_set(patterns: Iterable[str]) -> Callable[[bytes], list[int]]:
    """One pass over a text that says which of the patterns occur in it, by their positions."""
    together = re2.Set.SearchSet(_options())
    try:
        for pattern in patterns:
            together.Add(pattern)
        together.Compile()
    except re2.error:
        raise ValueError("the patterns and word lists are too large together") from None
    return cast(Callable[[bytes], list[int]], together._set.Match)
