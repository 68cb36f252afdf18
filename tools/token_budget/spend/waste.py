"""What cache misses cost, and what a lower context budget would have saved. Both go by the logged sizes alone."""

from typing import Any

from msgspec import defstruct

from token_budget.clients.bill import BilledReply
from token_budget.spend.advice import BUDGETS_TOKENS, SUMMARY_TOKENS
from token_budget.spend.reply_rates import Rates
from token_budget.store.log_index import Sums

_LEAST_MISS_TOKENS = 2_048
_LEAST_MISS_SHARE = 0.05
_COMPACTED_SHARE = 0.8
"""A prompt below this share of the last one was compacted or cleared, which is no accident.
A cut that cannot get below this share of the budget is not made."""

Row: Any = defstruct("Row", [(name, float, 0) for name in Sums._fields], gc=False)
"""`Sums` that can be added to."""


class Requests:
    """Follows one agent's requests, each of which should find the one before it in the cache."""

    def __init__(self, first: BilledReply) -> None:
        self._last = first
        self._lasts_an_hour = bool(first.hour_write_tokens)
        self._has_read_cache = bool(first.cache_read_tokens)
        self._fixed_tokens = first.prompt_tokens
        """The smallest prompt so far, which stands for the instructions and tools that no cut can remove."""
        self._removed_tokens = [0] * len(BUDGETS_TOKENS)
        """For each budget, by how much its cuts would have made the prompt smaller."""

    def add(self, reply: BilledReply, rates: Rates, uncached_usd: float, row: Any) -> None:
        """`uncached_usd` is what was paid for the part of the prompt that was not read from the cache."""
        last, prompt, read = self._last, reply.prompt_tokens, reply.cache_read_tokens
        uncached_rate = uncached_usd / (prompt - read) if prompt > read else rates.cache_write
        if 0 < prompt < self._fixed_tokens:
            self._fixed_tokens = prompt
        if read:
            self._has_read_cache = True
        if last.prompt_tokens - read > _LEAST_MISS_TOKENS and prompt >= last.prompt_tokens * _COMPACTED_SHARE:
            self._add_miss(reply, rates, uncached_rate, row)
        if prompt > BUDGETS_TOKENS[0] or any(self._removed_tokens):
            self._add_savings(reply, rates, uncached_rate, row)
        if reply.cache_write_tokens:
            self._lasts_an_hour = bool(reply.hour_write_tokens)
        self._last = reply

    def _add_miss(self, reply: BilledReply, rates: Rates, uncached_rate: float, row: Any) -> None:
        last = self._last
        if rates.cache_write > rates.input or not self._has_read_cache:
            cached = last.cache_read_tokens + last.cache_write_tokens
        else:  # Such a provider caches every prompt unasked, and reports no writes.
            cached = last.prompt_tokens
        missed = min(cached, reply.prompt_tokens) - reply.cache_read_tokens
        usd = missed * (uncached_rate - rates.cache_read)
        if missed <= max(_LEAST_MISS_TOKENS, cached * _LEAST_MISS_SHARE) or usd <= 0:
            return
        if reply.at - last.at > (3_600 if self._lasts_an_hour else rates.cache_seconds):
            row.idle_misses += 1
            row.idle_usd += usd
        elif reply.model != last.model:
            row.changed_model_misses += 1
            row.changed_model_usd += usd
        else:
            row.changed_prefix_misses += 1
            row.changed_prefix_usd += usd

    def _add_savings(self, reply: BilledReply, rates: Rates, uncached_rate: float, row: Any) -> None:
        prompt, read = reply.prompt_tokens, reply.cache_read_tokens
        shrunk_by = self._last.prompt_tokens - prompt
        saved_usd = [0.0] * len(BUDGETS_TOKENS)
        for place, budget in enumerate(BUDGETS_TOKENS):
            if not (removed := self._removed_tokens[place]) and prompt <= budget:
                continue
            if shrunk_by > 0:  # The client has now removed some of that itself.
                removed = max(0, removed - shrunk_by)
            if (
                prompt - removed > budget
                and (floor := self._fixed_tokens + SUMMARY_TOKENS) <= budget * _COMPACTED_SHARE
            ):
                kept = max(budget // 2, floor)
                old_rate = rates.cache_read if self._has_read_cache else rates.input
                write_rate = rates.hour_write if self._lasts_an_hour else rates.cache_write
                summary_usd = (prompt - removed) * old_rate + SUMMARY_TOKENS * rates.output
                saved_usd[place] = -summary_usd - kept * (write_rate - old_rate)
                removed = prompt - kept
            if removed > read:
                saved_usd[place] += read * rates.cache_read + (removed - read) * uncached_rate
            elif removed:
                saved_usd[place] += removed * rates.cache_read
            self._removed_tokens[place] = removed
        row.saved_at_50k_usd += saved_usd[0]
        row.saved_at_100k_usd += saved_usd[1]
        row.saved_at_200k_usd += saved_usd[2]
