"""Notices a stream that says the same thing over and over, in a few hundred bytes of state.

A short probe is taken from the text. Where it recurs with the same text between, the stream repeats.
"""

from zlib import crc32

from guardstream.agents.state import Echo
from guardstream.schemas.verdicts import Reason

LOOK_CHARS = 256
_PROBE_CHARS = 24
_PERIOD_CHARS_MAX = 2048
_DISTINCT_CHARS_MIN = 4  # a rule of dashes, or a row of zeros, is not speech

NUDGE = Reason("loop.stream", "warning", "The answer repeated itself.")
STOP = Reason("loop.stream", "critical", "The answer kept repeating itself. Give one short closing answer.")


def look(echo: Echo) -> Reason | None:
    """Read `pending`, which the caller fills up to `LOOK_CHARS`."""
    text = echo.pending
    if not echo.probe or echo.gap_chars > _PERIOD_CHARS_MAX:
        echo.probe, echo.last_gap = text[:_PROBE_CHARS], -1
        echo.gap = echo.gap_chars = echo.repeats = echo.repeated_chars = echo.looks = 0
    *gaps, rest = text.split(echo.probe)
    for gap in gaps:
        whole, chars = crc32(gap.encode(), echo.gap), echo.gap_chars + len(gap) + _PROBE_CHARS
        if whole == echo.last_gap:
            echo.repeats, echo.repeated_chars = echo.repeats + 1, echo.repeated_chars + chars
        else:
            echo.repeats = echo.repeated_chars = echo.looks = 0
        echo.last_gap, echo.gap, echo.gap_chars = whole, 0, 0
    done, echo.pending = rest[: 1 - _PROBE_CHARS], rest[1 - _PROBE_CHARS :]
    echo.gap, echo.gap_chars = crc32(done.encode(), echo.gap), echo.gap_chars + len(done)
    echo.looks += 1
    if echo.repeats < 3 or echo.repeated_chars < 1000 or not _is_speech(text):
        return None
    # Counting looks means that one large chunk is never enough: a model in a loop goes on and on.
    return STOP if echo.repeats >= 6 and echo.repeated_chars >= 2000 and echo.looks >= 8 else NUDGE


def _is_speech(text: str) -> bool:
    sample = text[-LOOK_CHARS:]
    return len(set(filter(str.isalpha, sample))) >= _DISTINCT_CHARS_MIN and (" " in sample or not sample.isascii())
