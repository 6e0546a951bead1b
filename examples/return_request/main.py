"""A return that the customer must confirm, and the ways in which that goes wrong.

python examples/return_request/main.py [NEW_FOLDER]
"""

import asyncio
import sys
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from shop import Shop

from guardstream.client import Client, Pending, ToolResult, current_permit
from guardstream.client.grants import BadGrant
from guardstream.schemas.approvals import ReviewForm
from guardstream.schemas.tools import Approvals

CUSTOMER = "ann"
Decide = Callable[[Pending], Awaitable[None]]


class Case:
    """One conversation about one order. The scenes play the model and the customer."""

    def __init__(self, client: Client, shop: Shop, order: int) -> None:
        self.client, self.shop, self.order = client, shop, order
        self.session = client.session(f"order-{order}", subject=CUSTOMER)

    async def submit(self, on_hold: Decide | None = None, order: int | None = None, **extra: Any) -> None:
        async def submit_return(order: int, quantity: int) -> str:
            return self.shop.submit(current_permit().grant, order, quantity)

        order = order or self.order
        result = await self.session.attempt(
            "submit_return",
            submit_return,
            {"order": order, "quantity": 2, **extra},
            resource=self.shop.resource(order),  # from the shop's records, never from the model
            idempotency_key=f"return-{order}",  # a business id, the same for every attempt
            on_hold=on_hold,
        )
        show(result)

    def answer(self, decision: str, by: str = CUSTOMER, **fields: Any) -> Decide:
        async def decide(pending: Pending) -> None:
            report = await self.client.runner.review(pending.hold, ReviewForm(decision, **fields), by)
            print(f"  {by} says {decision}: {report.status}")

        return decide


def show(result: ToolResult) -> None:
    print(f"  the model is told: {result.for_model()}")


async def draft(case: Case) -> None:
    """A draft needs no confirmation, and files nothing."""

    async def draft_return(order: int, quantity: int) -> str:
        return case.shop.draft(order, quantity)

    args, resource = {"order": case.order, "quantity": 2}, case.shop.resource(case.order)
    show(await case.session.attempt("draft_return", draft_return, args, resource=resource))


async def refused(case: Case) -> None:
    """The model vouches for itself, tries another's order, goes around the gate, and is told no."""
    await case.submit(confirmed=True)
    case.shop.add_order(99, "bob")
    await case.submit(order=99)
    try:
        case.shop.submit(None, case.order, 2)
    except BadGrant as error:
        print(f"  the shop says: {error}")

    async def bob_then_ann(pending: Pending) -> None:
        await case.answer("approve", by="bob")(pending)
        await case.answer("reject", note="I will keep them.")(pending)

    await case.submit(bob_then_ann)


async def confirm(case: Case) -> None:
    """The customer confirms."""
    await case.submit(case.answer("approve"))


async def edit(case: Case) -> None:
    """The customer returns one, where the model proposed two."""
    await case.submit(case.answer("approve", args={"order": case.order, "quantity": 1}))


async def expire(case: Case) -> None:
    """Nobody answers in time, and a late answer changes nothing."""
    runner, asked = case.client.runner, []
    usual = runner.rules.policy
    await runner.publish_policy(replace(usual, approvals=Approvals(wait_seconds=0.3)))
    await case.submit(asked.append)
    await case.answer("approve")(asked[0])
    await runner.publish_policy(usual, again=True)


async def double_submit(case: Case) -> None:
    """The model submits again, and the customer would agree again."""
    await case.submit(case.answer("approve"))
    await case.submit(case.answer("approve"))


async def timeout_after_success(case: Case) -> None:
    """The shop files the return and its answer is lost. The retry is refused, so the model looks."""
    case.shop.loses_answers = True
    await case.submit(case.answer("approve"))
    case.shop.loses_answers = False
    await case.submit(case.answer("approve"))

    async def list_returns(order: int) -> list[int]:
        return case.shop.returns(order)

    show(await case.session.attempt("list_returns", list_returns, {"order": case.order}))


async def changed_meanwhile(case: Case) -> None:
    """The order changes while the customer thinks it over."""

    async def change_then_confirm(pending: Pending) -> None:
        case.shop.change_order(case.order)
        await case.answer("approve")(pending)

    await case.submit(change_then_confirm)


SCENES = draft, refused, confirm, edit, expire, double_submit, timeout_after_success, changed_meanwhile


async def main(folder: Path) -> None:
    async with Client(policy=Path(__file__).with_name("policy.yaml"), data=folder) as client:
        shop = Shop(folder / "shop.db", client.runner.rules.granter.public_keys())
        for order, scene in enumerate(SCENES, 1):
            print(f"Order {order}, {scene.__name__}: {scene.__doc__}")
            shop.add_order(order, CUSTOMER)
            await scene(Case(client, shop, order))
            print(f"  rows in `returns`: {len(shop.returns(order))}\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(sys.argv[1] if len(sys.argv) > 1 else scratch)))
