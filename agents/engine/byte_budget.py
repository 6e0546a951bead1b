"""The one budget of bytes that all of a session's state draws on.

`Session.size` follows the size of the stored session. Buffers, such as a held call or an event that
waits, `take` their bytes first and `give_back` later. Whatever else changes is only noted, and the
session is measured again once the changes could amount to an eighth of it. Measuring therefore costs
a fixed share of each event, and covers every field, including those that are added later.
"""

from guardstream.agents.engine.checkpoints import dump_session
from guardstream.agents.engine.state import SESSION_BYTES_MAX, Session
from guardstream.schemas.verdicts import Reason

# Buffers leave this much, so that a session whose buffers are full can still take ordinary events.
_RESERVE_BYTES = 256 << 10
_UNMEASURED_BYTES_MIN = 4 << 10

SPENT = Reason(
    "event.capacity",
    "error",
    f"This session's state is at its limit: {SESSION_BYTES_MAX >> 20} MB, or what is left of its tenant's share. "
    "End its runs and streams, or start a new session.",
)


def take(session: Session, size: int) -> bool:
    """Claim room for a buffer that is about to be stored. False if there is none."""
    note_change(session, 0)  # measures first if that is due, since this buffer is not in the session yet
    if session.size + size > session.size_limit - _RESERVE_BYTES:
        return False
    session.size += size
    session.unmeasured += size
    return True


def give_back(session: Session, size: int) -> None:
    """A buffer has been dropped."""
    session.size = max(1, session.size - size)
    session.unmeasured += size


def note_change(session: Session, size: int) -> None:
    """The session may have grown or shrunk by about this much."""
    session.unmeasured += size
    if session.unmeasured > _UNMEASURED_BYTES_MIN and session.unmeasured > session.size >> 3:
        size = len(dump_session(session)) - len(dump_session(session.output_spans))
        session.size, session.unmeasured = size, 0
