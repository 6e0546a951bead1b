"""Reads the recordings named on a command line, and judges them under one or two policies."""

import secrets
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from copy import copy
from pathlib import Path
from typing import IO

from guardstream.agents.engine.outbox import Item
from guardstream.agents.policy import Policy
from guardstream.schemas.backtests import BacktestReport
from guardstream.schemas.errors import GuardstreamError
from guardstream.schemas.journal import Unreadable
from guardstream.service import terminal
from guardstream.streams.drafting.drafter import Drafter
from guardstream.streams.history.backtest import note_changes
from guardstream.streams.policy.compiling import compile_policy
from guardstream.streams.replay.files import read_items
from guardstream.streams.replay.recording import Finished, Located, read_recording
from guardstream.streams.replay.replayer import Replayer, milliseconds


def recorded(names: Sequence[str], show_progress: bool) -> Iterator[Located | Finished]:
    for name in names:
        label = "stdin" if name == "-" else name
        with _opened(name, show_progress) as file:
            yield from read_recording(read_items(file, label), label)


def judged(
    recording: Iterable[Located | Finished], policies: Sequence[Policy], key: bytes
) -> Iterator[tuple[str, list[list[Item]]]]:
    """Yields each record's place in the recording, with the events out that each policy gave for it."""
    replayers, where = [Replayer(compile_policy(policy, key)) for policy in policies], ""
    for found in recording:
        for replayer in replayers:
            if isinstance(found, Finished):
                replayer.finish(found.key)
            else:
                # Judging sets an event's `id` and clears its `time`, so each policy needs its own copy.
                replayer.feed(
                    found.record if replayer is replayers[-1] else copy(found.record), where := found.where
                )
        yield where, [replayer.take() for replayer in replayers]
    for replayer in replayers:
        with closing(replayer):
            replayer.finish()
    yield "the end of the input", [replayer.take() for replayer in replayers]


def backtest_files(names: Sequence[str], policy: Policy, candidate: Policy) -> BacktestReport:
    report = BacktestReport()
    for _, (actual, other) in judged(recorded(names, True), (policy, candidate), secrets.token_bytes()):
        note_changes(report, actual, other)
    return report


def draft_from_files(names: Sequence[str]) -> str:
    drafter = Drafter(Policy())
    piped = list(recorded(names, False)) if "-" in names else None  # it cannot be read twice
    for read in drafter.readings():
        for found in recorded(names, False) if piped is None else piped:
            if isinstance(found, Located) and not isinstance(event := found.record, Unreadable):
                try:
                    time_ms = milliseconds(event.time) if event.time else 0
                except ValueError:
                    continue
                read(event, time_ms)
    return drafter.text()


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

        # Lines printed to the same terminal must go through the progress bar's console, to appear above it.
        console = terminal.out if terminal.out.is_terminal else terminal.errors
        size = Path(name).stat().st_size if name != "-" else 0
        label = progress.TextColumn("{task.description}", markup=False)
        columns = label, progress.BarColumn(), progress.DownloadColumn(), progress.TimeRemainingColumn()
        with progress.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(terminal.plain(Path(name).name), total=size or None)
            tracked = bar.wrap_file(file, total=1, task_id=task)
            bar.tasks[0].total = size or None
            yield tracked
