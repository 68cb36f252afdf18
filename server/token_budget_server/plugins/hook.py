"""Answers Claude Code's hooks for the plugin. It runs around every tool call, so it imports only what a call needs."""

import json
import os
import sys
from dataclasses import replace
from pathlib import Path

from token_budget import TOOL_NAMES
from token_budget.clients.claude_code.output import shrunken_output
from token_budget.core.transcript import Json
from token_budget.runtime.workspace import Workspace
from token_budget.spend.guard import SpendGuard, requested_cap

_OUR_TOOLS = "mcp__plugin_token-budget_token-budget__"


def run_hook(workspace: Workspace) -> int:
    """Read one event from standard input, and print the answer if there is one. Without one, nothing changes."""
    if project := os.environ.get("CLAUDE_PROJECT_DIR"):  # A hook runs wherever the shell has moved to.
        workspace = replace(workspace, project=Path(project))
    try:
        answer = answer_event(json.loads(sys.stdin.buffer.read()), workspace)
    except Exception as error:
        print(f"token-budget: the hook changed nothing, and checked no cap. {error}", file=sys.stderr)
        return 1  # The client shows the message and carries on. Only 2 would block.
    if answer:
        print(json.dumps(answer))
    return 0


def answer_event(event: Json, workspace: Workspace) -> Json | None:
    match event.get("hook_event_name"):
        case "UserPromptSubmit":
            return _before_prompt(event, SpendGuard(Path(event["transcript_path"]), workspace))
        case "PreToolUse":
            return _before_call(event, SpendGuard(Path(event["transcript_path"]), workspace))
        case "PostToolUse" if event["tool_name"].rpartition("__")[2] not in TOOL_NAMES:
            output = shrunken_output(event, workspace)
            return None if output is None else _specific(event, updatedToolOutput=output)
    return None


def _before_prompt(event: Json, guard: SpendGuard) -> Json | None:
    """A cap is set here, where only the person can speak, so that the model cannot lift it."""
    cap_usd = requested_cap(event.get("prompt", ""))
    reason = guard.stop_reason() if cap_usd is None else guard.set_cap(cap_usd)
    return {"decision": "block", "reason": reason} if reason else None


def _before_call(event: Json, guard: SpendGuard) -> Json | None:
    if reason := guard.stop_reason():
        denial = _specific(event, permissionDecision="deny", permissionDecisionReason=reason)
        return {"continue": False, "stopReason": reason, **denial}
    if not event["tool_name"].startswith(_OUR_TOOLS):
        return None
    arguments = event["tool_input"]
    if arguments.get("transcript") != "current":
        return None
    known = {"transcript": event["transcript_path"]}
    if event["tool_name"].endswith("check_spend") and (cap_usd := guard.cap_usd):
        known["run_cap_usd"] = arguments.get("run_cap_usd", float(cap_usd))
    return _specific(event, updatedInput=arguments | known)


def _specific(event: Json, **fields: object) -> Json:
    return {"hookSpecificOutput": {"hookEventName": event["hook_event_name"], **fields}}
