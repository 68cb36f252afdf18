"""The prompt size at which each client compacts, which is often far below the model's window."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from token_budget.clients.fields import as_count, as_object
from token_budget.clients.folders import claude_home
from token_budget.clients.log import ClientLog
from token_budget.clients.plugin_defaults import plugin_budget_tokens
from token_budget.core.errors import TokenBudgetError
from token_budget.core.transcript import Json
from token_budget.models.profile import Model
from token_budget.runtime.files import read_bytes
from token_budget.runtime.json_files import parse_document
from token_budget.runtime.workspace import Workspace

# As `/context` shows in Claude Code 2.1.358.
CLAUDE_BUFFER_TOKENS = 33_000
"""It compacts this far below its compaction window."""
CLAUDE_OUTPUT_TOKENS = 20_000
"""CLAUDE_AUTOCOMPACT_PCT_OVERRIDE is a percentage of the window less this."""
CLAUDE_LEAST_WINDOW_TOKENS = 100_000
_CLAUDE_STANDARD_TOKENS, _CLAUDE_DEFAULT_LONG_TOKENS = 200_000, 400_000
_FIRST_LONG_BY_DEFAULT = (4, 7)

# The defaults in each client's source. Codex logs 95% of its window, and compacts at 90% of the whole.
_TRIGGER_SHARES = {"codex": 90 / 95, "cline": 0.9, "gemini-cli": 0.5, "qwen-code": 0.7}
_CODEX_USUAL_TOKENS = 258_400


class ClientWindow(NamedTuple):
    tokens: int
    compacts_at_tokens: int


def client_window(log: ClientLog, model: Model, workspace: Workspace) -> ClientWindow | None:
    """None where the window is unknown, or the client is set never to compact."""
    if log.client == "claude-code":
        window = _claude_window(log, model, _claude_settings(workspace.project))
    else:
        window = _window_by_share(log, model)
    if window and (budget_tokens := plugin_budget_tokens(log.client, workspace.config)):
        return ClientWindow(window.tokens, min(window.compacts_at_tokens, budget_tokens))
    return window


def _window_by_share(log: ClientLog, model: Model) -> ClientWindow | None:
    tokens = log.window_tokens or model.context_window
    if tokens and log.client == "codex" and not log.window_tokens:
        tokens = min(tokens, _CODEX_USUAL_TOKENS)
    return ClientWindow(tokens, round(tokens * _TRIGGER_SHARES[log.client])) if tokens else None


def claude_trigger_tokens(window_tokens: int, percent: object) -> int:
    tokens = window_tokens - CLAUDE_BUFFER_TOKENS
    with suppress(ValueError):
        if 0 < (share := float(str(percent)) / 100) <= 1:
            return min(tokens, int((window_tokens - CLAUDE_OUTPUT_TOKENS) * share))
    return tokens


def _claude_window(log: ClientLog, model: Model, settings: Json) -> ClientWindow | None:
    variables = {**os.environ, **settings["env"]}

    def is_on(name: str) -> bool:
        return str(variables.get(name)).lower() in ("1", "true", "yes", "on")

    if is_on("DISABLE_AUTO_COMPACT") or is_on("DISABLE_COMPACT") or settings.get("autoCompactEnabled") is False:
        return None
    is_long = model.maker == "anthropic" and (model.version or (0, 0)) >= _FIRST_LONG_BY_DEFAULT
    usual = model.context_window if is_long and not is_on("CLAUDE_CODE_DISABLE_1M_CONTEXT") else None
    largest = model.settings.context_window or log.window_tokens or usual or _CLAUDE_STANDARD_TOKENS
    own = as_object(as_object(settings.get("modelSettings")).get(model.name))
    chosen = (variables.get("CLAUDE_CODE_AUTO_COMPACT_WINDOW"), *(s.get("autoCompactWindow") for s in (own, settings)))
    wanted = next(filter(None, map(as_count, chosen)), _CLAUDE_DEFAULT_LONG_TOKENS)
    tokens = min(largest, max(wanted, CLAUDE_LEAST_WINDOW_TOKENS))
    if log.reported and log.reported.prompt_tokens > tokens:  # It did not compact there, so it has other settings.
        tokens = largest
    trigger = claude_trigger_tokens(tokens, variables.get("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE"))
    return ClientWindow(tokens, min(trigger, log.auto_compacted_at_tokens or trigger))


def _claude_settings(project: Path) -> Json:
    """The user's, under the project's."""
    settings: Json = {"env": {}}
    for path in (claude_home() / "settings.json", *(project / f".claude/settings{s}.json" for s in ("", ".local"))):
        with suppress(TokenBudgetError):
            found = as_object(parse_document(read_bytes(path), str(path)).value)
            settings |= {**found, "env": settings["env"] | as_object(found.get("env"))}
    return settings
