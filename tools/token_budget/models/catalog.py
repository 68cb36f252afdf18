"""The models that genai-prices lists. It takes about 0.15 s to import, so that waits for the first look-up."""

import functools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from genai_prices.types import MatchLogic, ModelInfo, ModelPrice, PriceVariant, Provider

DAY_SECONDS = 86_400
_CHECKED_ON = re.compile(r"(?:erified|hecked)(?: on)? (20\d\d-\d\d-\d\d)")


class Rate(NamedTuple):
    base: Decimal
    tiers: tuple[tuple[int, Decimal], ...] = ()
    """The price once the prompt is above so many tokens, lowest threshold first."""


@dataclass(frozen=True, eq=False)
class Listing:
    """One model at one provider."""

    provider: str
    id: str
    names: tuple[str, ...]
    """The whole names that it answers to."""
    stems: tuple[str, ...]
    """Names that genai-prices matches whatever follows them."""
    window_tokens: int | None
    _info: "ModelInfo"
    is_resold: bool = False
    """A reseller matches the maker's list price, but not always its batch and priority terms."""

    def rates(self, at: datetime) -> tuple[dict[str, Rate], date | None]:
        """The standard rates at that moment, by unit, and the day from which they hold if that is known."""
        prices = self._info.prices
        if not isinstance(prices, list):
            return _rates(prices), None
        if not prices:
            return {}, None
        current = self._info.get_prices(at)
        constraint = next((dated.constraint for dated in prices if dated.prices is current), None)
        return _rates(current), getattr(constraint, "start_date", None)

    @functools.cached_property
    def period_seconds(self) -> int:
        """Rates change at multiples of this: at midnight UTC, or each quarter of an hour if it has off-peak hours."""
        prices = self._info.prices
        constraints = [dated.constraint for dated in prices] if isinstance(prices, list) else []
        constraints += (variant.constraint for variant in self._info.price_variants or ())
        return 900 if any(hasattr(constraint, "start_time") for constraint in constraints) else DAY_SECONDS

    def service_rates(self, at: datetime, service: str) -> dict[str, Rate]:
        """The rates that replace the standard ones for a service such as `batch`. Empty if none are listed."""
        rates: dict[str, Rate] = {}
        for variant in reversed(self._variants(service)):  # For each unit, the first variant wins.
            if not variant.constraint or variant.constraint.active(at):
                rates |= _rates(variant.prices)
        return rates

    def service_listed_since(self, service: str) -> datetime | None:
        """genai-prices dates a service's rates from the day that it first listed them, not from their launch."""
        days = [day for each in self._variants(service) if (day := getattr(each.constraint, "start_date", None))]
        return datetime.combine(min(days), time.min, UTC) if days else None

    def _variants(self, service: str) -> list["PriceVariant"]:
        variants = () if self.is_resold else self._info.price_variants or ()
        return [variant for variant in variants if list(variant.when.values()) == [service]]


def provider_ids() -> list[str]:
    return list(_providers())


@functools.cache
def listings(provider: str) -> list[Listing]:
    found = _providers().get(provider)
    return [_listing(provider, info) for info in found.models] if found else []


@functools.cache
def table_description() -> str:
    """The table's version and age. It carries no date of its own, but its notes say when rates were checked."""
    from genai_prices import __version__

    described: list[Provider | ModelInfo] = [*_providers().values()]
    described += (info for provider in _providers().values() for info in provider.models)
    notes = (f"{each.description} {each.price_comments}" for each in described)
    checked = max(_CHECKED_ON.findall("\n".join(notes)), default=None)
    return f"genai-prices {__version__}" + (f", last checked {checked}" if checked else "")


@functools.cache
def _providers() -> Mapping[str, "Provider"]:
    from genai_prices.data import providers

    return {provider.id: provider for provider in providers}


def _listing(provider: str, info: "ModelInfo") -> Listing:
    literals = [("equals", info.id), *_literals(info.match)]
    names = tuple(text for kind, text in literals if kind in ("equals", "ends_with"))
    stems = tuple(text for kind, text in literals if kind in ("starts_with", "contains"))
    return Listing(provider, info.id, names, stems, info.context_window, info)


def _literals(clause: "MatchLogic") -> Iterator[tuple[str, str]]:
    """Each text that a rule for matching names compares with, and how. Its own matching accepts near misses."""
    for kind, value in vars(clause).items():
        if isinstance(value, list):
            for inner in value:
                yield from _literals(inner)
        else:
            yield kind, value


def _rates(prices: "ModelPrice") -> dict[str, Rate]:
    return {
        unit: Rate(price)
        if isinstance(price, Decimal)
        else Rate(price.base, tuple((tier.start, tier.price) for tier in price.tiers))
        for unit, price in vars(prices).items()
        if price is not None and not unit.startswith("_")
    }
