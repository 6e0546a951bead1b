"""Says quickly where a text may hold a value, and for which detectors.

RE2 builds an automaton's states as text reaches them, at the price of thousands of bytes searched
for each. All the patterns together have so many that new text never stops reaching new ones. Their
hints together have few, so all text is searched for those, and only what is near one for the patterns.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache

from guardstream.agents.redaction.automata import Search, compile_search, compile_set
from guardstream.agents.redaction.detector import Detector, text_before
from guardstream.agents.redaction.folding import DISGUISED
from guardstream.agents.redaction.patterns import WORD

DISGUISE = -1
"""Stands among the candidates for a character that must be folded first."""


class Sieve:
    """The automata of a set of detectors, each built on first use."""

    def __init__(self, detectors: Sequence[Detector]) -> None:
        self._detectors = detectors
        self._contexts = {index: d.context for index, d in enumerate(detectors) if d.context}
        self._with_context = list(self._contexts)
        self._sets: dict[int, Callable[[bytes], list[int]]] = {}

    @cached_property
    def _groups(self) -> list[tuple[str, list[int]]]:
        """Each hint, with the detectors that have it. A model's kinds have no pattern."""
        groups = {DISGUISED: [DISGUISE]}
        for index, detector in enumerate(self._detectors):
            if detector.pattern:
                for hint in detector.hints or (detector.forms.whole,):
                    groups.setdefault(hint, []).append(index)
        return list(groups.items())

    @cached_property
    def hints_in(self) -> Callable[[bytes], list[int]]:
        return compile_set(hint for hint, _ in self._groups)

    @cached_property
    def find_hint(self) -> Search:
        return compile_search("|".join(hint for hint, _ in self._groups))

    @cached_property
    def find_frontier(self) -> Search:
        """Anchored at the end of the text, so RE2 reads backwards, and only as far as it must."""
        growing = (detector.forms.past_word for detector in self._detectors if detector.pattern)
        return compile_search(rf"(?:{'|'.join([WORD, *filter(None, growing)])})\z", longest=True)

    @cached_property
    def _contexts_in(self) -> Callable[[bytes], list[int]]:
        return compile_set(context.words for context in self._contexts.values())

    def candidates(self, seen: bytes, start: int, end: int) -> list[int]:
        """The detectors that may have a value in a part of a text, by their positions and in order."""
        text = seen[start and start - 1 : end]
        found: set[int] = set()
        for hint in self.hints_in(text) or ():
            members = self._groups[hint][1]
            if len(members) == 1:
                found.add(members[0])
                continue
            if hint not in self._sets:
                self._sets[hint] = compile_set(self._detectors[index].forms.whole for index in members)
            for place in self._sets[hint](text) or ():
                found.add(members[place])
        if waiting := found.intersection(self._with_context):
            for place in self._contexts_in(text_before(seen, start) + seen[start:end]) or ():
                waiting.discard(self._with_context[place])
        return sorted(found - waiting)


@lru_cache(maxsize=16)
def shared_sieve(detectors: tuple[Detector, ...]) -> Sieve:
    """Most destinations, partitions and policy versions use the same detectors, and so warm automata."""
    return Sieve(detectors)
