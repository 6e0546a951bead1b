"""Output for people. Names and reasons come from users, and stay text."""

import json
import logging
import sys
import time
from datetime import UTC, datetime

from rich.console import Console
from rich.text import Text

DECISION_STYLES = {
    "allow": "green",
    "approved": "green",
    "warn": "yellow",
    "hold": "yellow",
    "deny": "red",
    "stop": "bold red",
}

_REPEAT_SECONDS = 10

out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
errors = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def plain(text: str) -> str:
    """Spell out control characters, with which a name could forge lines or drive the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def say(*parts: str | tuple[str, str], console: Console = out) -> None:
    """Print one line. A part is text, or text with its style."""
    styled = [(plain(part), "") if isinstance(part, str) else (plain(part[0]), part[1]) for part in parts]
    console.print(Text.assemble(*styled))


def print_json(value: object) -> None:
    import msgspec

    print(msgspec.json.encode(value).decode(), flush=True)


def moment(ms: int) -> str:
    return f"{datetime.fromtimestamp(ms // 1000, UTC):%Y-%m-%d %H:%M:%S}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


class _Unrepeated(logging.Filter):
    """While a broker is down, aiokafka logs hundreds of errors a second."""

    def __init__(self) -> None:
        self._last: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        place, now = (record.pathname, record.lineno), time.monotonic()
        if record.name != "guardstream" and now - self._last.get(place, -_REPEAT_SECONDS) < _REPEAT_SECONDS:
            return False
        self._last[place] = now
        return True


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        moment = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields = {"time": moment, "level": record.levelname.lower(), "logger": record.name}
        fields |= {"rule": record.rule} if hasattr(record, "rule") else {}
        return json.dumps({**fields, "message": super().format(record)})


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return "\n    ".join(map(plain, super().formatMessage(record).rstrip().split("\n")))


def start_logging(service: bool, as_json: bool) -> None:
    """A service logs its own progress and its libraries' errors; a command only its own warnings."""
    handler = logging.StreamHandler(sys.stderr)
    handler.addFilter(_Unrepeated())
    layout = "%(asctime)s %(levelname)s %(name)s: %(message)s" if service else "%(message)s"
    handler.setFormatter(_JsonLines() if as_json else _Text(layout))
    logging.basicConfig(handlers=[handler], level=logging.ERROR if service else logging.CRITICAL)
    logging.getLogger("guardstream").setLevel(logging.INFO if service else logging.WARNING)
