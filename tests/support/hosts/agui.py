from ag_ui import core
from ag_ui.encoder import EventEncoder

from guardstream.client.adapters.ag_ui import guard_events

from . import Call
from .plain import answers


class RunError(Exception):
    pass


async def _unguarded(play):
    while isinstance(reply := await play.reply(play.question), Call):
        play.use(reply.tool, reply.order)
    return reply


async def run(play, session):
    async def agent():
        yield core.RunStartedEvent(thread_id="t", run_id="1")
        tokens, said = await (answers(play, session) if session else _unguarded(play)), ""
        yield core.TextMessageStartEvent(message_id="m", role="assistant")
        async for token in tokens:
            said += token
            yield core.TextMessageContentEvent(message_id="m", delta=token, raw_event={"text": said})
        yield core.TextMessageEndEvent(message_id="m")
        yield core.MessagesSnapshotEvent(messages=[core.AssistantMessage(id="m", content=said)])
        yield core.RunFinishedEvent(thread_id="t", run_id="1")

    kinds = []
    async for event in guard_events(session, agent()) if session else agent():
        play.wire.append(EventEncoder().encode(event))
        kinds.append(event.type)
        if event.type == "TEXT_MESSAGE_CONTENT":
            play.seen.append(event.delta)
    assert kinds.count("TEXT_MESSAGE_START") == kinds.count("TEXT_MESSAGE_END")
    if event.type != "RUN_FINISHED":
        raise RunError(event.code)
