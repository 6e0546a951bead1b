"""Judge recordings."""

import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated

from typer import Argument, Option

from guardstream.schemas.errors import GuardstreamError
from guardstream.service import terminal
from guardstream.service.commands import options

if TYPE_CHECKING:
    from guardstream.service.summary import JsonLines, Summary
    from guardstream.streams.replay.replayer import Replayer


def replay(
    files: Annotated[
        list[str] | None,
        Argument(
            help="Events or chat transcripts, as JSON or JSON Lines, gzipped or not; - for standard input."
        ),
    ] = None,
    policy: options.PolicyFile = None,
    json: Annotated[bool, Option("--json", help="Print the events out as JSON Lines.")] = False,
    broker: Annotated[
        str | None, Option(metavar="HOST:PORT", help="In place of files, judge this cluster's journal again.")
    ] = None,
    prefix: options.Prefix = "guard",
    data: options.Data = options.DEFAULT_FOLDER,
) -> None:
    """Judge recorded events or chat transcripts. Exits with 2 if a file or the policy cannot be read."""
    from guardstream.schemas.policy import Policy
    from guardstream.service.summary import JsonLines, Summary
    from guardstream.streams import keys
    from guardstream.streams.replay.replayer import Replayer
    from guardstream.streams.toolkit import compile_policy

    report = JsonLines() if json else Summary()
    key = (keys.find_secret(keys.KEY_VARIABLE, data) or secrets.token_hex()).encode()
    if broker:
        if files or policy:
            raise GuardstreamError("--broker takes no files and no --policy: the journal holds its own.")
        options.run(_replay_journal(broker, prefix, key, report))
    elif not files and sys.stdin.isatty():
        raise GuardstreamError("Name a file to replay, or pipe one in.")
    else:
        replayer = Replayer(compile_policy(options.read_policy(policy) or Policy(), key))
        for name in files or ["-"]:
            _replay_file(name, replayer, report, show_progress=not (json and sys.stdout.isatty()))
        replayer.finish()
        report.add(replayer.take(), "the end of the input")
        replayer.close()
    report.finish()


def _replay_file(name: str, replayer: "Replayer", report: "JsonLines | Summary", show_progress: bool) -> None:
    from guardstream.streams.replay.files import read_items
    from guardstream.streams.replay.recording import Finished, read_recording

    label, where, out = "stdin" if name == "-" else name, "", replayer.out
    with _opened(name, show_progress) as file:
        for found in read_recording(read_items(file, label), label):
            if isinstance(found, Finished):
                replayer.finish(found.key)
            else:
                where = found.where
                replayer.feed(found.record, where)
            if out.items:
                report.add(replayer.take(), where)


@contextmanager
def _opened(name: str, show_progress: bool) -> Iterator[IO[bytes]]:
    try:
        file = sys.stdin.buffer if name == "-" else open(name, "rb")  # noqa: SIM115
    except OSError as error:
        raise GuardstreamError(f"{name}: {error.strerror}.") from None
    with file:
        if not (show_progress and terminal.errors.is_terminal):
            yield file
            return
        from rich import progress

        # Lines printed to the same terminal must go through the bar's console, to land above it.
        console = terminal.out if terminal.out.is_terminal else terminal.errors
        size = Path(name).stat().st_size if name != "-" else 0
        label = progress.TextColumn("{task.description}", markup=False)
        columns = label, progress.BarColumn(), progress.DownloadColumn(), progress.TimeRemainingColumn()
        with progress.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(terminal.plain(Path(name).name), total=size or None)
            tracked = bar.wrap_file(file, total=1, task_id=task)
            bar.tasks[0].total = size or None
            yield tracked


async def _replay_journal(servers: str, prefix: str, key: bytes, report: "JsonLines | Summary") -> None:
    from guardstream.streams.kafka.broker import Broker
    from guardstream.streams.kafka.remote import Remote
    from guardstream.streams.rejudge import rejudge

    async with Remote(Broker.from_environment(servers, prefix)) as remote:
        async for items, _ in rejudge(remote, key):
            report.add(items, "the journal")
