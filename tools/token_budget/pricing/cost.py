"""What one request costs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import NamedTuple

from token_budget.pricing.rates import PriceList, price_list, unpriced
from token_budget.pricing.usage import Service, Usage
from token_budget.runtime.config import Config

_MILLION = 1_000_000
_THOUSAND = 1_000
_SECONDS_OF_ONE_RATE = 900  # Rates change at midnight UTC, and off-peak hours start on a quarter of an hour.
_US_ONLY_FACTOR = Decimal("1.1")  # Anthropic's pricing page, "Data residency pricing".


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

    @property
    def total_usd(self) -> Decimal:
        return sum((charge.cost_usd for charge in self.charges.values()), Decimal(0))


class Pricer:
    """Prices many requests, and looks the rates up only once for all that share them."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._price_lists: dict[tuple[str, Service, float], PriceList] = {}

    def price(self, model: str, usage: Usage, at: datetime | None = None) -> Cost:
        at = at or datetime.now(UTC)
        key = (model, usage.service, at.timestamp() // _SECONDS_OF_ONE_RATE)
        if key not in self._price_lists:
            self._price_lists[key] = price_list(model, self._config, at, usage.service)
        cost = cost_of(usage, self._price_lists[key])
        if not usage.side_requests:
            return cost
        side_usd = sum(self.price(own or model, side, at).total_usd for own, side in usage.side_requests)
        return Cost({**cost.charges, "side_requests": Charge(1, Decimal(side_usd), 1)})


def price(model: str, usage: Usage, config: Config, at: datetime | None = None) -> Cost:
    """The cost at the rates that hold `at` that moment, or now. Raises `UnknownModelError` without a price."""
    return Pricer(config).price(model, usage, at)


def cost_of(usage: Usage, prices: PriceList) -> Cost:
    charges: dict[str, Charge] = {}
    for part, quantity, units in _parts(usage, prices):
        if not quantity:
            continue
        unit = next((unit for unit in units if unit in prices.rates), None)
        if unit is None:
            raise unpriced(prices.model, f"{prices.model} has no known rate for {part.replace('_', ' ')}.")
        rate = prices.rates[unit]
        # The whole prompt, cached part included, picks the tier, and the tier holds for every token.
        rate_usd = next((usd for start, usd in reversed(rate.tiers) if usage.input_tokens > start), rate.base)
        if usage.us_only and unit.endswith("_mtok"):
            rate_usd *= _US_ONLY_FACTOR
        quantity += charges[part].quantity if part in charges else 0
        charges[part] = Charge(quantity, rate_usd, _THOUSAND if unit.endswith("_kcount") else _MILLION)
    return Cost(charges)


def _parts(usage: Usage, prices: PriceList) -> Iterator[tuple[str, int, tuple[str, ...]]]:
    """Each part of the bill, its quantity, and the units that can price it, the most exact first."""
    yield "input", usage.uncached_tokens - usage.audio_input_tokens, ("input_mtok",)
    yield "audio_input", usage.audio_input_tokens, ("input_audio_mtok", "input_mtok")
    yield "cache_read", usage.cache_read_tokens, ("cache_read_mtok", "input_mtok")
    for lifetime, tokens in usage.cache_write_tokens.items():
        if lifetime is None or not prices.lifetimes or lifetime == prices.lifetimes[0]:
            yield "cache_write", tokens, ("cache_write_mtok", "input_mtok")
        else:
            yield f"cache_write_{lifetime}", tokens, (f"cache_write_{lifetime}_mtok",)
    yield "output", usage.output_tokens - usage.audio_output_tokens - usage.image_output_tokens, ("output_mtok",)
    yield "audio_output", usage.audio_output_tokens, ("output_audio_mtok", "output_mtok")
    yield "image_output", usage.image_output_tokens, ("output_image_mtok", "output_mtok")
    if "web_searches_kcount" in prices.rates:
        yield "web_searches", usage.web_searches, ("web_searches_kcount",)
    if "requests_kcount" in prices.rates:
        yield "requests", 1, ("requests_kcount",)
