"""Policies and tokens."""

import time
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from guardstream.schemas.errors import GuardstreamError
from guardstream.service.commands import options
from guardstream.service.terminal import counted, say

Roles = StrEnum("Roles", "publisher viewer approver responder admin")
File = Annotated[Path, Argument(help="The policy, in YAML.")]


def check(file: File) -> None:
    """Check a policy file."""
    from guardstream.schemas.policy import policy_version
    from guardstream.streams.policy_file import load_policy

    policy = load_policy(file)
    say(f"Policy {policy_version(policy)} is valid, and lists {counted(len(policy.tools), 'tool')}.")


def push(
    file: File,
    url: options.Url = None,
    broker: options.Broker = None,
    prefix: options.Prefix = "guard",
    data: options.Data = options.DEFAULT_FOLDER,
) -> None:
    """Put a policy in force everywhere, with no restart."""
    from guardstream.streams.policy_file import load_policy
    from guardstream.streams.runner import describe

    policy = load_policy(file)

    async def work() -> None:
        async with options.connect(url, broker, prefix, data) as responder:
            say(describe(await responder.publish_policy(policy, again=True)))

    options.run(work())


def token(
    name: Annotated[str, Argument(help="Who or what will hold it.")],
    role: Annotated[Roles, Option(help="Agents are publishers.")] = Roles.publisher,
    tenant: str = "default",
    has: Annotated[list[str] | None, Option(help="A role of the policy, for approving. Repeatable.")] = None,
    days: Annotated[float, Option(min=0, max=3650)] = 90,
    data: options.Data = options.DEFAULT_FOLDER,
) -> None:
    """Make a token for the gateway, signed with the cluster's key."""
    import msgspec

    from guardstream.service.gateway.access import Access, Credential
    from guardstream.streams import keys

    key = keys.find_secret(keys.KEY_VARIABLE, data)
    if key is None:
        raise GuardstreamError(f"There is no key to sign with. Set {keys.KEY_VARIABLE}, or give --data.")
    claims = {
        "tenant": tenant,
        "role": role.value,
        "sub": name,
        "roles": has or (),
        "exp": int(time.time() + days * 86400),
    }
    try:
        print(Access(key.encode()).sign(msgspec.convert(claims, Credential)))
    except msgspec.ValidationError as error:
        raise GuardstreamError(f"{error}.") from None
