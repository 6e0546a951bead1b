"""One agent, written in each framework. Each module's `run(play, guard)` takes it through one turn."""

import asyncio
import os
from dataclasses import dataclass, field

os.environ |= {
    "DO_NOT_TRACK": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_TELEMETRY": "False",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
}

TOOLS = ("lookup", "refund", "purge")


@dataclass
class Call:
    tool: str
    order: int = 7


@dataclass
class Play:
    """A scripted model, its tools and its reader, and what became of each.

    `script(play)` gives the model's next reply: a `Call`, or tokens as a list or an async iterator.
    """

    script: object
    question: str = "Where is my order?"
    result: object = "on its way"
    ran: list = field(default_factory=list)
    seen: list = field(default_factory=list)
    prompts: list = field(default_factory=list)
    offered: list = field(default_factory=list)
    wire: list = field(default_factory=list)
    """All else that the reader was handed."""

    @property
    def shown(self):
        return "".join(self.seen)

    async def reply(self, prompt, tools=()):
        self.prompts.append(str(prompt))
        self.offered.append(set(tools))
        reply = await self.script(self)
        return _each(reply) if isinstance(reply, list) else reply

    def use(self, tool, order):
        self.ran.append((tool, order))
        if isinstance(self.result, Exception):
            raise self.result
        return self.result

    def tool(self, name):
        def tool(order: int):
            return self.use(name, order)

        tool.__name__ = tool.__doc__ = name
        return tool


def in_order(*replies):
    async def script(play):
        return replies[len(play.prompts) - 1]

    return script


async def whole(tokens):
    return "".join([token async for token in tokens])


def from_thread(loop, work):
    async def awaited():
        return await work

    return asyncio.run_coroutine_threadsafe(awaited(), loop).result()


def each_from_thread(loop, tokens):
    while (token := from_thread(loop, anext(tokens, None))) is not None:
        yield token


async def _each(tokens):
    for token in tokens:
        yield token
        await asyncio.sleep(0)
