"""Says where a total went, and what would lower it."""

from pathlib import Path
from typing import Any

from token_budget.store.log_index import Sums

BUDGETS_TOKENS = (50_000, 100_000, 200_000)
"""The index has a column for the saving at each."""
SUMMARY_TOKENS = 4_000

_WORTH_ADVICE_SHARE = 0.03
_ASSUMPTIONS = (
    "Each conversation is cut to half the budget whenever it passes it, but never below its first prompt. "
    "A cut pays for a summary of "
    f"{SUMMARY_TOKENS:,} tokens, and for caching the rest anew. The agent is assumed to work as before and to read "
    "nothing again, so the real saving is less."
)
_AGAINST_MISSES = {
    "idle": "came from pauses longer than the cache lasts. Compact or start afresh before a break, or turn on the "
    "client's longer cache lifetime.",
    "changed_prefix": "came with no pause, so the start of the prompt changed or the provider dropped it early. "
    "Avoid switching tools, MCP servers, instructions or the thinking level within a conversation.",
    "changed_model": "came from switching models, each of which has its own cache. Switch between conversations, or "
    "just after a compaction.",
}


def explained(total: Sums, config_path: Path) -> dict[str, Any]:
    """The parts of a report that go beyond the totals."""
    parts = ("cache_read", "cache_write", "fresh_input", "output", "other")
    misses = [
        {"cause": cause, "requests": getattr(total, f"{cause}_misses"), **_share(total, f"{cause}_usd", "cost_usd")}
        for cause in _AGAINST_MISSES
    ]
    savings = [
        {"budget_tokens": budget, **_share(total, f"saved_at_{budget // 1_000}k_usd", "saved_usd")}
        for budget in BUDGETS_TOKENS
    ]
    advice = [
        f"Cache misses of ${miss['cost_usd']:,.2f} {_AGAINST_MISSES[miss['cause']]}"
        for miss in sorted(misses, key=lambda miss: -miss["cost_usd"])
        if miss["percent"] >= _WORTH_ADVICE_SHARE * 100
    ]
    return {
        "shares": [{"part": part, **_share(total, f"{part}_usd", "cost_usd")} for part in parts],
        "side_calls_usd": usd(total.side_calls_usd),
        "cache_misses": misses,
        "lower_budgets": savings,
        "lower_budget_assumptions": _ASSUMPTIONS,
        "advice": [*_budget_advice(savings, config_path), *advice],
    }


def usd(amount: float) -> float:
    """To a billionth of a dollar, which removes the noise of floating-point sums."""
    return round(amount, 9) + 0.0


def _share(total: Sums, field: str, name: str) -> dict[str, Any]:
    amount = getattr(total, field)
    return {name: usd(amount), "percent": round(100 * amount / total.cost_usd, 1) + 0.0 if total.cost_usd else 0.0}


def _budget_advice(savings: list[dict[str, Any]], config_path: Path) -> list[str]:
    """The largest budget that gets most of the best saving, since every cut also loses detail."""
    best_usd = max(saving["saved_usd"] for saving in savings)
    for saving in reversed(savings):
        if saving["saved_usd"] >= best_usd * 2 / 3 and saving["percent"] >= _WORTH_ADVICE_SHARE * 100:
            return [
                f"Compacting at {saving['budget_tokens']:,} tokens would have saved about ${saving['saved_usd']:,.2f}. "
                f"With a plugin installed, set budget_tokens = {saving['budget_tokens']} under [live] in {config_path}."
            ]
    return []
