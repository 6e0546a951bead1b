"""Decodes base64 and percent escapes as they occur in running text."""

import re
from binascii import a2b_base64, a2b_qp

from guardstream.agents.text import work

_PERCENT_UNITS = 400
_FROM_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_PERCENT_ESCAPE = re.compile(rb"%(?=[0-9A-Fa-f]{2})")


def from_base64(run: bytes) -> str:
    """Decodes standard or URL-safe base64, with or without padding and line breaks."""
    body = run.translate(_FROM_URL_SAFE, b"=\r\n")
    return a2b_base64((body[:-1] if len(body) % 4 == 1 else body) + b"==").decode(errors="replace")


def unquote(text: str) -> str:
    """Like `urllib.parse.unquote`, but several times faster: it uses the C decoder for quoted-printable text."""
    work.spend(_PERCENT_UNITS * text.count("%"))
    if not _PERCENT_ESCAPE.search(data := text.encode()):
        return text
    return a2b_qp(_PERCENT_ESCAPE.sub(b"=", data.replace(b"=", b"=3D"))).decode(errors="replace")
