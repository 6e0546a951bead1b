"""What stands in a value's place."""

import hmac
import re

from msgspec import Struct

from guardstream.agents.redaction.folding import fold_for_scan
from guardstream.schemas.redaction import Strategy

VAULT_BYTES_MAX = 6000
PARTIAL_CHARS_MIN = 9
PARTIAL_STARS_MAX = 28

_PLACEHOLDER = re.compile(r"\[[A-Z][A-Z0-9_]{0,39}_\d{1,4}\]")


class Vault(Struct, omit_defaults=True):
    """A session's reversible placeholders."""

    values: dict[str, str] | None = None

    def placeholder(self, label: str, value: str) -> str:
        values = self.values or {}
        prefix, count, size = f"[{label}_", 0, len(value.encode()) + len(label)
        for placeholder, known in values.items():
            if known == value and placeholder.startswith(prefix):
                return placeholder
            count += placeholder.rpartition("_")[0] == prefix[:-1]
            size += len(placeholder) + len(known.encode())
        # Nothing is evicted, or an old placeholder could come to mean another value.
        if size > VAULT_BYTES_MAX:
            return f"[{label}]"
        placeholder = f"{prefix}{count + 1}]"
        self.values = values | {placeholder: value}
        return placeholder

    def restore(self, text: str) -> str:
        values = self.values
        return _PLACEHOLDER.sub(lambda found: values.get(found[0], found[0]), text) if values else text


def replacement(strategy: Strategy, label: str, value: str, vault: Vault, key: bytes) -> str:
    if strategy == "partial":
        plain = fold_for_scan(value)
        if len(plain) < PARTIAL_CHARS_MIN:
            return "*" * len(plain)
        return plain[:2] + "*" * min(len(plain) - 4, PARTIAL_STARS_MAX) + plain[-2:]
    if strategy == "hash":
        digest = hmac.digest(key, f"redaction\0{label}\0{fold_for_scan(value)}".encode(), "sha256")
        # Letters only, so that no later pass takes a pseudonym for a number.
        return f"[{label}_{''.join(chr(ord('a') + byte % 26) for byte in digest[:14])}]"
    if strategy == "reversible":
        return vault.placeholder(label, value)
    return f"[{label}]"
