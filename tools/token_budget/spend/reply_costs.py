"""Prices a log's replies. The rates are looked up once for all replies that share them, since there can be millions."""

import time
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple, cast

from token_budget.clients.bill import SIDE_CALLS, BilledReply
from token_budget.core.errors import InputError, UnknownModelError
from token_budget.pricing.cost import Cost, Pricer, cost_of
from token_budget.pricing.rates import PriceList
from token_budget.pricing.usage import Service, Usage, read_usage
from token_budget.runtime.config import Config
from token_budget.spend.waste import Rates, Requests, Row
from token_budget.store.log_index import QUARTER_SECONDS

_UNKNOWN_MODEL = "unknown"
_USUAL_CACHE_SECONDS = 300
_SECONDS_PER_UNIT = {"m": 60, "h": 3_600}

_Tiers = list[tuple[int, Rates]]
"""The rates for prompts above each size, largest first."""


class PricedReplies(NamedTuple):
    rows: dict[tuple[int, str], Row]
    """Of the replies that are counted, by quarter of an hour and model."""
    why_unpriced: dict[str, str]
    """By model."""


class ReplyPricer:
    def __init__(self, config: Config) -> None:
        self._pricer = Pricer(config)
        self._tiers: dict[int, _Tiers] = {}
        self._refusals: dict[tuple[str, str], str] = {}

    def price(self, replies: Iterable[BilledReply]) -> PricedReplies:
        """Sets each reply's `cost_usd`, and adds them up. They come in the order of one log."""
        priced = PricedReplies({}, {})
        chains: dict[str | None, Requests] = {}
        row, uncounted = Row(), Row()
        tiers: _Tiers | str = ""
        terms = None
        for reply in replies:
            quarter, model = int(reply.at // QUARTER_SECONDS), reply.model or _UNKNOWN_MODEL
            if terms != (terms := (quarter, reply.model, reply.service, reply.is_counted)):
                row = uncounted if reply.is_counted is False else priced.rows.setdefault((quarter, model), Row())
                tiers = self._tiers_for(reply)
            row.requests += 1
            row.input_tokens += reply.prompt_tokens
            row.cache_read_tokens += reply.cache_read_tokens
            row.cache_write_tokens += reply.cache_write_tokens
            row.output_tokens += reply.output_tokens
            why = tiers if isinstance(tiers, str) else self._add_cost(reply, tiers, row, chains)
            if why:
                reply.cost_usd = reply.client_cost_usd or None
                row.other_usd += reply.cost_usd or 0
                row.unpriced_requests += not reply.cost_usd
                priced.why_unpriced.setdefault(model, why)
        return priced

    def _add_cost(self, reply: BilledReply, tiers: _Tiers, row: Row, chains: dict[str | None, Requests]) -> str | None:
        """Returns why the reply has no price, if so."""
        is_sum = reply.subagent == SIDE_CALLS  # A sum of several prompts says nothing of their tier.
        for start, rates in tiers:  # noqa: B007  The loop picks `rates`.
            if reply.prompt_tokens > start and not is_sum:
                break
        read, written, hour = reply.cache_read_tokens, reply.cache_write_tokens, reply.hour_write_tokens
        fresh_usd, read_usd = (reply.prompt_tokens - read - written) * rates.input, read * rates.cache_read
        write_usd = (written - hour) * rates.cache_write + hour * rates.hour_write
        output_usd = reply.output_tokens * rates.output
        other_usd = rates.request + reply.web_searches * rates.search
        if reply.usage:
            try:
                cost = self._cost_in_full(reply, row)
            except InputError as error:
                return str(error)
            other_usd = float(cost.total_usd) - fresh_usd - read_usd - write_usd - output_usd
        row.fresh_input_usd += fresh_usd
        row.cache_read_usd += read_usd
        row.cache_write_usd += write_usd
        row.output_usd += output_usd
        row.other_usd += other_usd
        reply.cost_usd = fresh_usd + read_usd + write_usd + output_usd + other_usd
        if is_sum:
            row.side_calls_usd += reply.cost_usd
        elif chain := chains.get(reply.subagent):
            chain.add(reply, rates, fresh_usd + write_usd, row)
        else:
            chains[reply.subagent] = Requests(reply)
        return None

    def _cost_in_full(self, reply: BilledReply, row: Row) -> Cost:
        """For a reply with advisors, fallbacks and the like, whose tokens join the row's."""
        usage = read_usage(reply.usage)
        for _, side in usage.side_requests:
            row.input_tokens += side.input_tokens
            row.cache_read_tokens += side.cache_read_tokens
            row.cache_write_tokens += sum(side.cache_write_tokens.values())
            row.output_tokens += side.output_tokens
        return self._pricer.price(reply.model or _UNKNOWN_MODEL, usage, _moment(reply))

    def _tiers_for(self, reply: BilledReply) -> _Tiers | str:
        """Or why there are none."""
        if not reply.model:
            return "The log does not name the model."
        if why := self._refusals.get((reply.model, reply.service)):
            return why
        try:
            prices = self._pricer.price_list(reply.model, cast(Service, reply.service), _moment(reply))
            if id(prices) not in self._tiers:  # The pricer keeps every list alive.
                self._tiers[id(prices)] = [(start, _rates(prices, start)) for start in (*prices.thresholds[::-1], 0)]
        except UnknownModelError as error:
            return self._refusals.setdefault((reply.model, reply.service), str(error))
        return self._tiers[id(prices)]


def _moment(reply: BilledReply) -> datetime:
    return datetime.fromtimestamp(reply.at or time.time(), UTC)


def _rates(prices: PriceList, above_tokens: int) -> Rates:
    """Read off the charges for a request that has some of everything."""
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
