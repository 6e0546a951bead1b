"""Rules and whole policies that are recorded and not enforced."""

import hashlib
from collections.abc import Callable, Iterable
from typing import Any

from msgspec.structs import replace

from guardstream.agents.fingerprint import canonical
from guardstream.agents.outbox import Item, Outbox
from guardstream.agents.redaction.masker import Catalogue
from guardstream.schemas.answers import AnswerRules
from guardstream.schemas.events import Event
from guardstream.schemas.policy import Policy
from guardstream.schemas.redaction import Redaction
from guardstream.schemas.verdicts import Verdict

_CONTENT_FIELDS = ("text", "messages", "output", "thinking", "error", "tool", "args")
# The rules of each output check, and the settings that turn it off.
_OFF: dict[tuple[str, ...], dict[str, Any]] = {
    ("schema",): {"schema": None},
    ("banned",): {"banned_terms": (), "banned_patterns": ()},
    ("script", "html", "image", "link"): {"markup": "allow"},
    ("canary",): {"canaries": ()},
    ("prompt_leak",): {"prompt_leak_chars": None},
    ("encoded",): {"encoded": "allow"},
    ("claim",): {"claims": ()},
    ("citation",): {"citations": None},
    ("command",): {"commands": "allow"},
}
# A candidate cannot know of what only the policy in force has allowed or approved.
_NOT_COMPARABLE = ("approval.token", "tool.bypass")


def content_id(event: Event) -> str:
    """Names an event's content for an exception, whatever its session, id or sender."""
    return hashlib.sha256(canonical([getattr(event, name, None) for name in _CONTENT_FIELDS])).hexdigest()


def without(policy: Policy, in_shadow: Callable[[str], bool]) -> tuple[Redaction, AnswerRules]:
    """The content settings with the rules in shadow turned off."""
    detectors = Catalogue(replace(policy.redaction, names=None), None).detectors
    kinds = dict.fromkeys(detector.kind for detector in detectors if in_shadow(detector.rule))
    output = policy.output
    for rules, settings in _OFF.items():
        shadowed = [in_shadow(f"output.{rule}") for rule in rules]
        if all(shadowed):
            output = replace(output, **settings)
        elif any(shadowed):
            raise ValueError(
                f"shadow: the rules output.{', output.'.join(rules)} go into shadow only together"
            )
    return replace(policy.redaction, disable=(*policy.redaction.disable, *kinds)), output


def changed(enforced: Iterable[Item], candidate: Iterable[Item]) -> list[tuple[bytes, Verdict, Verdict]]:
    """The verdicts of one journal record that a candidate policy would have given otherwise."""
    actual = {(key, item.event): item for key, item in enforced if type(item) is Verdict}
    found = []
    for key, item in candidate:
        if type(item) is Verdict and (real := actual.get((key, item.event))) is not None:
            differs = (real.decision, real.text, real.args) != (item.decision, item.text, item.args)
            if differs and not any(
                reason.rule in _NOT_COMPARABLE for reason in (*item.reasons, *real.reasons)
            ):
                found.append((key, real, item))
    return found


def compare(out: Outbox, enforced: Iterable[Item], candidate: Iterable[Item]) -> None:
    for key, real, other in changed(enforced, candidate):
        out.audit.add(
            key, "shadow", other.policy, tenant=real.tenant, session=real.session, id=real.id, event=real.event,
            run=real.run, decision=other.decision, rules=[reason.rule for reason in other.reasons] or None,
        )  # fmt: skip
