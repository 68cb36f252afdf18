"""Prices a log's replies. The rates are looked up once for all replies that share them, since there can be millions."""

from collections.abc import Iterable
from typing import NamedTuple

from token_budget.clients.bill import SIDE_CALLS, BilledReply
from token_budget.core.errors import InputError
from token_budget.pricing.usage import read_usage
from token_budget.runtime.workspace import Workspace
from token_budget.spend.reply_rates import ReplyRates, Tiers
from token_budget.spend.waste import Requests, Row
from token_budget.store.log_index import QUARTER_SECONDS, LogIndex

_UNKNOWN_MODEL = "unknown"


class PricedReplies(NamedTuple):
    rows: dict[tuple[int, str], Row]
    """Of the replies that are counted, by quarter of an hour and model."""
    why_unpriced: dict[str, str]
    """By model."""


class ReplyPricer:
    def __init__(self, workspace: Workspace, index: LogIndex | None = None) -> None:
        self._rates = ReplyRates(workspace, index)

    def price(self, replies: Iterable[BilledReply]) -> PricedReplies:
        """Sets each reply's `cost_usd`, and adds them up. They come in the order of one log."""
        priced = PricedReplies({}, {})
        chains: dict[str | None, Requests] = {}
        row, uncounted = Row(), Row()
        tiers: Tiers | str = ""
        terms = None
        for reply in replies:
            quarter, model = int(reply.at // QUARTER_SECONDS), reply.model or _UNKNOWN_MODEL
            if terms != (terms := (quarter, reply.model, reply.service, reply.is_counted)):
                row = uncounted if reply.is_counted is False else priced.rows.setdefault((quarter, model), Row())
                tiers = self._rates.tiers(reply)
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

    def _add_cost(self, reply: BilledReply, tiers: Tiers, row: Row, chains: dict[str | None, Requests]) -> str | None:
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
                total_usd = self._cost_in_full(reply, row)
            except InputError as error:
                return str(error)
            other_usd = total_usd - fresh_usd - read_usd - write_usd - output_usd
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

    def _cost_in_full(self, reply: BilledReply, row: Row) -> float:
        """For a reply with advisors, fallbacks and the like, whose tokens join the row's."""
        usage = read_usage(reply.usage)
        for _, side in usage.side_requests:
            row.input_tokens += side.input_tokens
            row.cache_read_tokens += side.cache_read_tokens
            row.cache_write_tokens += sum(side.cache_write_tokens.values())
            row.output_tokens += side.output_tokens
        return float(self._rates.cost_in_full(reply, usage).total_usd)
