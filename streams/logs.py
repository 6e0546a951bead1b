"""The clock and the log that runners share."""

import logging
import time
import traceback

from guardstream.agents.outbox import Outbox

log = logging.getLogger("guardstream")

_LEVELS = {
    "info": logging.INFO,
    "warning": logging.WARNING,
    "error": logging.ERROR,
    "critical": logging.CRITICAL,
}


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def log_guards(out: Outbox) -> None:
    """Log what custom guards found, and where guards raised. An exception's message may quote guarded text."""
    for reason in out.findings:
        log.log(_LEVELS[reason.severity], "%s: %s", reason.rule, reason.message, extra={"rule": reason.rule})
    for error in out.faults:
        frames = "".join(traceback.format_tb(error.__traceback__))
        log.error("A guard raised %s, and the event was refused:\n%s", type(error).__name__, frames)
    out.findings.clear()
    out.faults.clear()
