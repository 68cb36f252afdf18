"""The examples in the README and the manual run, and print what they show."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from token_budget.runtime.config import Config
from token_budget.strategies.registry import reference

PROJECT = Path(__file__).parents[2]
PAGES = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]


def blocks(language):
    return [
        pytest.param(block, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, block in enumerate(
            re.findall(f"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
        )
    ]


@pytest.fixture(autouse=True)
def in_a_clone(tmp_path, monkeypatch):
    shutil.copytree(PROJECT / "examples", tmp_path / "examples", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.parametrize("block", blocks("python"))
def test_python_examples_run(block):
    exec(block, {"__name__": "example"})


@pytest.mark.parametrize("block", blocks("console"))
def test_commands_succeed_and_print_the_lines_shown(block):
    for example in block.replace("\\\n", "").split("$ token-budget")[1:]:
        arguments, *shown = example.splitlines()
        done = subprocess.run(f"token-budget{arguments}", shell=True, capture_output=True, stdin=subprocess.DEVNULL)
        assert done.returncode == 0, done.stderr
        printed = done.stdout.decode().splitlines()
        assert [line for line in shown if line not in (*printed, "...")] == []


@pytest.mark.parametrize("block", blocks("toml"))
def test_config_examples_are_valid(block):
    settings = tomllib.loads(block)
    settings.pop("mcp_servers", None)
    Config.model_validate(settings)


def test_the_example_registration_starts_the_server():
    entry = json.loads((PROJECT / "mcp.json.example").read_text())["mcpServers"]["token-budget"]
    command = [Path(entry["command"]).name, *entry["args"]]
    server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    server.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
    server.stdin.flush()
    assert json.loads(server.stdout.readline())["id"] == 1
    server.communicate(timeout=60)
    assert server.returncode == 0


def test_the_table_of_strategies_is_the_servers_own():
    assert reference() in (PROJECT / "docs" / "strategies.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
