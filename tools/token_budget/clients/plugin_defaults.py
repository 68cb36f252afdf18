"""When an installed plugin cuts, and down to what, unless the config says otherwise."""

from pathlib import Path
from typing import TYPE_CHECKING

from token_budget.clients.folders import claude_home, cline_home

if TYPE_CHECKING:
    from token_budget.runtime.config import Config

BUDGET_TOKENS = 125_000
"""The largest budget in benchmarks/live_replay.py that costs less than Claude Code's own default at every window."""
TARGET_SHARE = 0.3


def plugin_paths() -> dict[str, Path]:
    """Where `install` puts each client's plugin. One in Claude Code's skills folder needs no entry in the settings."""
    return {"claude-code": claude_home() / "skills/token-budget", "cline": cline_home() / "plugins/token-budget.js"}


def plugin_budget_tokens(client: str, config: "Config") -> int | None:
    """None where the plugin is not installed. The client's own trigger applies if it comes first."""
    path = plugin_paths().get(client)
    return (config.live.budget_tokens or BUDGET_TOKENS) if path and path.exists() else None
