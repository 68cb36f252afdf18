"""A table of well-known models."""

import re
from datetime import UTC, datetime

from token_budget.core.errors import UnknownModelError
from token_budget.models.catalog import listings, table_description
from token_budget.models.profile import resolve_model
from token_budget.pricing.rates import price_list
from token_budget.runtime.config import Config

_TABLE_FAMILIES = {
    "anthropic": r"claude-[a-z]+-(?:4-[5-9]|[5-9]).*",
    "openai": r"gpt-(?:4o|4\.1|[5-9](?:\.\d)?)(?:-(?:mini|nano|sol|luna|terra|astra))?|o3|o4-mini",
    "google": r"gemini-(?:2\.5|[3-9](?:\.\d)?)-(?:pro|flash|flash-lite)(?:-preview)?",
}


def model_table(config: Config) -> str:
    """Markdown: today's rates and input limits of the user's own models and the best-known ones."""
    names = [
        listing.id
        for provider, family in _TABLE_FAMILIES.items()
        for listing in listings(provider)
        if re.fullmatch(family, listing.id)
    ]
    now = datetime.now(UTC)
    return "\n".join(
        [
            f"USD per million tokens on {now.date()} ({table_description()}). `estimate_cost` knows more models.",
            "",
            "| Model | Input limit | Input | Cache read | Cache write | Output | Dearer above |",
            "|---|---|---|---|---|---|---|",
            *(_table_row(name, config, now) for name in dict.fromkeys([*config.models, *names])),
        ]
    )


def _table_row(model: str, config: Config, now: datetime) -> str:
    window = resolve_model(model, config).context_window
    cells = [model, f"{window:,}" if window else "unknown"]
    try:
        prices = price_list(model, config, now)
    except UnknownModelError:
        cells += ["unknown", "", "", "unknown", ""]
    else:
        rates = (prices.rates.get(f"{unit}_mtok") for unit in ("input", "cache_read", "cache_write", "output"))
        cells += [f"{rate.base.normalize():f}" if rate else "" for rate in rates]
        cells.append(", ".join(f"{threshold:,}" for threshold in prices.thresholds))
    return f"| {' | '.join(cells)} |"
