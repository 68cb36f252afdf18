"""The rates that hold for one model, moment and kind of service."""

import functools
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal

from token_budget.core.errors import UnknownModelError
from token_budget.models.catalog import DAY_SECONDS, Listing, Rate, table_description
from token_budget.models.lookup import find_listing, nearest_names
from token_budget.models.profile import Model, resolve_model
from token_budget.pricing.usage import Service
from token_budget.runtime.config import RATE_SETTINGS, Config, ModelSettings

# Both providers that sell a longer cache lifetime charge twice the input rate for it.
_LONG_WRITE_FACTOR = 2
# From the footnotes of Amazon Bedrock's pricing page. genai-prices lists only its standard tier.
_BEDROCK_FACTORS = {"priority": Decimal("1.75"), "flex": Decimal("0.5"), "batch": Decimal("0.5")}
_CLAUDE_SEARCH_RATE = Rate(Decimal(10))  # genai-prices lists it for Anthropic, but not for every host.
# After these moments the Gemini API bills the model as its successor. Vertex AI does not, but shares the listing.
_LAST_OWN_PRICE = {"gemini-2.5-pro": datetime(2026, 11, 30, tzinfo=UTC)}


@dataclass(frozen=True)
class PriceList:
    model: str
    """The provider and the name under which the rates are listed."""
    rates: Mapping[str, Rate]
    """By genai-prices' unit: `input_mtok`, `cache_write_1h_mtok`, `web_searches_kcount` and so on."""
    lifetimes: tuple[str, ...]
    """The cache lifetimes on sale, shortest first. Empty where the lifetime makes no difference to the rate."""
    since: date | None = None
    is_own: bool = False
    period_seconds: int = DAY_SECONDS
    """The list holds for every moment that has the same `timestamp // period_seconds`."""

    @property
    def thresholds(self) -> list[int]:
        """The prompt sizes above which a request is priced anew."""
        return sorted({start for rate in self.rates.values() for start, _ in rate.tiers})

    @property
    def source(self) -> str:
        return "config.toml" if self.is_own else table_description()


def price_list(model: str, config: Config, at: datetime | None = None, service: Service = "standard") -> PriceList:
    """Raises `UnknownModelError` where the model, or this service for it, has no known price."""
    profile = resolve_model(model, config)
    is_own = profile.settings.input_usd_per_mtok is not None
    if is_own:
        label, since, period_seconds, rates = model, None, DAY_SECONDS, _own_rates(profile.settings)
        # The user has no setting for other services than batch, so their rates hold for all of those.
        service_rates = {} if service == "batch" else rates
    else:
        listing, at = _listed(profile, at or datetime.now(UTC))
        label, (rates, since) = f"{listing.provider}/{listing.id}", listing.rates(at)
        period_seconds = listing.period_seconds
        if not rates and listing.id.endswith(":free"):
            rates = dict.fromkeys(("input_mtok", "output_mtok"), Rate(Decimal(0)))
        service_rates = listing.service_rates(at, service) or _unlisted_service_rates(profile, listing, service, rates)
    if "input_mtok" not in rates:
        raise unpriced(model, f"{label} is listed without a price per token.")
    if service == "batch" and profile.settings.batch_factor is not None:
        service_rates = _all_scaled(rates, profile.settings.batch_factor)
    if service != "standard" and not service_rates:
        remedy = "batch_factor" if service == "batch" else "its rates"
        raise unpriced(model, f"No {service} rate is known for {label}.", remedy)
    rates |= service_rates
    if profile.cache_write_factor:
        rates.setdefault("cache_write_mtok", _scaled(rates["input_mtok"], profile.cache_write_factor))
    if profile.maker == "anthropic":
        rates.setdefault("web_searches_kcount", _CLAUDE_SEARCH_RATE)
    lifetimes = _lifetimes(profile, rates)
    for lifetime in lifetimes[1:]:
        rates.setdefault(f"cache_write_{lifetime}_mtok", _scaled(rates["input_mtok"], _LONG_WRITE_FACTOR))
    return PriceList(label, rates, lifetimes, since, is_own, period_seconds)


def prices_version(config: Config) -> str:
    """Changes whenever a price may have: with the user's model settings, or with a release of either package."""
    settings = sorted((name, table.model_dump_json()) for name, table in config.models.items())
    return hashlib.sha256(repr((_releases(), settings)).encode()).hexdigest()


def unpriced(model: str, cause: str, setting: str = "its rates") -> UnknownModelError:
    return UnknownModelError(f'{cause} You can set {setting} under [models."{model}"] in config.toml.')


@functools.cache
def _releases() -> tuple[str, str]:
    from importlib.metadata import version

    return version("genai-prices"), version("token-budget-mcp")


def _listed(model: Model, at: datetime) -> tuple[Listing, datetime]:
    """The model's listing, and the moment whose rates hold for it."""
    if listing := find_listing(model.real_name):
        return listing, min(at, _LAST_OWN_PRICE.get(listing.id, at)) if model.is_on_vertex else at
    nearest = nearest_names(model.real_name)
    suggestions = f" Nearest names in {table_description()}: {', '.join(nearest)}." if nearest else ""
    raise unpriced(model.name, f"No price is known for {model.real_name!r}.{suggestions}")


def _unlisted_service_rates(
    model: Model, listing: Listing, service: Service, rates: dict[str, Rate]
) -> dict[str, Rate]:
    if since := listing.service_listed_since(service):
        # Before then, the service is taken to have cost the same multiple of the standard rates.
        standard, listed = listing.rates(since)[0], listing.service_rates(since, service)
        if standard == rates:
            return listed
        if "input_mtok" in listed and standard.get("input_mtok", Rate(Decimal(0))).base:
            return _all_scaled(rates, listed["input_mtok"].base / standard["input_mtok"].base)
    if listing.provider == "aws" and service in _BEDROCK_FACTORS:
        return _all_scaled(rates, _BEDROCK_FACTORS[service])
    # Anthropic's priority tier is a commitment to buy capacity, and has no rates of its own.
    return rates if model.maker == "anthropic" and service == "priority" else {}


def _own_rates(settings: ModelSettings) -> dict[str, Rate]:
    return {
        name.replace("_usd_per_", "_"): Rate(value)
        for name in RATE_SETTINGS
        if (value := getattr(settings, name)) is not None
    }


def _lifetimes(model: Model, rates: Mapping[str, Rate]) -> tuple[str, ...]:
    if "cache_write_1h_mtok" in rates or model.cache_write_factor:
        return ("5m", "1h")
    if "cache_write_mtok" not in rates:
        return ()
    return ("30m", "12h") if "gpt-" in model.real_name.lower() else ("5m",)


def _all_scaled(rates: Mapping[str, Rate], factor: Decimal) -> dict[str, Rate]:
    return {unit: _scaled(rate, factor) for unit, rate in rates.items() if unit.endswith("_mtok")}


def _scaled(rate: Rate, factor: Decimal | int) -> Rate:
    return Rate(rate.base * factor, tuple((start, price * factor) for start, price in rate.tiers))
