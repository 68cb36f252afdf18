"""The rates that hold for one model, moment and kind of service."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal

from token_budget.core.errors import UnknownModelError
from token_budget.models.catalog import Rate, table_description
from token_budget.models.lookup import find_listing, nearest_names
from token_budget.models.profile import Model, resolve_model
from token_budget.pricing.usage import Service
from token_budget.runtime.config import RATE_SETTINGS, Config, ModelSettings

# Both providers that sell a longer cache lifetime charge twice the input rate for it.
_LONG_WRITE_FACTOR = 2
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
    settings, name = profile.settings, profile.real_name
    if settings.input_usd_per_mtok is not None:
        label, since, rates, variant = model, None, _own_rates(settings), {}
    else:
        listing = find_listing(name)
        if listing is None:
            raise unpriced(model, f"No price is known for {name!r}.{_suggestions(name)}")
        at = at or datetime.now(UTC)
        if profile.is_on_vertex:
            at = min(at, _LAST_OWN_PRICE.get(listing.id, at))
        label, (rates, since) = f"{listing.provider}/{listing.id}", listing.rates(at)
        variant = listing.service_rates(at, service)
        if not rates and listing.id.endswith(":free"):
            rates = dict.fromkeys(("input_mtok", "output_mtok"), Rate(Decimal(0)))
    if "input_mtok" not in rates:
        raise unpriced(model, f"{label} is listed without a price per token.")
    if service == "batch" and settings.batch_factor is not None:
        variant = {unit: _scaled(rate, settings.batch_factor) for unit, rate in rates.items() if unit.endswith("_mtok")}
    if service != "standard" and not variant:
        remedy = "batch_factor" if service == "batch" else "its rates"
        raise unpriced(model, f"No {service} rate is known for {label}.", remedy)
    rates |= variant
    if profile.cache_write_factor:
        rates.setdefault("cache_write_mtok", _scaled(rates["input_mtok"], profile.cache_write_factor))
    lifetimes = _lifetimes(profile, rates)
    for lifetime in lifetimes[1:]:
        rates.setdefault(f"cache_write_{lifetime}_mtok", _scaled(rates["input_mtok"], _LONG_WRITE_FACTOR))
    return PriceList(label, rates, lifetimes, since, is_own=settings.input_usd_per_mtok is not None)


def unpriced(model: str, cause: str, setting: str = "its rates") -> UnknownModelError:
    return UnknownModelError(f'{cause} You can set {setting} under [models."{model}"] in config.toml.')


def _suggestions(model: str) -> str:
    nearest = nearest_names(model)
    return f" Nearest names in {table_description()}: {', '.join(nearest)}." if nearest else ""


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


def _scaled(rate: Rate, factor: Decimal | int) -> Rate:
    return Rate(rate.base * factor, tuple((start, price * factor) for start, price in rate.tiers))
