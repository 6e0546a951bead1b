"""What a detector declares, and how one candidate is judged by it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from guardstream.agents.redaction.automata import ANYWHERE, AT_START, Search, compile_search
from guardstream.agents.redaction.patterns import Forms, translate

# How far before a value its context words are looked for.
CONTEXT_BYTES = 80


@dataclass(frozen=True, eq=False)
class Detector:
    """One way in which a kind of value is written. A kind may have several."""

    kind: str
    pattern: str
    """Python syntax, with ASCII classes and boundaries. If it has a group `value`, only that is masked."""
    family: Literal["pii", "secret", "output", "encoding"] = "pii"
    label: str = ""
    """What stands in the brackets. By default the kind in capitals, or SECRET."""
    confirm: Callable[[str], bool] | None = None
    """A checksum, or another test of the value."""
    context: str = ""
    """Must end where the match begins. In RE2's syntax, and in any case."""
    not_before: str = ""
    """Must not end there."""
    not_after: str = ""
    """Must not match right after it. A stream waits until that is known."""
    decode: Callable[[str], Iterable[str]] | None = None
    """For an encoding: its readings, which the other detectors then search."""
    masks: bool = True
    """False for what is only reported, and stays in the text."""
    continues: bool = False
    """Counts only right after a masked value, as part of it."""
    setting: str = ""
    """Where in the policy it was declared, if it is a user's."""

    @cached_property
    def rule(self) -> str:
        return f"{self.family}.{self.kind}"

    @cached_property
    def placeholder(self) -> str:
        return self.label or ("SECRET" if self.family == "secret" else self.kind.upper())

    @cached_property
    def forms(self) -> Forms:
        return translate(self.pattern, self.not_after)

    @cached_property
    def search(self) -> Search:
        return compile_search(self.forms.captured)

    @cached_property
    def search_tail(self) -> Search:
        """The rest of a value that is too long to hold."""
        return compile_search(f"(?:{'|'.join(dict.fromkeys(self.forms.repeated))})*")

    @cached_property
    def _search_after(self) -> Search:
        return compile_search(translate(self.not_after).whole)

    @cached_property
    def _search_context(self) -> Search:
        return compile_search(rf"(?i:{self.context})\z")

    @cached_property
    def _search_before(self) -> Search:
        return compile_search(rf"(?i:{self.not_before})\z")

    def fits(self, text: bytes, start: int, end: int) -> bool:
        """Whether the surroundings of a match allow it."""
        if self.not_after and self._search_after(AT_START, text, end, len(text))[0][0] >= 0:
            return False
        before = text_before(text, start)
        if self.context and self._search_context(ANYWHERE, before, 0, len(before))[0][0] < 0:
            return False
        return not self.not_before or self._search_before(ANYWHERE, before, 0, len(before))[0][0] < 0

    def checked(self, setting: str) -> "Detector":
        """Compile a user's detector now, so that a fault is reported at load, with its place."""
        detector = replace(self, setting=setting)
        try:
            _ = detector.search
        except ValueError as error:
            raise ValueError(f"{setting}: this pattern cannot be used: {error}") from None
        return detector


def text_before(text: bytes, start: int) -> bytes:
    return text[max(start - CONTEXT_BYTES, 0) : start]
