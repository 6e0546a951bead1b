"""The `guardstream` command."""

import gc
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from guardstream.schemas.errors import GuardstreamError
from guardstream.service import terminal
from guardstream.service.cli import (
    approvals,
    audit,
    incidents,
    options,
    paging,
    policy,
    redact,
    replay,
    serve,
    switches,
    tail,
    tokens,
)
from guardstream.service.cli.acls import acls
from guardstream.service.cli.explain import explain
from guardstream.service.cli.grants import grant_keys
from guardstream.service.cli.mcp import mcp
from guardstream.service.cli.proxy import proxy
from guardstream.service.cli.schema import schema
from guardstream.service.cli.topics import topics

# No pretty tracebacks: they print local variables, which hold guarded text.
app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"guardstream {version('guardstream')}")
        raise typer.Exit


@app.callback()
def _root(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
    json_logs: Annotated[
        bool, typer.Option("--json-logs", envvar="GUARDSTREAM_JSON_LOGS", help="Log JSON Lines.")
    ] = False,
) -> None:
    """Guardrails for AI agents, as an event-stream processor."""
    terminal.start_logging(service=context.invoked_subcommand in ("serve", "worker"), as_json=json_logs)


@app.command()
def demo(
    console: Annotated[
        bool, typer.Option("--console", help="Serve the console on scripted traffic, until Ctrl-C.")
    ] = False,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port of --console.", show_default="any")
    ] = 0,
) -> None:
    """Watch three scripted agents be guarded: one loops, one leaks, one is killed."""
    if console:
        from guardstream.service.demo.console import serve_demo

        return options.run(serve_demo(port))
    from guardstream.service.demo.scripted import run_demo

    return options.run(run_demo(pause=0.15 if terminal.out.is_terminal else 0))


app.command()(replay.replay)
app.command()(explain)
app.command()(redact.redact)
for command in (
    *(serve.serve, serve.worker, switches.kill, switches.resume, switches.kills, tail.tail, audit.status),
    *(approvals.approvals, approvals.approve, approvals.reject, audit.erase, policy.backtest),
):
    app.command(epilog=options.KAFKA_HELP)(command)
app.command()(acls)
app.command()(topics)
app.command()(schema)
app.command(epilog=options.KAFKA_HELP)(proxy)
app.command(epilog=options.KAFKA_HELP)(mcp)
app.command()(grant_keys)
app.command()(policy.guards)
app.command()(tokens.token)


def _add_group(name: str, about: str, *commands: Callable[..., None]) -> None:
    """Each subcommand is named by the first word of its function's name."""
    group = typer.Typer(no_args_is_help=True, help=about, rich_markup_mode=None)
    for command in commands:
        group.command(command.__name__.partition("_")[0])(command)
    app.add_typer(group, name=name)


_add_group(
    "policy", "Draft, check, test, publish and roll back policies.", policy.init, policy.check, policy.test,
    policy.push, policy.unshadow, policy.history, policy.show, policy.diff, policy.rollback,
)  # fmt: skip
_add_group(
    "audit", "Verify, search and export the audit chain.", audit.verify, audit.search, audit.timeline,
    incidents.reach, incidents.approvals, incidents.switches,
)  # fmt: skip
_add_group("incident", "Report on an incident.", incidents.export)
_add_group(
    "appeals", "Contest verdicts, and label what was contested.", approvals.file_appeal, approvals.list_appeals,
    approvals.label_appeal, approvals.export_appeal,
)  # fmt: skip
_add_group(
    "paging",
    "Test the webhooks, and see how alerts are delivered.",
    paging.test,
    paging.status,
    paging.secret,
)


def main() -> None:
    gc.set_threshold(20_000)  # Importing and judging make many objects, and hardly any cycles.
    try:
        app()
    except GuardstreamError as error:
        for line in f"guardstream: {error}".split("\n"):
            terminal.say(line, console=terminal.errors)
        sys.exit(2)
    except BrokenPipeError:
        # Python flushes standard output as it exits, which would fail on the closed pipe again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
