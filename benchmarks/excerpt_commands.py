"""Runs everyday commands in this repository, and shows what the hook would give the model for each."""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

import numpy

from token_budget.counting.counters import text_counter
from token_budget.excerpts.tool_output import shrunken_output
from token_budget.runtime.workspace import Workspace

CLIENT_LIMIT_CHARS = 30_000
"""Past this, Claude Code shows only a preview of a command's output."""
COMMANDS = (
    "grep -rn --include=*.py budget_tokens tools",
    "grep -rn --include=*.py import tools server tests",
    "rg --heading -n -C2 workspace tools",
    "git ls-files",
    "find $PACKAGES/numpy",
    "ls -lR $PACKAGES/pygments",
    "ls -l /usr/bin",
    "tree $PACKAGES/pygments $PACKAGES/rich $PACKAGES/mcp",
    "du -a $PACKAGES/pydantic $PACKAGES/mcp $PACKAGES/rich $PACKAGES/pypdf",
    "git log",
    "git log --stat",
    "git log -p -8",
    "git diff HEAD~20",
    "pip inspect",
    "pip list --verbose --format json",
    "dpkg -l",
    "ruff check --no-cache --select ALL --output-format concise tools",
    "ruff check --no-cache --select ALL --output-format json tools/token_budget/core",
    "pytest -vv -p no:cacheprovider tests/framing",
    "python -m pydoc argparse",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commands", nargs="*", default=COMMANDS)
    parser.add_argument("--show", action="store_true", help="print each replacement")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"TOKEN_BUDGET_HOME": folder, "PACKAGES": str(Path(numpy.__file__).parents[1])}
        workspace = Workspace(project=Path(folder), archive=True)
        counter = text_counter(workspace.config.model, workspace)
        print("| Command | Tokens | After the hook |\n|---|---|---|")
        for command in options.commands:
            run = subprocess.run(command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            text = run.stdout.decode(errors="replace")
            shrunken = shrunken_output(
                "Bash",
                {"command": command},
                text,
                workspace=workspace,
                failed=run.returncode != 0,
                cut_by_client=len(text) > CLIENT_LIMIT_CHARS,
            )
            before, after = counter.count([text, shrunken or ""])
            print(f"| `{command}` | {before:,} | {f'{after:,}' if shrunken else 'unchanged'} |")
            if options.show and shrunken:
                print(shrunken)


if __name__ == "__main__":
    main()
