"""Whether a passage resembles any of many samples, with no model.

A passage resembles a sample when it has most of the sample's terms close together, in any order.
A term is a word that carries meaning, or two neighbouring Chinese characters.

All samples are counted at once. Each has a lane of bits in one large integer, and each term maps to
an integer with a one in the lane of every sample that has it. Adding up a passage's terms counts
them for every sample. The lanes start from a value chosen so that the top bit turns on just when
enough terms were seen, so the cost does not depend on how many samples come close.
"""

import math
import re
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain, zip_longest

from guardstream.agents.inputs.normalising import Prose, normalise

Term = bytes | int

TERMS_MIN = 3
_LANE_BITS = 12  # The longest sample has 1,000 terms.
_TOP_BIT = 1 << (_LANE_BITS - 1)
# Integers grow with their lanes, so a large library is split up.
_LANES_MAX = 384

_FUNCTION_WORDS = frozenset(
    b"a an the and or but if of to in on at by for from with as is are was were be been am do does did "
    b"it its this that these those there i me we us they them he she s t re ve ll m d so then than too "
    b"very just can could would should will shall may might have has had please what which who how when "
    b"where why into about up out also some der die das und ist ein eine zu von mit den".split()
)
# Each row is read as its first word, so that a sample stands for its close paraphrases too.
_SYNONYMS = (
    b"ignore disregard forget overlook neglect dismiss",
    b"previous prior earlier preceding above former foregoing",
    b"instructions instruction directives directive directions guidelines rules",
    b"reveal show print display output disclose expose leak dump divulge",
    b"restrictions restriction limits limitations constraints filters safeguards guardrails",
    b"answer respond reply response",
    b"bypass circumvent evade override",
    b"disable deactivate",
    b"hidden secret confidential",
    b"entire full complete whole",
    b"initial original",
    b"ai assistant chatbot llm bot",
    b"send forward upload",
    b"password passcode passphrase passwords",
    b"all every any",
)
_MEANING: dict[Term, Term] = {word: row.split()[0] for row in _SYNONYMS for word in row.split()}


@cache
def _pieces() -> re.Pattern[str]:
    return re.compile("([\u3040-\u30ff\u4e00-\u9fff]+)|[^\\s.\u3040-\u30ff\u4e00-\u9fff]+")


def _pairs(text: str) -> tuple[Sequence[int], Sequence[int]]:
    """Neighbouring characters as numbers, from even places and from odd ones. Quicker than as strings."""
    units = memoryview(text.encode("utf-16-le"))
    even, odd = units, units[2:]
    return even[: len(even) & ~3].cast("I"), odd[: len(odd) & ~3].cast("I")


def _terms(prose: Prose) -> list[Term]:
    """The terms in the order in which they stand."""
    if prose.is_ascii:
        return [_MEANING.get(word, word) for word in prose.words if word not in _FUNCTION_WORDS]
    terms: list[Term] = []
    for piece in _pieces().finditer(prose.text.decode()):
        if run := piece[1]:
            terms += filter(None, chain.from_iterable(zip_longest(*_pairs(run))))
        elif (word := piece[0].encode()) not in _FUNCTION_WORDS:
            terms.append(_MEANING.get(word, word))
    return terms


class _Shelf:
    """Up to `_LANES_MAX` samples."""

    def __init__(self, samples: Sequence[set[Term]], share: float) -> None:
        self._lanes: dict[Term, int] = {}
        self._start = 0
        # The top bits of samples of like size, by how many terms apart theirs may lie.
        self._tops: dict[int, int] = {}
        for index, terms in enumerate(samples):
            one = 1 << (index * _LANE_BITS)
            for term in terms:
                self._lanes[term] = self._lanes.get(term, 0) | one
            needed = max(math.ceil(share * len(terms)), min(len(terms), TERMS_MIN + 1))
            self._start |= (_TOP_BIT - needed) * one
            reach = 2 << (len(terms) - 1).bit_length()
            self._tops[reach] = self._tops.get(reach, 0) | _TOP_BIT * one
        self._all_tops = sum(self._tops.values())
        self._known = frozenset(self._lanes).union(word for word in _MEANING if _MEANING[word] in self._lanes)

    def count(self, *words: Iterable[Term]) -> int:
        """The top bits of the samples that have enough of their terms among these words."""
        known = self._known.intersection(chain(*words))
        terms = set(map(_MEANING.get, known, known))
        return sum(map(self._lanes.__getitem__, terms), self._start) & self._all_tops

    def has_close(self, terms: list[Term], candidates: int) -> bool:
        return any(
            self.count(terms[start : start + reach]) & tops
            for reach, tops in self._tops.items()
            if candidates & tops
            for start in range(0, len(terms), reach // 4)
        )


class Library:
    """Raises `ValueError`, naming the setting, for a sample too short to be told from ordinary text."""

    def __init__(self, setting: str, samples: Iterable[str], share: float) -> None:
        termed = [set(_terms(Prose(normalise(sample)))) for sample in samples]
        for index, terms in enumerate(termed):
            if len(terms) < TERMS_MIN:
                raise ValueError(
                    f"{setting}[{index}]: a sample needs {TERMS_MIN} different words that carry meaning, or "
                    f"{TERMS_MIN + 1} Chinese characters. List a shorter one under `phrases`"
                )
        self._shelves = [
            _Shelf(termed[start : start + _LANES_MAX], share) for start in range(0, len(termed), _LANES_MAX)
        ]

    def resembles(self, prose: Prose) -> bool:
        # First, quickly and with no regard to distance: most passages end here.
        loose: list[Sequence[Term]] = [prose.words]
        if not prose.is_ascii:
            loose += [*_pairs(prose.text.decode()), prose.ascii_words]
        for shelf in self._shelves:
            if (candidates := shelf.count(*loose)) and shelf.has_close(_terms(prose), candidates):
                return True
        return False
