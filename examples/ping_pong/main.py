"""Two agents hand a ticket back and forth, in new words each time. The default policy stops them.

python examples/ping_pong/main.py
"""

import asyncio
import itertools
import tempfile

from guardstream.client import Client, Stopped

EXCUSES = [
    "This looks like a billing matter.",
    "The invoice is right, so it must be technical.",
    "Nothing shows in the logs. Please check the payment.",
    "The card was charged once. Is the account set up?",
    "The account is fine; perhaps the plan has lapsed.",
    "That subscription runs until June. Over to you.",
    "I see no outage in their region.",
    "There is no open credit note either.",
    "Could a discount have been applied twice?",
    "No coupon was used. Try resetting the login.",
]


async def main(folder: str) -> None:
    async with Client(data=folder) as client:
        ticket = client.session("ticket-42", run="first-reply")
        await ticket.input("I paid, but I still cannot log in.")
        turns = itertools.cycle([("support", "billing"), ("billing", "support")])
        # Unguarded, they would spend 100 model calls here.
        for (name, other), said in itertools.islice(zip(turns, itertools.cycle(EXCUSES)), 100):
            agent = ticket.using(agent=name)
            print(f"{name} -> {other}: {said}")
            try:
                await agent.step(said, to=other)
            except Stopped as stop:
                print(f"stopped: {stop}")
                print("answer:", await agent.output("We could not solve this. A person will write to you."))
                return
            for note in agent.take_notes():
                print(f"  nudge: {note}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(scratch))
