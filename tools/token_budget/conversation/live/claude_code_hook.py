"""Holds Claude Code to its caps through ordinary hooks, where the mod may not run. They cannot compact."""

from pathlib import Path

from token_budget.core.transcript import Json
from token_budget.runtime.workspace import Workspace
from token_budget.spend.conversations import ConversationGuard

CAP_COMMAND = "/token-budget:cap"
_NO_MOD = (
    "token-budget: the mod is not running, so nothing is compacted or shrunk, and caps hold only between prompts. "
    "Run `token-budget install claude-code`, unless your administrator forbids mods."
)


def answer_hook(event: Json, workspace: Workspace) -> Json | None:
    name = event["hook_event_name"]
    if name not in ("UserPromptSubmit", "PreToolUse"):
        return None
    log = Path(event["transcript_path"])
    guard = ConversationGuard(workspace, log.stem, log, CAP_COMMAND)
    if name == "UserPromptSubmit":
        # A cap is set here, where only the person can speak, so that the model cannot lift it.
        if reason := guard.answer_prompt(event.get("prompt", "")) or guard.check().reason:
            return {"decision": "block", "reason": f"token-budget: {reason}"}
        return None if log.exists() else {"systemMessage": _NO_MOD}  # The log appears after the first prompt.
    if not (reason := guard.check().reason):
        return None
    denial = {"hookEventName": name, "permissionDecision": "deny", "permissionDecisionReason": reason}
    return {"continue": False, "stopReason": f"token-budget: {reason}", "hookSpecificOutput": denial}
