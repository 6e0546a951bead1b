"""The backend. It writes whatever comes with a good grant, and does not look for duplicates itself."""

import sqlite3
from pathlib import Path

from guardstream.client.grants import BadGrant, Verifier
from guardstream.schemas.grants import KeySet

TABLES = """
    CREATE TABLE orders (id INTEGER PRIMARY KEY, owner TEXT, version INTEGER);
    CREATE TABLE drafts (order_id INTEGER, quantity INTEGER);
    CREATE TABLE returns (order_id INTEGER, quantity INTEGER, customer TEXT);
"""


class Shop:
    def __init__(self, path: Path, keys: KeySet) -> None:
        self.verifier = Verifier("shop", keys)
        self.loses_answers = False
        self.db = sqlite3.connect(path, isolation_level=None)
        self.db.executescript(TABLES)

    def add_order(self, order: int, owner: str) -> None:
        self.db.execute("INSERT INTO orders VALUES (?, ?, 1)", (order, owner))

    def change_order(self, order: int) -> None:
        self.db.execute("UPDATE orders SET version = version + 1 WHERE id = ?", (order,))

    def resource(self, order: int) -> dict[str, object]:
        owner, version = self.db.execute(
            "SELECT owner, version FROM orders WHERE id = ?", (order,)
        ).fetchone()
        return {"id": order, "owner": owner, "version": version}

    def returns(self, order: int) -> list[int]:
        return [
            row[0] for row in self.db.execute("SELECT quantity FROM returns WHERE order_id = ?", (order,))
        ]

    def draft(self, order: int, quantity: int) -> str:
        self.db.execute("INSERT INTO drafts VALUES (?, ?)", (order, quantity))
        return f"Drafted a return of {quantity} from order {order}."

    def submit(self, token: str | None, order: int, quantity: int) -> str:
        args = {"order": order, "quantity": quantity}
        grant = self.verifier.verify(token, tool="submit_return", args=args, resource=order)
        if grant.version != self.resource(order)["version"]:
            raise BadGrant("is for an older version of the order")
        row = self.db.execute("INSERT INTO returns VALUES (?, ?, ?)", (order, quantity, grant.subject))
        if self.loses_answers:
            raise TimeoutError("The shop did not answer.")
        return f"Return {row.lastrowid} is filed."
