"""The `token-budget` command. A subcommand imports only what it needs."""

import argparse
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from token_budget import TOOL_NAMES, TokenBudgetError

_TOOL_SUMMARIES = {
    "count_tokens": ("count", "Count a history, text or files, and say how full the window is"),
    "estimate_cost": ("cost", "Price a request, or forecast a loop"),
    "annotate_groups": ("annotate", "Show what fills a context"),
    "compact_messages": ("compact", "Shrink a history to a budget"),
    "recall": (None, "Fetch or search what compaction removed"),
    "read_excerpt": ("excerpt", "Read a file or log within a budget"),
    "record_usage": ("record", "Add a reply's usage to the ledger"),
    "check_spend": ("spend", "Total a run or a client's log, and check the caps"),
}
_OTHER_COMMANDS = {
    "install": ("cli.install", "Add the server and the plugin to Claude Code, Cline or Codex"),
    "uninstall": ("cli.install", "Take them out again"),
    "report": ("cli.report", "Total the spend in all of the clients' logs"),
    "cap": ("cli.cap", "Show or set the caps that the plugins enforce"),
    "purge": ("cli.purge", "Erase the text that is stored for this project"),
    "plugin": ("plugins.process", "Run by an installed plugin"),
    "hook": ("plugins.hook", "Run by the Claude Code plugin where mods are forbidden"),
}
"""Each module has an `add_options` that sets the handler."""


def main(arguments: Sequence[str] | None = None) -> int:
    # A history is 100,000s of small objects without cycles. At the default threshold the collector scans them again
    # and again, which takes a third of the time.
    gc.set_threshold(100_000)
    arguments = sys.argv[1:] if arguments is None else arguments
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    try:
        options = _parser(arguments[0] if arguments else "").parse_args(arguments)
        status: int = options.handler(options)
        sys.stdout.flush()
    except TokenBudgetError as error:
        print(f"token-budget: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        if not isinstance(error, BrokenPipeError):
            print(f"token-budget: {error}", file=sys.stderr)
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or Python's last flush fails again.
        return 1
    return status


def _parser(chosen: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="token-budget", description="Keep LLM agents inside their budgets.")
    parser.add_argument("--version", action="store_true", help="Print the version")
    parser.set_defaults(
        handler=lambda options: _version() if options.version else parser.error("a command is required")
    )
    commands = parser.add_subparsers(metavar="COMMAND")

    serve = commands.add_parser("serve", help="Run the MCP server on standard input and output")
    serve.add_argument("--root", type=Path, action="append", default=[], help="Another folder to allow; repeatable")
    serve.set_defaults(handler=_serve)

    for name in TOOL_NAMES:
        short, summary = _TOOL_SUMMARIES[name]
        command = commands.add_parser(name, aliases=[short] if short else [], help=summary, allow_abbrev=False)
        commands.choices[name.replace("_", "-")] = command
        if commands.choices.get(chosen) is command:
            from token_budget_server.cli.tool_commands import add_options

            add_options(command, name)

    for name, (module, summary) in _OTHER_COMMANDS.items():
        command = commands.add_parser(name, help=summary, allow_abbrev=False)
        if name == chosen:
            importlib.import_module(f"token_budget_server.{module}").add_options(command)

    download = commands.add_parser("download", help="Fetch a tiktoken vocabulary that is not built in")
    download.add_argument("encoding", help="Such as p50k_base")
    download.set_defaults(handler=_download)
    return parser


def _version() -> int:
    from importlib.metadata import version

    print(version("token-budget-mcp"))
    return 0


def _serve(options: argparse.Namespace) -> int:
    from token_budget_server.mcp.app import serve
    from token_budget_server.mcp.roots import served_workspace

    serve(served_workspace(options.root))
    return 0


def _download(options: argparse.Namespace) -> int:
    from token_budget.counting.encodings import download_encoding
    from token_budget.runtime.workspace import Workspace

    print(f"Saved {download_encoding(options.encoding, Workspace())}.")
    return 0
