"""What a compaction saves, net of the prompt cache that it throws away."""

import math
from decimal import Decimal

from token_budget.core.errors import UnknownModelError
from token_budget.pricing.cost import cost_of
from token_budget.pricing.rates import price_list
from token_budget.pricing.usage import Usage
from token_budget.runtime.config import Config
from token_budget.runtime.replies import Reply, Usd


class CacheSaving(Reply):
    saving_per_turn_usd: Usd
    """What each request saves by reading a shorter history from the cache."""
    cache_loss_usd: Usd
    """Paid once, for caching again all that follows the first edit."""
    break_even_turn: int | None
    """The request by which the savings cover the loss; 1 is the next. None if they never do."""


def cache_saving(
    model: str, config: Config, tokens_before: int, tokens_after: int, unchanged_prefix_tokens: int
) -> CacheSaving | None:
    """Assumes that the old history is in the cache, which is the worst case for compacting. None without a price."""
    try:
        prices = price_list(model, config)
    except UnknownModelError:
        return None

    def request_usd(tokens: int, cached_tokens: int) -> Decimal:
        usage = Usage(tokens, cache_read_tokens=cached_tokens, cache_write_tokens={None: tokens - cached_tokens})
        return cost_of(usage, prices).total_usd

    warm_usd = request_usd(tokens_after, tokens_after)
    saving_usd = request_usd(tokens_before, tokens_before) - warm_usd
    loss_usd = request_usd(tokens_after, min(unchanged_prefix_tokens, tokens_before, tokens_after)) - warm_usd
    return CacheSaving(
        saving_per_turn_usd=saving_usd,
        cache_loss_usd=loss_usd,
        break_even_turn=max(1, math.ceil(loss_usd / saving_usd)) if saving_usd > 0 else None,
    )
