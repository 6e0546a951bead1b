"""The usual design of a guard service: count a session's steps in Redis, and look for repeats.

python fastapi_redis.py PORT REDIS_PORT
"""

import hashlib
import sys

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel
from redis.asyncio import Redis

app, store = FastAPI(), Redis(host="127.0.0.1", port=int(sys.argv[2]))


class Step(BaseModel):
    session: str
    output: str


def _keys(step):
    return f"steps:{step.session}", f"recent:{step.session}", hashlib.sha256(step.output.encode()).hexdigest()


def _verdict(steps, recent):
    return {
        "decision": "stop" if steps > 10**6 or (len(recent) > 2 and len(set(recent[:3])) == 1) else "allow"
    }


@app.post("/check")
async def check(step: Step):
    count, recent, digest = _keys(step)
    steps = await store.incr(count)
    await store.expire(count, 3600)
    await store.lpush(recent, digest)
    await store.ltrim(recent, 0, 9)
    await store.expire(recent, 3600)
    return _verdict(steps, await store.lrange(recent, 0, -1))


@app.post("/pipelined")
async def pipelined(step: Step):
    """The same six commands in one round trip."""
    count, recent, digest = _keys(step)
    commands = store.pipeline(transaction=False).incr(count).expire(count, 3600).lpush(recent, digest)
    steps, *_, latest = (
        await commands.ltrim(recent, 0, 9).expire(recent, 3600).lrange(recent, 0, -1).execute()
    )
    return _verdict(steps, latest)


uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), loop="uvloop", http="httptools", access_log=False)
