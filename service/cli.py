"""The `guardstream` command."""

import os
import sys
from typing import Annotated

import typer

from guardstream.schemas.errors import GuardstreamError
from guardstream.service import terminal
from guardstream.service.commands import admin, options, redact, replay, serve, switches, tail
from guardstream.service.commands.grants import grant_keys
from guardstream.service.commands.mcp import mcp
from guardstream.service.commands.proxy import proxy
from guardstream.service.commands.schema import schema

# No pretty tracebacks: they print local variables, which hold guarded text.
app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
policy = typer.Typer(no_args_is_help=True, help="Check and publish policies.", rich_markup_mode=None)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"guardstream {version('guardstream')}")
        raise typer.Exit


@app.callback()
def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", callback=_show_version, is_eager=True)] = False,
    json_logs: Annotated[
        bool, typer.Option("--json-logs", envvar="GUARDSTREAM_JSON_LOGS", help="Log JSON Lines.")
    ] = False,
) -> None:
    """Guardrails for AI agents, as an event-stream processor."""
    terminal.start_logging(service=context.invoked_subcommand in ("serve", "worker"), as_json=json_logs)


@app.command()
def demo() -> None:
    """Watch three scripted agents be guarded: one loops, one leaks, one is killed."""
    from guardstream.service.demo import run_demo

    options.run(run_demo(pause=0.15 if terminal.out.is_terminal else 0))


app.command()(replay.replay)
app.command()(redact.redact)
for command in (serve.serve, serve.worker, switches.kill, switches.resume, switches.kills, tail.tail):
    app.command(epilog=options.KAFKA_HELP)(command)
app.command()(admin.token)
app.command()(grant_keys)
app.command()(schema)
app.command(epilog=options.KAFKA_HELP)(proxy)
app.command(epilog=options.KAFKA_HELP)(mcp)
policy.command()(admin.check)
policy.command(epilog=options.KAFKA_HELP)(admin.push)
app.add_typer(policy, name="policy")


def main() -> None:
    try:
        app()
    except GuardstreamError as error:
        for line in f"guardstream: {error}".split("\n"):
            terminal.say(line, console=terminal.errors)
        sys.exit(2)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again on exit
        sys.exit(1)
