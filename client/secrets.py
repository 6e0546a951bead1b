"""Hands a tool its secrets when it runs, and takes them out of whatever comes back."""

import base64
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, quote_plus

from guardstream.schemas.errors import GuardstreamError

MASK = "[SECRET]"
SECRET_CHARS_MIN = 8

SecretSource = Mapping[str, str] | Callable[[str], str | None]


class Secrets:
    """`source` gives a secret by its name, each time that it is needed. The default is the environment."""

    def __init__(self, source: SecretSource | None = None) -> None:
        source = os.environ if source is None else source
        self._find = source.get if isinstance(source, Mapping) else source
        self._spellings: set[str] = set()
        self._pattern: re.Pattern[str] | None = None

    def reveal(self, names: Iterable[str]) -> dict[str, str]:
        found = {}
        for name in names:
            if not (value := self._find(name)):
                raise GuardstreamError(f"The secret `{name}` is not set, so the tool was not run.")
            if len(value) < SECRET_CHARS_MIN:
                raise GuardstreamError(
                    f"The secret `{name}` has fewer than {SECRET_CHARS_MIN} characters, too few to find in a result."
                )
            found[name] = value
            if value not in self._spellings:
                self._spellings.update(_spellings(value))
                longest_first = sorted(self._spellings, key=len, reverse=True)
                self._pattern = re.compile("|".join(map(re.escape, longest_first)))
        return found

    def scrub(self, value: Any) -> Any:
        """JSON without any secret revealed so far: what one tool stored, another may read."""
        if self._pattern is None:
            return value
        if isinstance(value, dict):
            return {self.scrub(name): self.scrub(item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.scrub(item) for item in value]
        if isinstance(value, str | int) and self._pattern.search(str(value)):
            return self._pattern.sub(MASK, str(value))
        return value


def _spellings(secret: str) -> Iterator[str]:
    """As errors and echoes commonly write it."""
    raw, escaped = secret.encode(errors="surrogateescape"), json.dumps(secret)[1:-1]
    yield from (secret, escaped, escaped.replace("/", "\\/"), repr(secret)[1:-1], raw.hex())
    yield from (quote(raw), quote(raw, safe=""), quote_plus(raw))
    if len(secret.strip()) >= SECRET_CHARS_MIN:
        yield secret.strip()
    # Within longer base64, as in `Authorization: Basic`, only the characters made of its bits alone are fixed.
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        yield encode(raw).decode()
        for shift in range(3):
            yield encode(bytes(shift) + raw).decode()[-(-shift * 4 // 3) : (shift + len(raw)) * 4 // 3]
