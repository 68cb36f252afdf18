"""Makes Claude Code compact at a given size. A mod cannot start a compaction in the middle of a turn itself."""

from token_budget.clients.windows import (
    CLAUDE_BUFFER_TOKENS,
    CLAUDE_LEAST_WINDOW_TOKENS,
    CLAUDE_OUTPUT_TOKENS,
    claude_trigger_tokens,
)
from token_budget.core.transcript import Json


def own_trigger_tokens(breakdown: Json, percent: str | None) -> int | None:
    """Where the client would compact without us. None if the person has turned that off."""
    threshold: int | None = breakdown.get("autoCompactThreshold")  # It leaves the percentage out.
    return threshold and min(threshold, claude_trigger_tokens(breakdown["rawMaxTokens"], percent))


def trigger_variables(tokens: int) -> Json:
    """The values of CLAUDE_CODE_AUTO_COMPACT_WINDOW and CLAUDE_AUTOCOMPACT_PCT_OVERRIDE."""
    if tokens + CLAUDE_BUFFER_TOKENS >= CLAUDE_LEAST_WINDOW_TOKENS:
        return {"window": str(tokens + CLAUDE_BUFFER_TOKENS), "percent": None}
    percent = 100 * tokens / (CLAUDE_LEAST_WINDOW_TOKENS - CLAUDE_OUTPUT_TOKENS)
    return {"window": str(CLAUDE_LEAST_WINDOW_TOKENS), "percent": f"{percent:f}"}
