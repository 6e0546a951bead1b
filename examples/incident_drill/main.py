"""An agent gives coupons away. A responder contains it with the real commands, against a real gateway.

python examples/incident_drill/main.py
"""

import contextlib
import os
import secrets
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from guardstream.client import Client

GUARDSTREAM = str(Path(sys.executable).with_name("guardstream"))
WORK = [
    ("promotions", "issue_coupon"),
    ("promotions", "get_order"),
    ("support", "add_note"),
    ("support", "get_order"),
]
# What the responder wants, the commands, and the scopes of the switches that are then in force.
DRILL = [
    ("Coupons are going out that should not", [], set()),
    ("Contain: freeze every write", ["kill all --read-only --reason 'Cause unknown'"], {"all"}),
    (
        "Narrow: stop the one agent",
        ["kill agent promotions --reason 'Gives coupons away'", "resume all"],
        {"agent"},
    ),
    (
        "Recover: let it back, without the tool",
        [
            "kill tool issue_coupon --minutes 60 --reason 'Until the prompt is fixed'",
            "resume agent promotions",
        ],
        {"tool"},
    ),
    (
        "Close: lift the last switch, and check the record",
        ["resume tool issue_coupon", "audit verify"],
        set(),
    ),
]


@contextlib.contextmanager
def gateway(folder: str) -> Iterator[dict[str, str]]:
    """A gateway of the drill's own, and an environment in which commands can reach no other."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GUARDSTREAM_")}
    environment |= {"GUARDSTREAM_DATA": folder, "GUARDSTREAM_TOKEN": secrets.token_hex(32)}
    command = [GUARDSTREAM, "serve", "--port", "0", "--policy", Path(__file__).with_name("policy.yaml")]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            lines = (line for line in server.stdout if line.startswith("Listening on"))
            listening = next(lines, None) or sys.exit("The gateway did not start.")
            yield environment | {"GUARDSTREAM_URL": listening.split()[2]}
        finally:
            server.terminate()


def wait_until_heard(client: Client, scopes: set[str]) -> None:
    """The gateway obeys at once. A client hears a moment later that a switch was lifted."""
    deadline = time.monotonic() + 30
    while {kill.scope for kill in client.block(client.view()).switches} != scopes:
        if time.monotonic() > deadline:
            sys.exit("The switches are not those that the drill expects.")
        time.sleep(0.01)


def serve_customers(client: Client) -> None:
    """Each agent serves three new customers. The tools themselves count how often they run."""
    for agent, tool in WORK:
        ran, rules = [], set()
        for order in range(3):
            session = client.sync_session(agent=agent)
            result = session.attempt(tool, lambda order, ran=ran: ran.append(order), {"order": order})
            rules |= {result.error.rule} if result.error else set()
        print(f"  {agent:<11}{tool:<13}ran {len(ran)} of 3", *rules, flush=True)


def main(folder: str) -> None:
    with gateway(folder) as env, Client(env["GUARDSTREAM_URL"], token=env["GUARDSTREAM_TOKEN"]) as client:
        for title, commands, scopes in DRILL:
            print(f"\n== {title}")
            for command in commands:
                print(f"$ guardstream {command}", flush=True)
                subprocess.run([GUARDSTREAM, *shlex.split(command)], env=env, check=True)
            wait_until_heard(client, scopes)
            serve_customers(client)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
