"""What every framework's turn comes down to: a prompt, a reply, and tool calls."""

import asyncio
import hashlib
import threading
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Generic, Literal, TypeVar, Unpack

import msgspec

from guardstream.agents.redaction.structures import parse_json
from guardstream.client.calls import CallOptions, ToolResult, current_permit
from guardstream.client.connection import Client
from guardstream.client.errors import Denied, Held, Killed, Pending, Stopped
from guardstream.client.holds import Waiting
from guardstream.client.links.base import plain
from guardstream.client.session import Session, current_session, find_session
from guardstream.client.sync import SyncSession
from guardstream.schemas.errors import GuardstreamError
from guardstream.schemas.events import NAME_CHARS_MAX, Usage

T = TypeVar("T")

Guarding = Client | Session | SyncSession
Role = Literal["user", "system"]

WITHHELD = "[This message was withheld.]"
_SESSIONS_KEPT = 10_000
_TEXTS_KEPT = 20_000


class AdapterOptions(Waiting, total=False):
    describe: Callable[[str, dict[str, Any]], CallOptions | None]
    """Given a tool's name and arguments, its `idempotency_key`, `resource` and other options."""


class ToolSaidNo(Exception):
    """A failure that the framework has already put into words."""


@contextmanager
def extra(name: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"{error}. Install it with: pip install 'guardstream[{name}]'") from None


class _Recent(Generic[T]):
    def __init__(self, most: int) -> None:
        self._most, self._lock = most, threading.Lock()
        self._values: OrderedDict[object, T] = OrderedDict()

    def get(self, key: object) -> T | None:
        return self._values.get(key)

    def put(self, key: object, value: T) -> T:
        with self._lock:
            self._values[key] = value
            self._values.move_to_end(key)
            if len(self._values) > self._most:
                self._values.popitem(last=False)
        return value


class Adapter:
    def __init__(self, guard: Guarding, **options: Unpack[AdapterOptions]) -> None:
        if not isinstance(guard, Guarding):
            raise TypeError(f"An adapter takes a client or a session, not {type(guard).__name__}.")
        if unknown := options.keys() - AdapterOptions.__optional_keys__:
            raise TypeError(f"An adapter takes no option {min(unknown)!r}.")
        self._guard = guard.session if isinstance(guard, SyncSession) else guard
        self._describe = options.get("describe")
        self.waiting = Waiting(wait=options.get("wait"), on_hold=options.get("on_hold"))
        self._sessions = _Recent[Session](_SESSIONS_KEPT)
        self._cleaned = _Recent[str | Literal[True]](_TEXTS_KEPT)

    def session(self, conversation: str | None, agent: str | None = None) -> Session:
        """The one that was given; else the current one; else one named after the framework's conversation."""
        if isinstance(self._guard, Session):
            session = self._guard
        elif find_session() is not None or not conversation:
            session = current_session()
        else:
            known = self._sessions.get(conversation) or self._guard.session(conversation)
            session = self._sessions.put(conversation, known)
        # A tool that runs another agent has made its own session current, with its own agent's name.
        named = session.identity.get("agent") and current_permit() is None
        return session.using(agent=agent[:NAME_CHARS_MAX]) if agent and not named else session

    async def prompt(self, session: Session, texts: Sequence[tuple[Role, str]], is_turn: bool) -> list[str]:
        """Clean what people and the application wrote. `is_turn` says that the user's last text is news.

        Each is judged once. An earlier one that is refused is withheld, and does not bar later turns.
        """
        users = [text for role, text in texts if role == "user"]
        news = users[-1] if is_turn and users else None
        who = session.identity.get("tenant"), session.name
        keys = {one: (who, one[0], hashlib.sha256(one[1].encode(errors="replace")).digest()) for one in texts}
        found = {one: self._cleaned.get(key) for one, key in keys.items()}
        source: Literal["agent", "user"] = "agent" if current_permit() else "user"

        async def clean(role: Role, text: str, is_news: bool = False) -> None:
            waiting = self.waiting if is_news else Waiting(wait=0)
            try:
                cleaned = await session.input(text, source=source if role == "user" else role, **waiting)
            except (Denied, Held):
                if is_news or role == "system":
                    raise
                cleaned = WITHHELD
            found[role, text] = self._cleaned.put(keys[role, text], True if cleaned == text else cleaned)

        unseen = [one for one, cleaned in found.items() if cleaned is None]
        await asyncio.gather(*(clean(role, text) for role, text in unseen if role == "user" and text != news))
        if news is not None:
            await clean("user", news, is_news=True)
        # After the user's words, which may have started a new run in place of one that was stopped.
        for role, text in unseen:
            if role == "system":
                await clean(role, text)
        return [cleaned if isinstance(cleaned := found[one], str) else one[1] for one in texts]

    async def step(
        self,
        session: Session,
        text: str,
        calls_tools: bool,
        tokens: tuple[int | None, int | None],
        thinking: str | None = None,
        to: str | None = None,
    ) -> None:
        """After a budget or loop stop the model gets one more turn, to answer. It may not go on after that."""
        had_its_turn = session.is_stopped
        try:
            await session.step(text or None, thinking=thinking or None, to=to, usage=Usage(*tokens))
        except Stopped as error:
            if isinstance(error, Killed) or to is not None or (calls_tools and had_its_turn):
                raise

    async def call(
        self,
        session: Session,
        tool: str,
        args: Mapping[str, Any],
        run: Callable[[dict[str, Any]], Awaitable[Any]],
        resumed: Pending | None = None,
        **more: Unpack[CallOptions],
    ) -> ToolResult:
        async def lend(**allowed: Any) -> Any:
            if permit := current_permit():
                permit.lent = True
            return await run(allowed)

        described = self._describe(tool, dict(args)) if self._describe else None
        options: CallOptions = {**self.waiting, **(described or {}), **more}
        if resumed is None:
            result = await session.attempt(tool, lend, args, **options)
        else:
            result = await session.resume(resumed, lend, **options)
        result.notes += session.take_notes()
        return result


async def clean_structure(session: Session, value: dict[str, Any]) -> dict[str, Any]:
    """For an answer that the model gives as the arguments of a tool."""
    cleaned = parse_json(await session.output(written(value)))
    if not isinstance(cleaned, dict):
        raise GuardstreamError("The structured answer is no longer JSON once it has been cleaned.")
    return cleaned


def written(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value, enc_hook=plain).decode()


def map_texts(content: Any, change: Callable[[str], str]) -> Any:
    """A message's content, which is a string or a list of parts, with each of its texts changed."""
    if isinstance(content, str):
        return change(content)
    if isinstance(content, list | tuple):
        return [map_texts(part, change) for part in content]
    if isinstance(content, dict) and content.get("type") in ("text", "input_text"):
        return {**content, "text": change(content.get("text") or "")}
    return content


def texts_of(content: Any) -> list[str]:
    found: list[str] = []
    map_texts(content, lambda text: found.append(text) or text)  # type: ignore[func-returns-value]
    return found


async def clean_contents(
    adapter: Adapter, session: Session, contents: Sequence[tuple[Role | None, Any]], is_turn: bool
) -> list[Any]:
    """`Adapter.prompt` for messages' contents. Those with no role come back as they are.

    The parts of one message are judged as one text, so that nothing hides in the cut between two.
    """
    joined = [(role, "\n".join(texts_of(content)) if role else "") for role, content in contents]
    texts = [(role, text) for role, text in joined if role and text]
    cleaned = dict(zip(texts, await adapter.prompt(session, texts, is_turn), strict=True))
    return [
        with_text(content, cleaned[role, text]) if role and text and cleaned[role, text] != text else content
        for (role, text), (_, content) in zip(joined, contents, strict=True)
    ]


def with_text(content: Any, text: str) -> Any:
    """The content with `text` in its first text part, and without its other text parts."""
    if isinstance(content, str):
        return text
    first = next((part for part in content if texts_of(part)), None)
    kept = [part for part in content if part is first or not texts_of(part)]
    return map_texts(kept, lambda _: text)
