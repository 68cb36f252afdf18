"""Adds up what the ledger holds, and prices late what was recorded without a price."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from functools import reduce
from typing import NamedTuple

from token_budget.core.errors import InputError, UnknownModelError
from token_budget.core.progress import checkpoint
from token_budget.pricing.cost import Pricer
from token_budget.pricing.rates import price_list, prices_version
from token_budget.pricing.usage import Usage, usage_from_figures
from token_budget.runtime.config import Config
from token_budget.runtime.workspace import Workspace
from token_budget.spend.verdict import Call, Verdict
from token_budget.store.ledger import Ledger, RecordedRequest, Totals, reading_ledger, writing_ledger

LATEST_SHOWN = 10


@dataclass
class Spend:
    """What a run or a conversation has cost."""

    by_model: dict[str, Totals] = field(default_factory=dict)
    unpriced: dict[str, str] = field(default_factory=dict)
    """Why, by model."""
    iterations: int = 0
    """The requests of the conversation itself, without those of subagents."""
    first_prompt_tokens: int = 0
    latest: Sequence[tuple[str, int, Decimal | None]] = ()
    """The model, prompt tokens and cost of the latest requests, oldest first."""

    @property
    def totals(self) -> Totals:
        return reduce(Totals.plus, self.by_model.values(), Totals())

    @property
    def input_growth(self) -> float | None:
        """The latest prompt as a multiple of the first."""
        if self.iterations < 2 or not self.first_prompt_tokens:
            return None
        return self.latest[-1][1] / self.first_prompt_tokens

    @property
    def growth_tokens(self) -> int | None:
        if self.iterations < 2:
            return None
        return round((self.latest[-1][1] - self.first_prompt_tokens) / (self.iterations - 1))

    @property
    def unknown_cost(self) -> str | None:
        why = next(iter(self.unpriced.values()), None)
        return why and f"Usage without a price cannot be held to a cap. {why}"

    def with_model(self, call: Call, config: Config) -> Call:
        """A call that names no model is taken to use the latest one."""
        return call._replace(model=call.model or (self.latest[-1][0] if self.latest else config.model))

    def warnings(self) -> list[str]:
        if (self.input_growth or 0) <= 2:
            return []
        return [
            f"Input has more than doubled since the first request, from {self.first_prompt_tokens:,} to "
            f"{self.latest[-1][1]:,} tokens. Consider compact_messages."
        ]


class Standing(NamedTuple):
    """Where a run, a conversation or a period stands."""

    spend: Spend
    verdict: Verdict
    next_usd: Decimal | None
    warnings: list[str]


def left_out_today(unpriced_requests: int) -> list[str]:
    return [f"Today's total leaves out {unpriced_requests:,} request(s) without a price."] if unpriced_requests else []


def totals_of(usage: Usage, cost_usd: Decimal | None) -> Totals:
    requests = usage.all_requests
    return Totals(
        requests=1,
        unpriced_requests=int(cost_usd is None),
        input_tokens=sum(request.input_tokens for request in requests),
        cache_read_tokens=sum(request.cache_read_tokens for request in requests),
        output_tokens=sum(request.output_tokens for request in requests),
        cost_usd=cost_usd or Decimal(0),
    )


def call_cost(call: Call | None, config: Config) -> tuple[Decimal | None, str | None]:
    """What the call will cost, or why that is unknown."""
    if call is None or not (call.input_tokens or call.output_tokens):
        return None, None
    usage = Usage(call.input_tokens, call.output_tokens, call.cache_read_tokens, {None: call.cache_write_tokens})
    try:
        return Pricer(config).price(call.model, usage).total_usd, None
    except UnknownModelError as error:
        return None, f"The next call cannot be held to a cap. {error}"


def held_cost(call: Call, assumed_output_tokens: int, config: Config) -> Decimal:
    """What a reservation holds: the call with the longest output that it may have."""
    most_tokens = max(call.output_tokens, call.max_output_tokens or 0) or assumed_output_tokens
    return call_cost(call._replace(output_tokens=most_tokens), config)[0] or Decimal(0)


def spend_of_run(ledger: Ledger | None, run: str, config: Config) -> Spend:
    if ledger is None or (first := ledger.first(run)) is None:
        return Spend()
    spend = Spend(ledger.totals(run), first_prompt_tokens=first.prompt_tokens)
    spend.iterations = spend.totals.requests
    spend.latest = [(each.model, each.prompt_tokens, each.cost_usd) for each in ledger.latest(run, LATEST_SHOWN)]
    for model, totals in spend.by_model.items():
        if totals.unpriced_requests:
            try:
                _cost(next(ledger.unpriced(run, model))[1], Pricer(config))
            except InputError as error:
                spend.unpriced[model] = str(error)
    return spend


@contextmanager
def priced_ledger(workspace: Workspace) -> Iterator[Ledger | None]:
    """The ledger to read, in which every record that can be priced is. None if nothing was ever recorded."""
    with reading_ledger(workspace.data_folder) as ledger:
        if ledger is None or not _may_gain_prices(ledger, workspace.config):
            yield ledger
            return
    with writing_ledger(workspace.data_folder) as ledger:
        price_late(ledger, workspace.config)
        yield ledger


def price_late(ledger: Ledger, config: Config) -> None:
    """Try the records without a price, once for each version of the prices, and store the costs that are found."""
    if not _may_gain_prices(ledger, config):
        return
    pricer = Pricer(config)
    for model, runs in ledger.unpriced_runs().items():
        try:
            price_list(model, config, datetime.now(UTC))
        except UnknownModelError:
            continue
        for run in runs:
            checkpoint(f"Pricing earlier records of {model}")
            costs = []
            for number, request in ledger.unpriced(run, model):
                with suppress(InputError):  # Such as a batch, where only the standard rates are known.
                    costs.append((number, request.at, _cost(request, pricer)))
            ledger.set_costs(run, model, costs)
    ledger.tried_prices = prices_version(config)


def _may_gain_prices(ledger: Ledger, config: Config) -> bool:
    return ledger.has_unpriced() and ledger.tried_prices != prices_version(config)


def _cost(request: RecordedRequest, pricer: Pricer) -> Decimal:
    return pricer.price(request.model, usage_from_figures(request.figures), request.at).total_usd
