"""`token-budget plugin CLIENT`: the process that a client's shim keeps running.

Each line of standard input is an event: `{event, session: {id, project, log}, ...}`. Each gets one line in reply:
`{is_capped, answer?, notice?}`. Without `answer` the shim changes nothing. It shows `notice` to the person. If this
process cannot be reached and the last reply had `is_capped`, the shim sends no request.
"""

import argparse
import json
import sys

from token_budget.conversation.live.claude_code import ClaudeCodePlugin
from token_budget.conversation.live.cline import ClinePlugin
from token_budget.runtime.disk_cache import allow_writing
from token_budget.runtime.workspace import Workspace

_PLUGINS = {"claude-code": ClaudeCodePlugin, "cline": ClinePlugin}


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("client", choices=_PLUGINS)
    parser.set_defaults(handler=_serve)


def _serve(options: argparse.Namespace) -> int:
    allow_writing()
    plugin = _PLUGINS[options.client](Workspace(archive=True))
    replies, sys.stdout = sys.stdout, sys.stderr  # A library that prints must not break the protocol.
    for line in sys.stdin.buffer:
        print(json.dumps(plugin.reply(json.loads(line))), file=replies, flush=True)
        plugin.warm_up()
    return 0
