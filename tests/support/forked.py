"""Runs `guardstream` in a process of its own that starts with the slow imports done.

Most of a short command's time goes into imports. This is for tests that run many such commands. The
command line's own modules are still imported anew, under the environment of each command.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from .processes import environment

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        "aiohttp",
        "aiokafka",
        "guardstream.agents.engine.engine",
        "guardstream.agents.input_guard.classifier",
        "guardstream.agents.pipeline",
        "guardstream.agents.policy",
        "pydantic.types",
        "pytest",
        "rich.console",
        "typer",
        "yaml",
    ]
)


def cli(*arguments, stdin=b"", cwd=".", **variables):
    """Like `processes.cli`."""
    command = ["guardstream", *map(str, arguments)]
    with tempfile.TemporaryDirectory() as folder:
        outputs = Path(folder, "stdout"), Path(folder, "stderr")
        Path(folder, "stdin").write_bytes(stdin)
        process = _FORKS.Process(
            target=_run, args=(command, Path(cwd).resolve(), environment(**variables), outputs)
        )
        process.start()
        process.join(120)
        if process.is_alive():
            process.kill()
            raise subprocess.TimeoutExpired(command, 120)
        return subprocess.CompletedProcess(command, process.exitcode, *(path.read_text() for path in outputs))


def _run(command, cwd, variables, outputs):
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    sys.stdin = outputs[0].with_name("stdin").open()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(variables)
    sys.argv = command
    from guardstream.service.cli.main import main

    main()
