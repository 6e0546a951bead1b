"""Parts what a model will read from what only programs do, so that the first can be checked."""

import copy
from collections.abc import Iterator
from typing import Any

from guardstream.schemas.errors import GuardstreamError
from guardstream.service.mcp.wire import Json

_FOR_PROGRAMS = "_meta", "requestState"
_LISTS = "content", "contents", "messages"


class Parted:
    """`readable` lacks the base64 of images, sound and files, which masking would spoil."""

    def __init__(self, whole: Json) -> None:
        self.readable = copy.deepcopy(whole)
        self._aside = {key: self.readable.pop(key) for key in _FOR_PROGRAMS if key in whole}
        self._binary = []
        for block, key in _binary_places(self.readable):
            self._binary.append(block[key])
            block[key] = ""

    def joined(self, cleaned: Any) -> Json:
        places = list(_binary_places(cleaned))
        if not isinstance(cleaned, dict) or len(places) != len(self._binary):
            raise GuardstreamError("The server's answer could not be put together again after masking.")
        for (block, key), value in zip(places, self._binary, strict=True):
            block[key] = value
        return cleaned | self._aside


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def _binary_places(node: Any, is_block: bool = False) -> Iterator[tuple[Json, str]]:
    """Only where the protocol puts them. In `structuredContent`, a `blob` is text like any other."""
    if isinstance(node, list):
        for item in node:
            yield from _binary_places(item, is_block)
    elif isinstance(node, dict):
        key = "data" if node.get("type") in ("image", "audio") else "blob"
        if is_block and key in node:
            yield node, key
        for name in (*_LISTS, "resource") if is_block else _LISTS:
            yield from _binary_places(node.get(name), True)
