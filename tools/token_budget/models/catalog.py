"""The models that genai-prices lists, read without importing it.

The import builds 2,600 models and takes about a second, which every command would pay. Its data is one generated
module of constructor calls, so only the calls that mention the wanted model are cut out and evaluated.
"""

import datetime
import functools
import importlib
import importlib.util
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from token_budget.models.names import spelling_key

_PROVIDER_START = re.compile(r"\n    Provider\(\n        id='([^']+)',\n")
_MODEL_START = "\n            ModelInfo("
_MODELS_END = "\n        ],"
_CHECKED_ON = re.compile(r"(?:erified|hecked)(?: on)? (20\d\d-\d\d-\d\d)")


class Rate(NamedTuple):
    base: Decimal
    tiers: tuple[tuple[int, Decimal], ...] = ()
    """The price once the prompt is above so many tokens, lowest threshold first."""


class PriceRule(NamedTuple):
    rates: Mapping[str, Rate]
    start_date: datetime.date | None = None
    hours: tuple[datetime.time, datetime.time] | None = None
    """From and until, in UTC."""
    when: Mapping[str, str] | None = None
    """The kind of request that a variant is for."""

    def applies(self, moment: datetime.datetime) -> bool:
        moment = moment.astimezone(datetime.UTC)
        if self.hours:
            start, end = self.hours
            now = moment.timetz()
            return start <= now < end if start < end else not end <= now < start
        return self.start_date is None or moment.date() >= self.start_date


@dataclass(frozen=True)
class Listing:
    provider: str
    id: str
    names: tuple[str, ...]
    """The whole names that it answers to."""
    stems: tuple[str, ...]
    """Names that genai-prices lets anything follow."""
    window_tokens: int | None
    prices: tuple[PriceRule, ...]
    """The last that applies holds."""
    variants: tuple[PriceRule, ...]
    """For each rate, the first that applies replaces the standard one."""


def provider_ids() -> list[str]:
    return list(_provider_sources() or _imported_models())


def listings(provider: str, mentioning: str = "") -> list[Listing]:
    """A provider's models: at least those that have `mentioning`, a spelling key, in one of their names."""
    if not _provider_sources():
        return [_listing(provider, model) for model in _imported_models().get(provider, ())]
    return [_evaluate(provider, source) for key, source in _model_sources(provider) if mentioning in key]


@functools.cache
def table_description() -> str:
    """The table's version and age. It carries no date of its own, but its notes say when rates were checked."""
    from importlib.metadata import version

    checked = max(_CHECKED_ON.findall(_data_source()), default=None)
    return f"genai-prices {version('genai-prices')}" + (f", last checked {checked}" if checked else "")


@functools.cache
def _data_source() -> str:
    package = importlib.util.find_spec("genai_prices")
    path = Path(package.origin).with_name("data.py") if package and package.origin else None
    return path.read_text(encoding="utf-8") if path and path.is_file() else ""


@functools.cache
def _provider_sources() -> dict[str, str]:
    """Empty if a release lays its data out in another way; the package is then imported after all."""
    source = _data_source()
    if source.count(_MODEL_START) != source.count("ModelInfo("):
        return {}
    pieces = _PROVIDER_START.split(source)
    return dict(zip(pieces[1::2], pieces[2::2], strict=True))


@functools.lru_cache(maxsize=128)
def _model_sources(provider: str) -> list[tuple[str, str]]:
    sources = [piece.partition(_MODELS_END)[0] for piece in _provider_sources().get(provider, "").split(_MODEL_START)]
    return [(spelling_key(source.partition(" prices=")[0]), source) for source in sources[1:]]


@functools.lru_cache(maxsize=4_096)
def _evaluate(provider: str, source: str) -> Listing:
    # This is code that an import would run too. Each of the package's classes becomes a plain record.
    names: dict[str, Any] = defaultdict(lambda: SimpleNamespace, Decimal=Decimal, datetime=datetime)
    (model,) = eval(f"[ModelInfo({source}]", {"__builtins__": {}}, names)
    return _listing(provider, model)


def _imported_models() -> dict[str, list[Any]]:
    snapshot = importlib.import_module("genai_prices.data_snapshot").get_snapshot()
    return {provider.id: provider.models for provider in snapshot.providers}


def _listing(provider: str, model: Any) -> Listing:
    fields = vars(model)
    literals = [("equals", model.id), *_literals(model.match)]
    prices = fields.get("prices", [])
    rules = tuple(map(_rule, prices)) if isinstance(prices, list) else (PriceRule(_rates(prices)),)
    return Listing(
        provider,
        model.id,
        names=tuple(text for kind, text in literals if kind in ("equals", "ends_with")),
        stems=tuple(text for kind, text in literals if kind in ("starts_with", "contains")),
        window_tokens=fields.get("context_window"),
        prices=rules,
        variants=tuple(map(_rule, fields.get("price_variants") or ())),
    )


def _literals(clause: Any) -> Iterator[tuple[str, str]]:
    for kind, value in vars(clause).items():
        if isinstance(value, list):
            for inner in value:
                yield from _literals(inner)
        else:
            yield kind, value


def _rule(rule: Any) -> PriceRule:
    constraint = vars(getattr(rule, "constraint", None) or SimpleNamespace())
    hours = (constraint["start_time"], constraint["end_time"]) if "start_time" in constraint else None
    return PriceRule(_rates(rule.prices), constraint.get("start_date"), hours, getattr(rule, "when", None))


def _rates(prices: Any) -> dict[str, Rate]:
    return {
        unit: Rate(price)
        if isinstance(price, Decimal)
        else Rate(price.base, tuple(sorted((tier.start, tier.price) for tier in price.tiers)))
        for unit, price in vars(prices).items()
        if price is not None
    }
