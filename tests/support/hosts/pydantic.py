import json

from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from guardstream.client.adapters.pydantic_ai import GuardCapability

from . import TOOLS, Call, whole


def agent(play, guard, **options):
    async def answer(messages, info):
        reply = await play.reply(messages, [tool.name for tool in info.function_tools])
        part = (
            ToolCallPart(reply.tool, {"order": reply.order})
            if isinstance(reply, Call)
            else TextPart(await whole(reply))
        )
        return ModelResponse([part])

    async def stream(messages, info):
        reply = await play.reply(messages, [tool.name for tool in info.function_tools])
        if isinstance(reply, Call):
            args = json.dumps({"order": reply.order})
            yield {0: DeltaToolCall(reply.tool, args[:4])}
            yield {0: DeltaToolCall(json_args=args[4:])}
        else:
            async for token in reply:
                yield token

    model, capabilities = (
        FunctionModel(answer, stream_function=stream),
        [GuardCapability(guard)] if guard else [],
    )
    return Agent(model, tools=list(map(play.tool, TOOLS)), capabilities=capabilities, **options)


async def run(play, guard):
    async with agent(play, guard).run_stream(play.question) as result:
        async for text in result.stream_text(delta=True, debounce_by=None):
            play.seen.append(text)
        play.wire.append(str(result.all_messages()))


async def run_whole(play, guard):
    play.seen.append((await agent(play, guard).run(play.question)).output)
