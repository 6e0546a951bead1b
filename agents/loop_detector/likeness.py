"""Tells when two calls, results or steps differ only in what always differs, or in their wording."""

import functools
import re
from typing import Any

from rapidfuzz import fuzz
from rapidfuzz.utils import default_process
from xxhash import xxh32_intdigest

from guardstream.agents.text import work
from guardstream.agents.text.automata import ANYWHERE, compile_search, without_matches
from guardstream.agents.text.fingerprints import canonical
from guardstream.agents.text.names import words_of

_EXCERPT_CHARS = 400
_WORDING_CHARS_MIN = 24
_MASKED_CHARS_MAX = 8192
_BRIEF_CHARS_MAX = 256
_RECEIPT_CHARS_MAX = 4096
_RECEIPT_CHAR_UNITS = 250

_TIMESTAMP = r"\d\d:\d\d:\d\d(?:[.,]\d+)?|(?<!\d)1\d{9}(?:\d{3}|\.\d+)?(?!\d)"
_DURATION = r"(?:(?<= in )|(?<=[Tt]ook ))\d{1,9}\.\d{1,9} ?m?s"
_search_volatile = compile_search(
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{16,}"
    r"|\d\d:\d\d:\d\d(?:[.,]\d+)?|(?:^|\D)1\d{9}(?:\d{3}|\.\d+)?(?:\b|[A-Za-z_])"
    r"|(?: in|[Tt]ook) \d{1,9}\.\d{1,9} ?m?s"
)
_TIME_OR_TAG = re.compile(
    rf"""{_TIMESTAMP}|{_DURATION}|(?i:request|trace|correlation)_?[iI][dD]\W{{1,4}}[\w-]+"""
)
_ALL_BUT_DIGITS = bytes(byte for byte in range(256) if not 48 <= byte <= 57)
_QUOTED = re.compile(r"'[^']{0,200}'|\"[^\"]{0,200}\"|\d+")
_DECIMAL = re.compile(r"\d+\.\d+")
_NOTHING = re.compile(
    r"^\W*(?:null|none)?\W*$|\[\s*\]|\"(?:results?|data|items|total|count|hits)\": ?(?:null|0\b|\{\}|\"\")"
    r"|\b(?:no|0) (?:\w+ )?(?:results?|match|hits|records|items|data|found|such)|\bnot[ _]found|\bnothing\b"
    r"|\berror\b(?!\": ?(?:null|false))|\b(?:failed|invalid|unable|cannot)\b"
    r"|[没未]有?找到|找不到|无结果|失败|错误",
    re.IGNORECASE,
)
_search_made = compile_search(
    r"\b(?i:created|sent|added|saved|posted|inserted|submitted|scheduled|booked)\b"
    r"|已(?:创建|发送|添加|保存|提交)|(?:创建|发送|添加|保存|提交)成功"
)
_WITH_DIGIT = re.compile(rb"(?<![A-Za-z0-9_-])[A-Za-z_-]*+[0-9][A-Za-z0-9_-]*")
_search_id = compile_search(
    r"""(?:(?:\b|_)(?:id_?|uuid)|[a-z]Id|\bID|编号)["']?[:：=] ?["']?[\w\x{4e00}-\x{9fff}-]+|#\d+"""
)
_TAKES = frozenset(
    "pop lpop rpop blpop brpop dequeue take next claim lease receive consume pull poll drain".split()
)
_LOOKS_UP = frozenset("get find lookup look search query check read fetch list describe".split())
_MAKES = frozenset("create add send post submit open schedule book".split())
_VOLATILE_KEYS = frozenset(
    spelling
    for key in ("request_id", "trace_id", "correlation_id", "call_id", "nonce", "timestamp", "ts", "attempt")
    for spelling in (key, key.replace("_id", "Id"))
)


def loose_call(tool: str, args: dict[str, Any], exact: int) -> int:
    """Ids among arguments name different things, so only those that tag the request are ignored."""
    if _VOLATILE_KEYS.isdisjoint(args):
        return exact & 0xFFFFFFFF
    kept = {k: v for k, v in args.items() if k not in _VOLATILE_KEYS or _names_a_message(k, v)}
    return xxh32_intdigest(canonical((tool, kept)))


def _names_a_message(key: str, value: Any) -> bool:
    """Chat services name a message by its time, as a decimal in a string. A clock gives a number or a date."""
    return key in ("ts", "timestamp") and type(value) is str and _DECIMAL.fullmatch(value) is not None


@functools.lru_cache(4096)
def takes_items(operation: str) -> bool:
    """Whether the name is that of taking from a queue. An id in the result is then the item's, and is news."""
    words = words_of(operation)
    return (not _TAKES.isdisjoint(words) and _MAKES.isdisjoint(words)) or any(
        one in operation for one in ("取出", "领取", "出队")
    )


@functools.lru_cache(4096)
def looks_up(tool: str) -> bool:
    return not _LOOKS_UP.isdisjoint(words_of(tool.rpartition("__")[2])[:2]) or "查" in tool


def is_brief_answer(text: str) -> bool:
    """Whether a result says something, and so little that different questions may well share it."""
    return len(text) <= _BRIEF_CHARS_MAX and _NOTHING.search(text) is None


def says_nothing(text: str) -> bool:
    return len(text) <= _BRIEF_CHARS_MAX and not is_brief_answer(text)


def loose_text(text: str, seed: int = 0) -> int:
    return xxh32_intdigest(_steady(text).encode(), seed)


def loose_item(text: str) -> int:
    """As `loose_text`, but its ids count, other than those that only tag the request."""
    start, rest = text[:_MASKED_CHARS_MAX], text[_MASKED_CHARS_MAX:]
    return xxh32_intdigest((_TIME_OR_TAG.sub("", start) + rest).encode())


def loose_error(tool: str, text: str) -> int:
    """An error is the same whichever value it complains of."""
    return xxh32_intdigest(f"{tool}\0{_QUOTED.sub('', _steady(text[:_MASKED_CHARS_MAX]))}".encode())


def receipt(text: str) -> int | None:
    """If a write's result has an id, its fingerprint without that. Where it says "created", any number may be one."""
    if len(text) > _RECEIPT_CHARS_MAX:
        return None
    work.spend(_RECEIPT_CHAR_UNITS * len(text))
    rest = without_matches(_search_id, whole := text.encode())
    if _search_made(ANYWHERE, rest, 0, len(rest))[0][0] >= 0:
        rest = _WITH_DIGIT.sub(b"", rest)
    return None if rest == whole else loose_text(rest.decode())


def excerpt(text: str) -> str:
    half = _EXCERPT_CHARS // 2
    return text if len(text) <= _EXCERPT_CHARS else text[:half] + text[-half:]


def is_alike(one: str, other: str) -> bool:
    """Whether two excerpts say the same. Other numbers mean progress: page 2 is not page 1."""
    ratio = fuzz.ratio(one, other, score_cutoff=50) if one and other else 0
    # Texts that differ only in a timestamp are much closer than this.
    if not ratio or (ratio < 75 and _digits(one) != _digits(other)):
        return False
    one, other = _steady(one).lower(), _steady(other).lower()
    if one == other:
        return True
    shorter, longer = sorted((len(one.encode()), len(other.encode())))
    if shorter < max(_WORDING_CHARS_MIN, 0.6 * longer) or _digits(one) != _digits(other):
        return False
    return ratio >= 80 or bool(fuzz.token_set_ratio(one, other, processor=default_process, score_cutoff=80))


def _digits(text: str) -> bytes:
    return text.encode().translate(None, _ALL_BUT_DIGITS)


def _steady(text: str) -> str:
    """The text without timestamps, durations and random ids. Of a long one only the ends are searched."""
    if len(text) > _MASKED_CHARS_MAX:
        half = _MASKED_CHARS_MAX // 2
        return _steady(text[:half]) + text[half:-half] + _steady(text[-half:])
    return without_matches(_search_volatile, text.encode()).decode()
