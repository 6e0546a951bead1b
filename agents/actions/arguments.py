"""Finds the URLs, paths and destinations among a call's arguments, at any depth."""

import functools
import re
from typing import Any

from guardstream.schemas.tools import Tool

URL, HOST, PATH, DESTINATION = 1, 2, 4, 8

Leaf = tuple[int, str, str]
"""What the argument's name says that it is, that name, and the value."""

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]+")
_URL_WORDS = frozenset("url uri href link endpoint webhook website 网址 链接".split())
_HOST_WORDS = frozenset("host hostname".split())
_PATH_WORDS = frozenset("path filepath pathname file filename dir directory folder cwd 路径 文件".split())
# Who or what receives the effect of a call.
_DESTINATION_WORDS = frozenset(
    """to cc bcc recipient receiver addressee payee beneficiary destination dest email mail phone mobile
    iban account wallet participant attendee invitee guest member collaborator assignee domain
    收件人 收款人 账号 账户 邮箱 电话 手机号""".split()
)
_QUALIFIERS = frozenset("name id number address list".split())


def words_of(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


@functools.lru_cache(4096)
def _kind_by_name(name: str) -> int:
    words = [word if word in _QUALIFIERS else word.removesuffix("s") for word in words_of(name)] or [""]
    head = words[-2] if len(words) > 1 and words[-1] in _QUALIFIERS else words[-1]
    if head in _URL_WORDS:
        return URL | DESTINATION
    if head in _HOST_WORDS and words[-1] != "id":
        return HOST | DESTINATION
    if head in _PATH_WORDS and words[-1] != "id":
        return PATH
    return DESTINATION if head in _DESTINATION_WORDS or words[0] == "to" else 0


class Kinds:
    """For each kind, the names that the policy gives replace the guess."""

    def __init__(self, tool: Tool) -> None:
        named = (URL | HOST, URL, tool.url_args), (PATH, PATH, tool.path_args)
        self._named = [one for one in (*named, (DESTINATION, DESTINATION, tool.destination_args)) if one[2] is not None]
        self._of = self._as_named if self._named else _kind_by_name

    def leaves(self, value: Any, found: list[Leaf], kind: int = 0, name: str = "") -> list[Leaf]:
        """Every string, and every number that is a destination."""
        if type(value) is dict:
            for key, item in value.items():
                # In {"to": {"value": ...}} the outer name is the one that tells.
                own = self._of(key) if len(key) <= 64 else 0
                inner = own or (kind if key in ("value", "address") else 0)
                if type(item) is str:
                    found.append((inner, key if own or not inner else name, item))
                elif inner or type(item) is dict or type(item) is list:
                    self.leaves(item, found, inner, key)
        elif type(value) is list:
            for item in value:
                self.leaves(item, found, kind, name)
        elif type(value) is str or (type(value) is int and kind & (DESTINATION | HOST)):
            found.append((kind, name, str(value)))
        return found

    def _as_named(self, name: str) -> int:
        kind = _kind_by_name(name)
        for guessed, given, names in self._named:
            kind = kind & ~guessed | (given if name in (names or ()) else 0)
        return kind


def longest_list(value: Any) -> int:
    """How many items a call affects, where the policy does not say how to count."""
    if type(value) is dict:
        return max(map(longest_list, value.values()), default=1)
    return max(len(value), *map(longest_list, value)) if type(value) is list and value else 1
