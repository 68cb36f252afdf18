"""`token-budget install` and `uninstall`."""

import argparse
import json
import subprocess
import sys

from token_budget.clients.installing import CLIENTS, MODULE, plan_changes
from token_budget.core.errors import FileError

# A client starts it inside the user's project, whose modules and PYTHONPATH must not shadow ours.
_COMMAND = [sys.executable, "-E", "-P", "-m", MODULE]
_GREETING = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "initialize",
    "params": {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "install", "version": "1"}},
}
_START_SECONDS = 60


def add_options(parser: argparse.ArgumentParser) -> None:
    """For both commands."""
    parser.add_argument("client", type=str.lower, choices=CLIENTS)
    parser.add_argument("--dry-run", action="store_true", help="Show the changes, and make none")
    parser.set_defaults(handler=_run, installs=not parser.prog.endswith("uninstall"))


def _run(options: argparse.Namespace) -> int:
    changes = plan_changes(options.client, _COMMAND if options.installs else None)
    lines = []
    for path, text in changes.files.items():
        verb = "remove" if text is None else "change" if path.exists() else "create"
        lines.append(f"Would {verb} {path}" if options.dry_run else f"{verb.capitalize()}d {path}")
    if not options.dry_run:
        if options.installs:
            _check_start(options.client)
        changes.apply()
    print(*lines or [f"Nothing to change in {changes.home}."], *changes.notes, sep="\n")
    if options.installs and not options.dry_run:
        print(f"The server starts, with {sys.executable}. New {options.client} sessions will use it.")
    return 0


def _check_start(client: str) -> None:
    """Before anything is written, so that a client is never pointed at a command that fails."""
    _expect(["serve"], json.dumps(_GREETING), '"serverInfo"')
    if client != "codex":
        _expect(["plugin", client], "{}", '"is_capped"')


def _expect(arguments: list[str], line: str, wanted: str) -> None:
    command = [*_COMMAND, *arguments]
    try:
        done = subprocess.run(command, input=f"{line}\n".encode(), capture_output=True, timeout=_START_SECONDS)
    except subprocess.TimeoutExpired:
        raise FileError(f"`{' '.join(command)}` did not answer, so nothing was changed.") from None
    if wanted.encode() not in done.stdout:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise FileError(f"`{' '.join(command)}` does not start, so nothing was changed: {cause}")
