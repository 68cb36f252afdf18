"""What one request costs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import NamedTuple

from token_budget.models.names import bare_model_name
from token_budget.pricing.rates import PriceList, price_list, unpriced
from token_budget.pricing.usage import Service, Usage
from token_budget.runtime.config import Config

_MILLION = 1_000_000
_THOUSAND = 1_000
_US_ONLY_FACTOR = Decimal("1.1")  # Anthropic's pricing page, "Data residency pricing".
_MEDIA_UNITS = {
    "input": ("input_{}_mtok", "input_mtok"),
    "cache_read": ("cache_{}_read_mtok", "cache_read_mtok", "input_{}_mtok", "input_mtok"),
    "output": ("output_{}_mtok", "output_mtok"),
}


class Charge(NamedTuple):
    quantity: int
    rate_usd: Decimal
    per: int

    @property
    def cost_usd(self) -> Decimal:
        return self.quantity * self.rate_usd / self.per


@dataclass(frozen=True)
class Cost:
    charges: Mapping[str, Charge]
    """By part: `input` (neither read from the cache nor written to it), `cache_read`, `output` and so on."""
    prices: PriceList

    @property
    def total_usd(self) -> Decimal:
        return sum((charge.cost_usd for charge in self.charges.values()), Decimal(0))


class Pricer:
    """Prices many requests, and looks the rates up only once for all that share them."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._price_lists: dict[tuple[str, Service, float], PriceList] = {}
        self._period_seconds: dict[str, int] = {}

    def price(self, model: str, usage: Usage, at: datetime | None = None) -> Cost:
        at = at or datetime.now(UTC)
        if usage.fallback_model and bare_model_name(usage.fallback_model) != bare_model_name(model):
            model = usage.fallback_model
        cost = cost_of(usage, self.price_list(model, usage.service, at))
        if not usage.side_requests:
            return cost
        side_usd = sum(self.price(own or model, side, at).total_usd for own, side in usage.side_requests)
        return Cost({**cost.charges, "side_requests": Charge(1, Decimal(side_usd), 1)}, cost.prices)

    def price_list(self, model: str, service: Service, at: datetime) -> PriceList:
        seconds = at.timestamp()
        period_seconds = self._period_seconds.get(model, 1)
        if (prices := self._price_lists.get((model, service, seconds // period_seconds))) is None:
            prices = price_list(model, self._config, at, service)
            self._period_seconds[model] = prices.period_seconds
            self._price_lists[model, service, seconds // prices.period_seconds] = prices
        return prices


def price(model: str, usage: Usage, config: Config, at: datetime | None = None) -> Cost:
    """The cost at the rates that hold `at` that moment, or now. Raises `UnknownModelError` without a price."""
    return Pricer(config).price(model, usage, at)


def cost_of(usage: Usage, prices: PriceList) -> Cost:
    charges: dict[str, Charge] = {}
    for part, quantity, units in _parts(usage, prices):
        if not quantity:
            continue
        for unit in units:
            if unit in prices.rates:
                break
        else:
            raise unpriced(prices.model, f"{prices.model} has no known rate for {part.replace('_', ' ')}.")
        rate = prices.rates[unit]
        # The whole prompt, cached part included, picks the tier, and the tier holds for every token.
        rate_usd = rate.base
        for start, usd in rate.tiers:
            if usage.input_tokens > start:
                rate_usd = usd
        if usage.us_only and unit.endswith("_mtok"):
            rate_usd *= _US_ONLY_FACTOR
        quantity += charges[part].quantity if part in charges else 0
        charges[part] = Charge(quantity, rate_usd, _THOUSAND if unit.endswith("_kcount") else _MILLION)
    return Cost(charges, prices)


def left_out(usage: Usage, prices: PriceList) -> list[str]:
    """Warnings for what was used but has no rate of its own, so that the cost may be too low."""
    notes = []
    if usage.web_searches and "web_searches_kcount" not in prices.rates:
        notes.append(f"No rate is known for {prices.model}'s web searches, so their fees are left out.")
    for modality, part in usage.media_tokens:
        is_often_dearer = part == "output" or (modality, part) == ("audio", "input")
        if is_often_dearer and f"{part}_{modality}_mtok" not in prices.rates:
            notes.append(f"No rate is known for {prices.model}'s {modality} {part}, so it is priced as text.")
    return notes


def _parts(usage: Usage, prices: PriceList) -> Iterator[tuple[str, int, tuple[str, ...]]]:
    """Each part of the bill, its quantity, and the units that can price it, the most exact first."""
    text = {"input": usage.uncached_tokens, "cache_read": usage.cache_read_tokens, "output": usage.output_tokens}
    for (modality, part), tokens in usage.media_tokens.items():
        text[part] -= tokens
        yield f"{modality}_{part}", tokens, tuple(unit.format(modality) for unit in _MEDIA_UNITS[part])
    yield "input", text["input"], ("input_mtok",)
    yield "cache_read", text["cache_read"], ("cache_read_mtok", "input_mtok")
    for lifetime, tokens in usage.cache_write_tokens.items():
        if lifetime is None or not prices.lifetimes or lifetime == prices.lifetimes[0]:
            yield "cache_write", tokens, ("cache_write_mtok", "input_mtok")
        else:
            yield f"cache_write_{lifetime}", tokens, (f"cache_write_{lifetime}_mtok",)
    yield "output", text["output"], ("output_mtok",)
    if "web_searches_kcount" in prices.rates:
        yield "web_searches", usage.web_searches, ("web_searches_kcount",)
    if "requests_kcount" in prices.rates:
        yield "requests", 1, ("requests_kcount",)
