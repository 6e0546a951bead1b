"""The scripted agents of `guardstream demo --console`."""

import asyncio

from guardstream.service.demo import traffic

from support.processes import eventually


async def test_stopping_the_gateway_while_a_colleague_decides_is_no_crash(engine, monkeypatch):
    monkeypatch.setattr(traffic, "_AGENTS", [("billing", traffic._is_approved, 0)])
    await traffic.publish_policies(engine)
    running = asyncio.create_task(traffic.run_traffic(engine))
    try:
        await eventually(lambda: engine.feed.readers)
        engine.feed.end("The gateway is stopping.")
        chats = len(engine.engine.sessions)
        await eventually(lambda: running.done() or len(engine.engine.sessions) > chats)
        assert not running.done(), repr(running.exception())
    finally:
        running.cancel()
        await asyncio.wait([running])
