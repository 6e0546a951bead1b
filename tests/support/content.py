"""Drives the content guard as the engine does."""

import msgspec

from guardstream.agents.content import Answer, ContentGuard, Memory
from guardstream.schemas.answers import AnswerRules
from guardstream.schemas.events import Input, Result
from guardstream.schemas.redaction import Redaction


class Session:
    def __init__(self, redaction=None, output=None, names=None, key=b"key"):
        settings = msgspec.convert(redaction or {}, Redaction), msgspec.convert(output or {}, AnswerRules)
        self.guard, self.memory = ContentGuard(*settings, key, names), Memory()

    def clean(self, kind, **fields):
        return self.guard.clean(self.memory, kind(session="s", **fields))

    def read(self, text=None, **fields):
        self.guard.remember(self.memory, Input(session="s", text=text, **fields), None)
        self.memory = restored(self.memory)

    def result(self, tool, **fields):
        self.guard.remember(self.memory, Result(session="s", action="a", **fields), tool)
        self.memory = restored(self.memory)

    def stream(self, chunks, crash=False):
        """What each chunk releases. With `crash`, the state is saved and loaded between any two."""
        self.answer, shown = self.guard.open(), []
        for index, chunk in enumerate(chunks):
            shown.append(self.guard.feed(self.memory, self.answer, chunk, index == len(chunks) - 1))
            if crash:
                self.answer = restored(self.answer)
        return shown

    def say(self, text, sizes=(1, 3, 7)):
        """The answer as it is shown, which must be the same whole and in chunks of each size."""
        (whole,) = self.stream([text])
        refusal = self.refusal
        for size in sizes:
            assert "".join(self.stream([*cut(text, size), ""], crash=size == 3)) == whole, size
            assert self.refusal == refusal
        return whole

    @property
    def refusal(self):
        return self.answer.refusal and self.answer.refusal.rule

    @property
    def rules(self):
        return [reason.rule for reason in self.answer.reasons]


def cut(text, size):
    return [text[at : at + size] for at in range(0, len(text), size)]


def cut_at_random(text, dice, most=12):
    chunks, at = [], 0
    while at < len(text):
        size = dice.randint(0, most)
        chunks.append(text[at : at + size])
        at += size
    return [*chunks, ""]


def restored(state: Answer | Memory):
    return msgspec.msgpack.decode(msgspec.msgpack.encode(state), type=type(state))


def size_of(state):
    return len(msgspec.msgpack.encode(state))
