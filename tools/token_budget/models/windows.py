"""How much input a model takes, by the catalog and its known mistakes."""

import re

from token_budget.models.lookup import find_listing
from token_budget.models.names import bare_model_name
from token_budget.runtime.disk_cache import cached_on_disk

# From GPT-5 on, 128,000 tokens of the window are for output alone.
_GPT_INPUT_LIMITS = {400_000: 272_000, 1_050_000: 922_000}
# Where genai-prices has another model's window, a rounded one or none, LiteLLM 1.115's model table gives it.
_CORRECTED_LIMITS = {
    r"gpt-5(?:[.-][12])?-chat.*": 128_000,
    r"gpt-5[.-]5(?:-pro)?(?:-20[\d-]+)?": 922_000,
    r"deepseek-(?:chat|reasoner)": 131_072,
}
_MISSING_LIMITS = {
    r"gemini-(?:2\.5-pro|2\.5-flash-preview|3(?:\.1)?-pro-preview)": 1_048_576,
    r"gpt-5-search-api|gpt-5\.6-cyber": 272_000,
    r"gpt-6(?:\.\d)?-.*": 922_000,
    r"mistral-(?:medium|small)-latest|ministral-8b-latest": 262_144,
}


@cached_on_disk("genai_prices")  # Importing it takes a third of the time of a small count.
def listed_window(name: str, maker_decides: bool) -> int | None:
    """With `maker_decides`, the maker's figure goes before that of a host that resells the model."""
    bare = bare_model_name(name)
    if corrected := _look_up(_CORRECTED_LIMITS, bare):
        return corrected
    # A reseller or a fine-tune has its own price, but the maker's window. A local server picks its own.
    hosted = find_listing(name)
    found = [hosted, find_listing(bare)] if hosted or maker_decides or bare.startswith("gpt-") else []
    for listing in filter(None, reversed(found) if maker_decides else found):
        if window := listing.window_tokens or _look_up(_MISSING_LIMITS, listing.id):
            return _GPT_INPUT_LIMITS.get(window, window) if "gpt-" in listing.id else window
    return None


def _look_up(limits: dict[str, int], name: str) -> int | None:
    return next((tokens for pattern, tokens in limits.items() if re.fullmatch(pattern, name)), None)
