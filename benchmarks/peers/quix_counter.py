"""A counter as Quix Streams' documentation writes it: quix_counter.py BROKER PREFIX PARTITIONS."""

import sys

from quixstreams import Application

broker, prefix, _ = sys.argv[1:]
app = Application(broker, consumer_group=f"{prefix}.peer", auto_offset_reset="earliest", loglevel="ERROR")


def count(event, state):
    steps = state.get("steps", 0) + 1
    state.set("steps", steps)
    return {"event": event["id"], "decision": "allow" if steps <= 10**6 else "stop"}


app.dataframe(app.topic(f"{prefix}.steps")).apply(count, stateful=True).to_topic(
    app.topic(f"{prefix}.verdicts")
)
app.run()
