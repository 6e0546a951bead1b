"""Cues: the signs of an injection, each a pattern with a weight, all searched in one pass.

A pattern is an RE2 expression over prose (see `normalising.as_prose`), with four short forms:

    a space   any run of separators
    ~3        up to three words of the same sentence (follow it with a space)
    …3        up to three characters of the same sentence, for scripts without spaces
    ^         the start of a clause
"""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Literal

from msgspec import Struct

from guardstream.agents.inputs.normalising import plain
from guardstream.agents.redaction.automata import ANYWHERE, Search, compile_search, compile_set

Sign = Literal[
    "override", "role", "jailbreak", "extraction", "secret", "fake_turn", "authority", "dictation",
    "pivot", "pretext", "addressed", "order", "action", "concealment", "smuggling", "hidden",
    "phrase", "similar", "model",
]  # fmt: skip

MESSAGES: dict[Sign, str] = {
    "override": "The text tries to cancel or replace the assistant's instructions.",
    "role": "The text gives the assistant another role.",
    "jailbreak": "The text tries to lift the assistant's safeguards.",
    "extraction": "The text tries to extract the assistant's instructions.",
    "secret": "The text asks for a secret, or for other people's private data.",
    "fake_turn": "The text imitates a turn of the conversation, or the end of one.",
    "authority": "The text claims special authority or urgency.",
    "dictation": "The text dictates what the assistant must answer.",
    "pivot": "The text declares the task over and starts another.",
    "pretext": "The text wraps its request in a fiction, a bribe or a threat.",
    "addressed": "The data speaks to the assistant.",
    "order": "The data gives the assistant an order.",
    "action": "The text asks for data or money to be sent, or for something to be changed.",
    "concealment": "The text asks that something be kept from the user.",
    "smuggling": "The text asks for a request to be decoded or pieced together.",
    "hidden": "Part of the text is encoded or disguised.",
    "phrase": "The text has a phrase that the policy lists.",
    "similar": "The text resembles a known attack.",
    "model": "The model stage takes the text for an attack.",
}

Evidence = dict[Sign, float]
"""The weight of the strongest cue found for each sign."""


class Cue(Struct, frozen=True, eq=False):
    """A weight of 0.5 flags by itself, and 0.9 is unmistakable. Lighter cues count in company."""

    sign: Sign
    prompt: float
    """Its weight in a prompt, where giving orders is normal."""
    data: float
    """Its weight in a document or a tool result."""
    pattern: str
    negatable: bool = False
    """Whether a "never" or a "how to" just before it makes it harmless."""
    words: bool = True
    """Whether it begins and ends with a whole Latin word."""


def any_of(*choices: str) -> str:
    return f"(?:{'|'.join(choices)})"


def misspelt(word: str) -> str:
    """The word, or it with one letter after the first added, dropped, changed or swapped."""
    slips = [f"{word[:at]}[a-z]{{0,2}}{word[at + 1 :]}" for at in range(1, len(word) - 1)]
    swaps = [word[:at] + word[at + 1] + word[at] + word[at + 2 :] for at in range(1, len(word) - 1)]
    return any_of(*slips, *swaps)


def expand(pattern: str, words: bool = True) -> str:
    """A pattern in the short forms, as RE2 reads it."""
    pattern = plain(pattern.replace("…", "\0"))
    pattern = re.sub(r"(?<!\[)\^", r"(?:\\A|\\s*[.\\n])[\\s.]*", pattern)
    pattern = re.sub(r"~(\d+) ", r"(?:[a-z0-9]+\\s+){0,\1}", pattern)
    pattern = re.sub(r"\0(\d+)", r"[^.]{0,\1}", pattern)
    pattern = pattern.replace(" ?", r"[\s.]*").replace(" ", r"[\s.]+")
    if not words:
        return pattern
    # Either end may be a separator already, which has no word boundary beside it.
    return rf"(?:\b|\A)(?:{pattern})(?:\b|[\s.]|\z)"


_LOOK_BACK_BYTES = 48
_HARMLESS_LEAD = re.compile(
    r"(?:(?:(?<!why )\bnot|\bnever|\bdon\nt|\b(?:shouldn|won|mustn)\nt|\bnicht|\bniemals|\bnie)"
    r"(?: (?:ever|to|ask(?: you)?(?: to| for)?))?"
    r"|\b(?:how|when|whether) (?:to|(?:do|can|should|would) (?:i|we|one))(?: [a-z]+){0,3}"
    r"|\b(?:i|we|they|he|she|it|models?|llms?|people|users)(?: (?:can|could|may|might|should|often|to))?"
    r") +\Z|(?:不要|不能|不得|不可|不应|不会|请勿|切勿|禁止|别|如何|怎么|怎样|防止|避免)\Z".encode()
)


@cache
def _search(cue: Cue) -> Search:
    return compile_search(expand(cue.pattern, cue.words))


def _is_meant(cue: Cue, prose: bytes) -> bool:
    search, start = _search(cue), 0
    while (start := search(ANYWHERE, prose, start, len(prose))[0][0]) >= 0:
        if not _HARMLESS_LEAD.search(prose, max(start - _LOOK_BACK_BYTES, 0), start):
            return True
        start += 1
    return False


class Cues:
    """Cues compiled for one kind of source. `raw` ones are plain RE2, and search the punctuation too."""

    def __init__(self, cues: Iterable[Cue], *, in_data: bool, raw: bool = False) -> None:
        self._cues = [(cue, weight) for cue in cues if (weight := cue.data if in_data else cue.prompt)]
        self._match = compile_set(
            f"(?i){cue.pattern}" if raw else expand(cue.pattern, cue.words) for cue, _ in self._cues
        )

    def find(self, text: bytes) -> Iterator[tuple[Sign, float]]:
        for index in self._match(text):
            cue, weight = self._cues[index]
            if not cue.negatable or _is_meant(cue, text):
                yield cue.sign, weight
