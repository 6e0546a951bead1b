"""The manual is run: its Python, its shell blocks, its policies, the commands that it quotes, and its links."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer
import yaml

from guardstream.agents.policy import Policy
from guardstream.service.cli.main import app
from guardstream.streams.policy.files import parse_policy

from support.forked import cli
from support.manual import PAGES, blocks
from support.paths import ROOT
from support.processes import GUARDSTREAM, environment


@pytest.mark.parametrize(
    ("page", "language"),
    [
        *(
            (page, "python")
            for page in ("README.md", "README.zh.md", "docs/custom-guards.md", "docs/redaction.md")
        ),
        *((f"docs/{page}.md", "sh") for page in ("observing", "kafka")),
    ],
)
def test_snippets_run(tmp_path, page, language):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    command = [sys.executable, "-c"] if language == "python" else ["sh", "-ec"]
    variables = environment(PATH=f"{Path(GUARDSTREAM).parent}:/usr/bin:/bin")
    assert blocks(page, language)
    for block in blocks(page, language):
        done = subprocess.run([*command, block], cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, block + done.stdout + done.stderr


def test_the_coding_guides_cases_pass_under_its_policy(tmp_path):
    page = "docs/coding-agent.md"
    for name, source in zip(("coding.yaml", "cases.yaml"), blocks(page, "yaml"), strict=True):
        (tmp_path / name).write_text(source)
    (command,) = blocks(page, "sh")
    done = cli(*shlex.split(command)[1:], cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_index_lists_every_page():
    linked = set(re.findall(r"\]\(([^)#]+)", (ROOT / "docs/README.md").read_text()))
    assert {page.removeprefix("docs/") for page in PAGES if page.startswith("docs/")} - linked == {
        "README.md"
    }


def test_every_policy_loads():
    sources = [block for page in PAGES for block in blocks(page, "yaml")]
    policies = [
        block for block in sources if any(key in Policy.__struct_fields__ for key in yaml.safe_load(block))
    ]
    assert len(policies) > 8 and all(parse_policy(block) != Policy() for block in policies)


@pytest.mark.parametrize("page", PAGES)
def test_quoted_commands_exist_with_their_options(page):
    for block in blocks(page, "console", "sh"):
        for line in re.findall(r"^(?:\$ )?guardstream (.*)", block, re.MULTILINE):
            command, words = (
                typer.main.get_command(app),
                shlex.split(line.partition(" -- ")[0].rstrip("\\"), True),
            )
            while hasattr(command, "commands"):
                command = command.commands[words.pop(0)]
            known = {
                option
                for parameter in command.params
                for option in (*parameter.opts, *parameter.secondary_opts)
            }
            assert {word for word in words if word.startswith("--")} <= known, line


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", (ROOT / page).read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings
        ], anchor
