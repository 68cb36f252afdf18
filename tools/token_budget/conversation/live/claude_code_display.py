"""The text of the mod's status entry and slash commands, from the client's own figures."""

from collections import Counter
from datetime import datetime

from token_budget.clients.fields import as_time
from token_budget.conversation.live.plugin import against_cap
from token_budget.core.transcript import Json
from token_budget.spend.verdict import Verdict

_LIMIT_NAMES = {"five_hour": "5-hour limit", "seven_day": "7-day limit", "spend_limit": "spend limit"}
_LARGEST = 5


def status(usage: Json, tokens: int | None, trigger_tokens: int | None, verdict: Verdict) -> str:
    most = trigger_tokens or usage["context"]["window"]
    parts = [f"context {tokens / most:.0%} of {most / 1000:,.0f}k" if tokens else f"context up to {most / 1000:,.0f}k"]
    parts.append(against_cap(verdict.spent_usd, verdict.cap_usd))
    if verdict.daily_cap_usd is not None:
        parts.append(f"today {against_cap(verdict.daily_usd, verdict.daily_cap_usd)}")
    parts += (f"{_limit_name(limit)} {limit['percentUsed']:.0f}%" for limit in usage["rateLimits"])
    return " · ".join(parts)


def compacted(tokens_before: int, tokens_after: int, is_archived: bool) -> str:
    sizes = f"Compacted from about {tokens_before / 1000:,.0f}k tokens to {tokens_after / 1000:,.0f}k."
    return f"{sizes} Claude can recall the rest." if is_archived else sizes


def spend(usage: Json, verdict: Verdict) -> str:
    lines = [f"This conversation has cost {against_cap(verdict.spent_usd, verdict.cap_usd)}, at API prices."]
    if verdict.cap_usd is None:
        lines.append("It has no cap. Set one with /token-budget:cap DOLLARS.")
    lines.append(f"Today, in all conversations: {against_cap(verdict.daily_usd, verdict.daily_cap_usd)}.")
    for limit in usage["rateLimits"]:
        resets = as_time(limit.get("resetsAt"))
        when = f", and resets {datetime.fromtimestamp(resets):%a %H:%M}" if resets else ""
        lines.append(f"The {_limit_name(limit)} is {limit['percentUsed']:.0f}% used{when}.")
    return "\n".join([*lines, *filter(None, [verdict.reason])])


def context(breakdown: Json, trigger_tokens: int | None) -> str:
    when = f"It is compacted at {trigger_tokens:,}." if trigger_tokens else "Automatic compaction is off."
    lines = [f"The context holds about {breakdown['totalTokens']:,} tokens. {when}"]
    servers: Counter[str] = Counter()
    for tool in breakdown["mcpTools"]:
        servers[tool["serverName"]] += tool["tokens"] if tool.get("isLoaded", True) else 0
    calls = breakdown.get("messageBreakdown", {}).get("toolCallsByType", [])
    details = {
        "mcp_tools": servers,
        "messages": Counter({call["name"]: call["callTokens"] + call["resultTokens"] for call in calls}),
    }
    for row in sorted(
        (row for row in breakdown["categories"] if row["kind"] == "used"), key=lambda row: -row["tokens"]
    ):
        largest = (+details.get(row.get("id"), Counter())).most_common(_LARGEST)
        detail = ", ".join(f"{name} {tokens:,}" for name, tokens in largest)
        lines.append(f"{row['name']}: {row['tokens']:,}" + (f" ({detail})" if detail else ""))
    return "\n".join(lines)


def _limit_name(limit: Json) -> str:
    return _LIMIT_NAMES.get(limit["kind"]) or str(limit["kind"]).replace("_", " ")
