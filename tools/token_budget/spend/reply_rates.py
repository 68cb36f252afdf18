"""The rates for a log's reply. The index keeps each day's, since loading the price table takes longer than a report."""

import time
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, cast

from msgspec import Struct, msgpack

from token_budget.clients.bill import BilledReply
from token_budget.core.errors import UnknownModelError
from token_budget.pricing.usage import Service, Usage
from token_budget.runtime.workspace import Workspace
from token_budget.store.log_index import LogIndex

if TYPE_CHECKING:
    from token_budget.pricing.cost import Cost, Pricer
    from token_budget.pricing.rates import PriceList

_DAY_SECONDS = 86_400
_USUAL_CACHE_SECONDS = 300
_SECONDS_PER_UNIT = {"m": 60, "h": 3_600}


class Rates(Struct, frozen=True):
    """In dollars per token, search or request."""

    input: float
    cache_read: float
    cache_write: float
    hour_write: float
    output: float
    search: float
    request: float
    cache_seconds: int
    """How long an unused prefix stays in the cache, unless an hour was paid for."""


Tiers = list[tuple[int, Rates]]
"""The rates for prompts above each size, largest first."""

_unpack = msgpack.Decoder(Tiers | str).decode


class ReplyRates:
    def __init__(self, workspace: Workspace, index: LogIndex | None = None) -> None:
        self._workspace, self._index = workspace, index
        self._by_day: dict[tuple[str, str, int], Tiers | str] = {}
        self._refusals: dict[tuple[str, str], str] = {}

    def tiers(self, reply: BilledReply) -> Tiers | str:
        """Or why there are none."""
        if not reply.model:
            return "The log does not name the model."
        key = reply.model, reply.service, int(reply.at // _DAY_SECONDS)
        if key in self._by_day:
            return self._by_day[key]
        if self._index and (packed := self._index.packed_rates(*key)):
            return self._by_day.setdefault(key, _unpack(packed))
        tiers, holds_all_day = self._look_up(reply.model, reply.service, _moment(reply))
        if holds_all_day:
            self._by_day[key] = tiers
            if self._index:
                self._index.save_rates(*key, msgpack.encode(tiers))
        return tiers

    def cost_in_full(self, reply: BilledReply, usage: Usage) -> "Cost":
        return self._pricer.price(reply.model or "", usage, _moment(reply))

    def _look_up(self, model: str, service: str, at: datetime) -> tuple[Tiers | str, bool]:
        """Some models are cheaper at some hours, so their rates do not hold all day."""
        if why := self._refusals.get((model, service)):
            return why, True
        try:
            prices = self._pricer.price_list(model, cast(Service, service), at)
            tiers = [(start, _rates(prices, start)) for start in (*prices.thresholds[::-1], 0)]
        except UnknownModelError as error:
            return self._refusals.setdefault((model, service), str(error)), True
        return tiers, prices.period_seconds == _DAY_SECONDS

    @cached_property
    def _pricer(self) -> "Pricer":
        from token_budget.pricing.cost import Pricer

        return Pricer(self._workspace.config)


def _moment(reply: BilledReply) -> datetime:
    return datetime.fromtimestamp(reply.at or time.time(), UTC)


def _rates(prices: "PriceList", above_tokens: int) -> Rates:
    """Read off the charges for a request that has some of everything."""
    from token_budget.pricing.cost import cost_of

    writes: dict[str | None, int] = {None: 1, "1h": int("1h" in prices.lifetimes)}
    charges = cost_of(Usage(above_tokens + 4, 1, 1, writes, web_searches=1), prices).charges
    usd = {part: float(charge.rate_usd / charge.per) for part, charge in charges.items()}
    lifetime = prices.lifetimes[0] if prices.lifetimes else None
    return Rates(
        input=usd["input"],
        cache_read=usd["cache_read"],
        cache_write=usd["cache_write"],
        hour_write=usd.get("cache_write_1h", usd["cache_write"]),
        output=usd["output"],
        search=usd.get("web_searches", 0),
        request=usd.get("requests", 0),
        cache_seconds=int(lifetime[:-1]) * _SECONDS_PER_UNIT[lifetime[-1]] if lifetime else _USUAL_CACHE_SECONDS,
    )
