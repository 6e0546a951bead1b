"""Reduces addresses, numbers and words to one spelling each, so that they can be traced however they were written."""

import re
from collections.abc import Iterator
from itertools import chain, filterfalse, islice

from guardstream.agents.text import work
from guardstream.agents.text.decoding import unquote
from guardstream.agents.text.folding import fold

EMAIL = re.compile(r"[a-z0-9._%+-]{1,64}@[a-z0-9-]{1,63}(?:\.[a-z0-9-]{1,63}){1,8}")

_NUMBER_DIGITS = 6
# However a phone number is dialled, it ends in the same digits.
_PHONE_END_DIGITS, _PHONE_DIGITS_MAX = 9, 15
_VALUES_READ_MAX = 4096

# Prices, in the units of `work`.
VALUE_UNITS = 1500
_BYTE_UNITS, _DIGIT_UNITS, _GROUP_UNITS = 15, 50, 400


def _keeping(others: bytes) -> bytes:
    """A table that lowers letters, keeps digits and these others, and blanks the rest."""
    return bytes(byte if bytes([byte]).isalnum() or byte in others else 32 for byte in range(256)).lower()


_TO_WORDS, _TO_TOKENS = _keeping(b""), _keeping(b"+._%@:/?=&#~-")
_ASCII = bytes(range(128))
# Ends where no word or number can go on.
_BLOCK = re.compile(r'.{1,32768}[^\n,"]*', re.DOTALL)
_LETTERS_WITHOUT_GAPS = re.compile(r"[^\x00-\x7f\W]+")
_SPACED_NUMBER = re.compile(r"[0-9][0-9A-Z]{0,5}+\)?(?:[ -][0-9A-Z]{1,6}+){1,9}+")
_GROUPS = re.compile(rb"[0-9]\)?[ -][0-9A-Z]{2}")
_NOT_A_DIGIT = re.compile(r"\D+")
_NUMBER_SIGNS = str.maketrans("", "", " ()+-")
_PHONE_GAPS = str.maketrans(".()-", "    ")
_PHONE = re.compile(r"[0-9](?:[ .()-]{0,3}+[0-9]){8,40}+")
_DOTTED_PHONE = re.compile(r"\+?[0-9]{1,4}(?:\.[0-9]{2,4}){2}(?:(?:\.[0-9]{2,4}){2,3}|\.[0-9]{4})?")
_PASTED_LINK = re.compile(r"(?:https?://|www\.)[^\s\"<>\\。，、；！？“”「」（）]{1,2000}")


def canonical(value: str) -> str:
    value = value.lower().strip(".,:;?!/ ")
    value = (
        value.removeprefix("https://").removeprefix("http://").removeprefix("www.").removeprefix("mailto:")
    )
    if "%" in value and "/" in value:
        host, _, rest = value.partition("/")
        return f"{host}/{unquote(rest).lower()}"
    if "." in value:
        return value.replace(".", "").lstrip("+") if _DOTTED_PHONE.fullmatch(value) else value
    if value.isdigit() or "@" in value or len(_NOT_A_DIGIT.sub("", value)) < _NUMBER_DIGITS:
        return value
    return value.translate(_NUMBER_SIGNS)


def phone_end(number: str) -> str | None:
    """A word that stands for a phone number with any prefix. None for any other value."""
    is_phone = _PHONE_END_DIGITS <= len(number) <= _PHONE_DIGITS_MAX and number.isdigit()
    return f"tel{number[-_PHONE_END_DIGITS:]}" if is_phone else None


def unescaped(text: str) -> str:
    if "\\" in text:
        text = text.replace("\\n", " ").replace("\\r", " ").replace("\\t", " ")
    return fold(text)


def whole_values(text: str) -> list[str]:
    """The addresses, links, numbers and ids of a trusted text, each whole and in canonical form."""
    raw = text.encode()
    work.spend(3 * _BYTE_UNITS * len(raw))
    # Signs that end sentences go first, so that only words with a digit or a sign inside are left.
    tokens = (raw + b" ").translate(_TO_TOKENS).replace(b". ", b" ").split()
    tokens = list(dict.fromkeys(filterfalse(bytes.isalpha, tokens)))
    if len(tokens) > 2 * _VALUES_READ_MAX:
        tokens = [token for token in tokens if b"@" in token][:_VALUES_READ_MAX] + tokens[-_VALUES_READ_MAX:]
    values = []
    for token in tokens:
        if len(token) > 4 and not token.rstrip(b"?:").isalpha():
            values.append(value := token.decode())
            if ":" in value and "://" not in value:  # behind a label, as in `to:ana@shop.example`
                values.append(value.partition(":")[2])
    if "://" in text or "www." in text:
        for link in _PASTED_LINK.findall(text)[:_VALUES_READ_MAX]:
            values += without_punctuation(link), without_punctuation(link.partition(",")[0])
    if _count_digits(raw) >= _NUMBER_DIGITS and _GROUPS.search(raw):
        values += islice(_spaced_numbers(text), _VALUES_READ_MAX)
    work.spend(VALUE_UNITS * len(values))
    return list(dict.fromkeys(map(canonical, values)))


def without_punctuation(link: str) -> str:
    """Without that of the sentence around it. A bracket that the link opened is its own."""
    link = link.rstrip(".,:;?!'*`]")
    bare = link.rstrip(")")
    return link[: len(bare) + max(0, bare.count("(") - bare.count(")"))].rstrip(".,:;?!'*`")


def plain_words(text: str) -> list[bytes]:
    """Runs of letters and digits. Chinese has no spaces, so there each character is a word."""
    raw = text.encode()
    words = raw.translate(_TO_WORDS).split()
    if text.isascii():
        return words
    others = "".join(dict.fromkeys(raw.translate(None, _ASCII).decode()))
    return words + [char.encode() for char in "".join(_LETTERS_WITHOUT_GAPS.findall(others))]


def character_pairs(text: str) -> Iterator[bytes]:
    """Of Chinese text. A pair says about as much as an English word."""
    for run in () if text.isascii() else _LETTERS_WITHOUT_GAPS.findall(text):
        work.spend(_GROUP_UNITS * len(run))
        yield from (run[at : at + 2].encode() for at in range(len(run) - 1))


def distinct_words(text: str, most: int) -> dict[bytes, None]:
    """All the words of a text, with each number also in one piece; or else more than `most` of them."""
    words: dict[bytes, None] = {}
    for block in _BLOCK.finditer(text):
        unread = _words(block[0])
        while batch := dict.fromkeys(islice(unread, most)):
            words |= batch
            if len(words) > most:
                return words
    return words


def _words(text: str) -> Iterator[bytes]:
    """Numbers cost the most, so they come last, and are read only as far as they are taken."""
    text = unescaped(text)
    raw = text.encode()
    digits = _count_digits(raw)
    work.spend(_BYTE_UNITS * len(raw) + _DIGIT_UNITS * digits)
    words = plain_words(text)
    if "%" in text and (unquoted := unquote(text)) != text:
        work.spend(_BYTE_UNITS * len(text))
        words += plain_words(unquoted)
    return chain(words, _number_words(text) if digits >= _NUMBER_DIGITS else ())


def _number_words(text: str) -> Iterator[bytes]:
    for number in dict.fromkeys(_spaced_numbers(text)):
        work.spend(VALUE_UNITS + _GROUP_UNITS)
        yield from canonical(number).encode().split()
    # Another figure may follow a phone number, so each group of digits may be its last.
    for found in dict.fromkeys(_PHONE.findall(text)):
        groups = found.translate(_PHONE_GAPS).split()
        work.spend(_GROUP_UNITS * (1 + len(groups)))
        digits, end = "".join(groups), 0
        for size in map(len, groups):
            end += size
            if end >= _PHONE_END_DIGITS and size <= _PHONE_DIGITS_MAX:
                yield f"tel{digits[end - _PHONE_END_DIGITS : end]}".encode()


def _spaced_numbers(text: str) -> Iterator[str]:
    """Accounts and phone numbers that are written in groups, with and without a country's letters."""
    for found in _SPACED_NUMBER.finditer(text):
        if found.end() - found.start() > _NUMBER_DIGITS:
            yield found[0]
            if (before := text[max(0, found.start() - 2) : found.start()]).isupper():
                yield before + found[0]


def _count_digits(raw: bytes) -> int:
    return len(raw) - len(raw.translate(None, b"0123456789"))
