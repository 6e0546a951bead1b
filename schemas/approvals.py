"""What an approver sees, and is told."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from guardstream.schemas.events import Resource
from guardstream.schemas.verdicts import Reason


class ApprovalRequest(Struct, kw_only=True):
    id: str
    """An edit gives the request a new id, so nobody approves a plan that they have not seen."""
    status: Literal["pending", "delayed", "approved"]
    tenant: str
    session: str
    run: str
    agent: str | None
    subject: str | None
    tool: str | None
    args: dict[str, Any] | None
    text: str | None
    """In place of a tool, for an input that is held for review."""
    original: dict[str, Any] | None
    """The `tool` and `args` that the model proposed, where they have been edited."""
    items: int
    resource: Resource | None
    plan: str
    reasons: tuple[Reason, ...]
    evidence: list[str]
    approvers: list[str]
    approvers_needed: int
    created: datetime
    expires: datetime


class ReviewReport(Struct):
    status: Literal["approved", "delayed", "pending", "rejected", "refused", "unknown"]
    """`refused` and `unknown` mean that the review changed nothing."""
    message: str
    request: ApprovalRequest | None = None
