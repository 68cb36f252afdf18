"""`token-budget hook`: one event of Claude Code's on standard input, and the answer, if any, on standard output."""

import argparse
import json
import os
import sys
from pathlib import Path

from token_budget.conversation.live.claude_code_hook import answer_hook
from token_budget.runtime.workspace import Workspace


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(handler=_run)


def _run(options: argparse.Namespace) -> int:
    try:
        project = Path(
            os.environ.get("CLAUDE_PROJECT_DIR", ".")
        ).absolute()  # A hook runs wherever the shell has moved.
        answer = answer_hook(json.loads(sys.stdin.buffer.read()), Workspace(project=project))
    except Exception as error:
        print(f"token-budget: the hook checked no cap. {error}", file=sys.stderr)
        return 1  # The client shows the message and carries on. Only 2 would block.
    if answer:
        print(json.dumps(answer))
    return 0
