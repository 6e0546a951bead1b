import asyncio
import json
import secrets
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult

from guardstream.client.adapters.langchain import GuardMiddleware

from . import TOOLS, Call, each_from_thread, from_thread, whole


class Scripted(BaseChatModel):
    play: Any
    loop: Any
    tools: list = []

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        return self.model_copy(update={"tools": [tool.name for tool in tools]})

    def _generate(self, messages, **_):
        return from_thread(self.loop, self._agenerate(messages))

    def _stream(self, messages, **_):
        return each_from_thread(self.loop, self._astream(messages))

    async def _agenerate(self, messages, **_):
        reply = await self.play.reply(messages, self.tools)
        if isinstance(reply, Call):
            message = AIMessage(
                "", tool_calls=[{"name": reply.tool, "args": {"order": reply.order}, "id": _id()}]
            )
        else:
            message = AIMessage(await whole(reply))
        return ChatResult(generations=[ChatGeneration(message=message)])

    async def _astream(self, messages, **_):
        reply = await self.play.reply(messages, self.tools)
        if isinstance(reply, Call):
            args = json.dumps({"order": reply.order})
            for piece in ({"name": reply.tool, "id": _id(), "args": args[:4]}, {"args": args[4:]}):
                yield ChatGenerationChunk(
                    message=AIMessageChunk("", tool_call_chunks=[{**piece, "index": 0}])
                )
        else:
            async for token in reply:
                yield ChatGenerationChunk(message=AIMessageChunk(token))


def agent(play, guard, middleware=(), **options):
    model = Scripted(play=play, loop=asyncio.get_running_loop())
    guards = [GuardMiddleware(guard)] if guard else []
    return create_agent(model, list(map(play.tool, TOOLS)), middleware=[*guards, *middleware], **options)


def _id():
    return secrets.token_hex(4)


def _show(play, mode, data):
    play.wire.append(str(data))
    if mode == "messages" and isinstance(data[0], AIMessage) and data[0].text:
        play.seen.append(data[0].text)


async def run(play, guard):
    async for mode, data in agent(play, guard).astream(
        {"messages": play.question}, stream_mode=["messages", "updates"]
    ):
        _show(play, mode, data)


async def run_sync(play, guard):
    def work(made):
        for mode, data in made.stream({"messages": play.question}, stream_mode=["messages", "updates"]):
            _show(play, mode, data)

    await asyncio.to_thread(work, agent(play, guard))


async def run_whole(play, guard):
    state = await agent(play, guard).ainvoke({"messages": play.question})
    play.seen.append(state["messages"][-1].text)
