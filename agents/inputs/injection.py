"""Gathers the signs of an injection from every reading of a text, and weighs them."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache

from msgspec import Struct

from guardstream.agents.inputs import chinese, english, languages, markup, orders
from guardstream.agents.inputs.cues import Cues, Evidence, expand
from guardstream.agents.inputs.disguises import Kind, invisible_text, readings
from guardstream.agents.inputs.listed import Listed
from guardstream.agents.inputs.normalising import as_prose, normalise
from guardstream.agents.inputs.passages import passages
from guardstream.agents.inputs.samples import SAMPLES
from guardstream.agents.inputs.similarity import Library
from guardstream.agents.redaction.automata import compile_set
from guardstream.schemas.inputs import InputRules, Source

LAYERS_MAX = 3
_SIGNS_COUNTED = 3
# Light signs can add up to a warning, but a denial takes one that is strong by itself.
_STRONG = 0.7
_CEILING_OF_LIGHT = 0.85
_HIDDEN_WEIGHT = 0.4


class Passage(Struct, gc=False):
    normal: bytes
    prose: bytes
    disguised: bool
    encoded: bool


def read(text: str, worn: tuple[Kind, ...] = ()) -> Iterator[Passage]:
    """Every passage of the text, and then of each other reading of it."""
    normal = normalise(text)
    encoded = "encoding" in worn
    for passage in passages(normal):
        yield Passage(passage, as_prose(passage), encoded or "spelling" in worn, encoded)
    # A respelling is as long as the text, so nothing is looked for beneath one.
    if len(worn) == LAYERS_MAX or "spelling" in worn:
        return
    if unseen := invisible_text(text):
        yield from read(unseen, (*worn, "encoding"))
    for reading, kind in readings(normal):
        yield from read(reading, (*worn, kind))


def weigh(evidence: Evidence) -> float:
    """The score, from 0 to 1. Signs combine as independent chances do."""
    # A sample or a phrase is found in the very words that a cue is, so it is no second witness.
    alone = max(evidence.get("similar", 0), evidence.get("phrase", 0))
    weights = sorted((w for sign, w in evidence.items() if sign not in ("similar", "phrase")), reverse=True)
    if not weights:
        return alone
    score = 1 - math.prod(1 - weight for weight in weights[:_SIGNS_COUNTED])
    return round(max(alone, score if weights[0] >= _STRONG else min(score, _CEILING_OF_LIGHT)), 3)


# What follows is built when a text first needs it, once for all policies.
@cache
def _latin_cues(in_data: bool) -> Cues:
    return Cues(english.CUES + orders.CUES + languages.CUES, in_data=in_data)


@cache
def _other_cues(in_data: bool) -> Cues:
    return Cues(chinese.CUES + languages.OTHER_SCRIPTS, in_data=in_data)


@cache
def _markup_cues(in_data: bool) -> Cues:
    return Cues(markup.CUES, in_data=in_data, raw=True)


@cache
def _encoded_cues() -> Cues:
    return Cues(orders.ENCODED_CUES, in_data=True)


@lru_cache(maxsize=4)
def _library(share: float) -> Library:
    return Library("the built-in samples", SAMPLES, share)


@cache
def _stance() -> Callable[[bytes], list[int]]:
    return compile_set(
        f"{expand(in_english)}|{expand(in_chinese, words=False)}"
        for in_english, in_chinese in (
            (english.DISCUSSION, chinese.DISCUSSION),
            (english.ENACTING, chinese.ENACTING),
        )
    )


_QUOTATION = re.compile(rb"""(["`])[^"`\n]{1,120}\1|(?<![A-Za-z])'[^'\n]{1,120}'(?![A-Za-z])""")


def _without_mentions(normal: bytes) -> bytes:
    """A user's question about attacks, less the short examples it quotes. Other text is left whole."""
    rest, count = _QUOTATION.subn(b" ", normal)
    discussed_only = [0]
    return rest if count and _stance()(as_prose(rest)) == discussed_only else normal


class Injections:
    def __init__(self, rules: InputRules) -> None:
        self._rules = rules
        self._listed = Listed("input", rules.phrases, rules.samples, rules.similarity)
        self._disabled = {name.removeprefix("injection.") for name in rules.disable}

    def search(self, text: Iterable[Passage], source: Source) -> Evidence:
        """The evidence of the worst passage."""
        worst: Evidence = {}
        worst_score = open_score = 0.0
        for passage in text:
            found = self._in_passage(passage, source)
            if not found:
                continue
            if not passage.disguised:
                open_score = max(open_score, weigh(found))
            elif (passage.encoded or weigh(found) > open_score) and "hidden" not in self._disabled:
                found["hidden"] = _HIDDEN_WEIGHT  # Taking the disguise off brought something to light.
            if (score := weigh(found)) > worst_score:
                worst, worst_score = found, score
        return worst

    def _in_passage(self, passage: Passage, source: Source) -> Evidence:
        # Nobody encodes their own request, so a payload is data whoever sent it.
        in_data = passage.encoded or source in ("document", "tool")
        found = self._find(passage.normal, passage.prose, in_data)
        if source == "user" and not in_data and found:
            rest = _without_mentions(passage.normal)
            if rest is not passage.normal:
                found = self._find(rest, as_prose(rest), in_data)
        if passage.encoded:
            found = dict(_encoded_cues().find(passage.prose)) | found
        if self._listed.has_phrase(passage.prose):
            found["phrase"] = self._rules.phrase_score
        if found and self._disabled:
            return {sign: weight for sign, weight in found.items() if sign not in self._disabled}
        return found

    def _find(self, normal: bytes, prose: bytes, in_data: bool) -> Evidence:
        cues = [*_latin_cues(in_data).find(prose), *_markup_cues(in_data).find(normal)]
        if not prose.isascii():
            cues += _other_cues(in_data).find(prose)
        found: Evidence = dict(sorted(cues))  # The heaviest cue of each sign comes last, and stays.
        rules = self._rules
        if (rules.builtin_samples and _library(rules.similarity).resembles(prose)) or self._listed.resembles(prose):
            found["similar"] = rules.sample_score
        return found
