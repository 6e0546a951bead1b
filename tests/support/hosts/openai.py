import secrets

from agents.models.interface import Model
from agents.testing import ScriptedModel, assistant_message, function_call
from openai.types.responses import ResponseTextDeltaEvent

from agents import Agent, Runner, function_tool
from guardstream.client.adapters.openai_agents import guard_agent

from . import TOOLS, Call, whole


class Scripted(Model):
    """The SDK's own scripted model makes the events. This one gives it each reply, token by token."""

    def __init__(self, play):
        self.play = play

    async def get_response(self, *args, **kwargs):
        reply = await self._reply(args, kwargs)
        return await _giving(reply if isinstance(reply, Call) else await whole(reply)).get_response(
            *args, **kwargs
        )

    async def stream_response(self, *args, **kwargs):
        if not isinstance(reply := await self._reply(args, kwargs), Call):
            tokens, reply = reply, ""
            async for token in tokens:
                reply += token
                yield ResponseTextDeltaEvent(
                    type="response.output_text.delta", delta=token, item_id="scripted-message", output_index=0,
                    content_index=0, logprobs=[], sequence_number=len(reply),
                )  # fmt: skip
        async for event in _giving(reply).stream_response(*args, **kwargs):
            if event.type != "response.output_text.delta":
                yield event

    async def _reply(self, args, kwargs):
        given = dict(zip(("instructions", "input", "settings", "tools"), args, strict=False)) | kwargs
        return await self.play.reply(given["input"], [tool.name for tool in given["tools"]])


def _giving(reply):
    if isinstance(reply, Call):
        return ScriptedModel(
            [[function_call(reply.tool, {"order": reply.order}, call_id=secrets.token_hex(4))]]
        )
    return ScriptedModel([[assistant_message(reply)]])


def agent(play, guard=None, name="shop"):
    made = Agent(name, model=Scripted(play), tools=[function_tool(play.tool(tool)) for tool in TOOLS])
    return guard_agent(made, guard) if guard else made


async def run(play, guard):
    result = Runner.run_streamed(agent(play, guard), play.question, max_turns=100)
    async for event in result.stream_events():
        play.wire.append(
            str(
                event.data
                if event.type == "raw_response_event"
                else getattr(getattr(event, "item", None), "raw_item", "")
            )
        )
        if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
            play.seen.append(event.data.delta)
    assert result.final_output == play.shown


async def run_whole(play, guard):
    play.seen.append((await Runner.run(agent(play, guard), play.question, max_turns=100)).final_output)
