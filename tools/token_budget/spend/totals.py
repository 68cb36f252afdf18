"""Adds up what a run or a client's log has cost, and sets it against the caps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, time
from decimal import Decimal
from functools import reduce
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from token_budget.clients.bill import BilledReply
from token_budget.core.errors import InputError, UnknownModelError
from token_budget.core.progress import checkpoint
from token_budget.pricing.cost import Pricer, price
from token_budget.pricing.usage import Usage, read_usage, usage_from_figures
from token_budget.runtime.config import Config, Money
from token_budget.runtime.workspace import Workspace
from token_budget.store.ledger import Ledger, RecordedRequest, Totals, reading_ledger

DEFAULT_RUN = "default"
LATEST_SHOWN = 10

Name = Annotated[str, Field(min_length=1, max_length=300)]
CapArgument = Money | None


class Iteration(NamedTuple):
    model: str
    prompt_tokens: int
    cost_usd: Decimal | None


@dataclass
class Spend:
    now: datetime = field(default_factory=lambda: datetime.now(UTC))
    by_model: dict[str, Totals] = field(default_factory=dict)
    unpriced: dict[str, str] = field(default_factory=dict)
    """Why, by model."""
    priced_by_client: set[str] = field(default_factory=set)
    daily_usd: Decimal = Decimal(0)
    unpriced_elsewhere_today: int = 0
    iterations: int = 0
    """The requests of the conversation itself, without those of subagents."""
    first_prompt_tokens: int = 0
    latest: Sequence[Iteration] = ()

    @property
    def totals(self) -> Totals:
        return reduce(Totals.plus, self.by_model.values(), Totals())

    @property
    def midnight(self) -> datetime:
        # Built from the date, since the offset from UTC may have changed during the day.
        return datetime.combine(self.now.astimezone().date(), time.min).astimezone()

    @property
    def input_growth(self) -> float | None:
        """The latest prompt as a multiple of the first."""
        if self.iterations < 2 or not self.first_prompt_tokens:
            return None
        return self.latest[-1].prompt_tokens / self.first_prompt_tokens

    @property
    def growth_tokens(self) -> int | None:
        if self.iterations < 2:
            return None
        return round((self.latest[-1].prompt_tokens - self.first_prompt_tokens) / (self.iterations - 1))

    def warnings(self) -> list[str]:
        found = []
        if (growth := self.input_growth) and growth > 2:
            found.append(
                f"Input has more than doubled since the first request, from {self.first_prompt_tokens:,} to "
                f"{self.latest[-1].prompt_tokens:,} tokens. Consider compact_messages."
            )
        if models := sorted(self.priced_by_client):
            found.append(
                f"No price is known for {', '.join(models[:LATEST_SHOWN])}, so the client's own figures are used."
            )
        if count := self.unpriced_elsewhere_today:
            found.append(f"Today's total leaves out {count:,} request(s) that other runs recorded without a price.")
        return found

    def stop_reason(self, run_cap_usd: Decimal, daily_cap_usd: Decimal, next_usd: Decimal = Decimal(0)) -> str | None:
        for name, spent, cap in (("run", self.totals.cost_usd, run_cap_usd), ("daily", self.daily_usd, daily_cap_usd)):
            if spent >= cap:
                return f"The {name} cap of {_dollars(cap)} is reached: {_dollars(spent)} spent."
            if spent + next_usd > cap:
                return (
                    f"The next call ({_dollars(next_usd)}) would pass the {name} cap of {_dollars(cap)}: "
                    f"{_dollars(spent)} spent."
                )
        if self.unpriced:
            return f"Usage without a price cannot be held to a cap. {next(iter(self.unpriced.values()))}"
        return None


def caps_usd(config: Config, run_cap_usd: Decimal | None, daily_cap_usd: Decimal | None) -> tuple[Decimal, Decimal]:
    return (
        config.run_cap_usd if run_cap_usd is None else run_cap_usd,
        config.daily_cap_usd if daily_cap_usd is None else daily_cap_usd,
    )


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


def cost_or_none(model: str, figures: Mapping[str, Any], config: Config, at: datetime) -> Decimal | None:
    try:
        return price(model, usage_from_figures(figures), config, at).total_usd
    except UnknownModelError:
        return None


def spend_of_run(ledger: Ledger | None, run: str, config: Config) -> Spend:
    spend = recorded_today(ledger, run)
    if ledger is None or (first := ledger.first(run)) is None:
        return spend
    spend.by_model = ledger.totals(run)
    spend.iterations, spend.first_prompt_tokens = spend.totals.requests, first.prompt_tokens
    spend.latest = [
        Iteration(entry.model, entry.prompt_tokens, entry_cost(entry, config))
        for entry in ledger.latest(run, LATEST_SHOWN)
    ]
    for model, totals in spend.by_model.items():
        if totals.unpriced_requests:
            _price_late(spend, ledger, run, model, config)
    return spend


def spend_of_log(replies: Sequence[BilledReply], workspace: Workspace) -> Spend:
    with reading_ledger(workspace.data_folder) as ledger:
        spend = recorded_today(ledger, None)
    add_replies(spend, replies, workspace.config)
    return spend


def entry_cost(entry: RecordedRequest, config: Config) -> Decimal | None:
    return cost_or_none(entry.model, entry.figures, config, entry.at) if entry.cost_usd is None else entry.cost_usd


def add_replies(spend: Spend, replies: Sequence[BilledReply], config: Config) -> None:
    """Add a log's replies, each priced by its own model and date."""
    midnight, own, delegated = spend.midnight, list[Iteration](), list[Iteration]()
    pricer = Pricer(config)
    for number, reply in enumerate(replies):
        if number % 1_000 == 0:
            checkpoint(f"Pricing reply {number + 1:,} of {len(replies):,}")
        at = datetime.fromtimestamp(reply.at, UTC) if reply.at else None
        model, usage, cost_usd = (reply.model or "unknown")[:300], Usage(), None
        try:
            writes = {None: reply.cache_write_tokens - reply.hour_write_tokens, "1h": reply.hour_write_tokens}
            counts = reply.prompt_tokens, reply.output_tokens, reply.cache_read_tokens, writes
            usage = read_usage(reply.usage) if reply.usage else Usage(*counts)
            is_empty = not (usage.input_tokens or usage.output_tokens or usage.side_requests)
            cost_usd = Decimal(0) if is_empty else pricer.price(model, usage, at).total_usd
        except InputError as error:
            if cost_usd := Decimal(str(reply.client_cost_usd or 0)) or None:
                spend.priced_by_client.add(model)
            elif model not in spend.unpriced:
                spend.unpriced[model] = str(error) if reply.model else "The log does not name the model."
        spend.by_model[model] = spend.by_model.get(model, Totals()).plus(totals_of(usage, cost_usd))
        if cost_usd and at and at >= midnight:
            spend.daily_usd += cost_usd
        if usage.input_tokens:
            (delegated if reply.subagent else own).append(Iteration(model, usage.input_tokens, cost_usd))
    if iterations := own or delegated:
        spend.iterations, spend.first_prompt_tokens = len(iterations), iterations[0].prompt_tokens
        spend.latest = iterations[-LATEST_SHOWN:]


def recorded_today(ledger: Ledger | None, run: str | None) -> Spend:
    spend = Spend()
    if ledger:
        spend.daily_usd = ledger.cost_usd(spend.midnight, spend.now)
        spend.unpriced_elsewhere_today = ledger.unpriced_elsewhere(run, spend.midnight)
    return spend


def _price_late(spend: Spend, ledger: Ledger, run: str, model: str, config: Config) -> None:
    """Usage that was recorded without a price counts as soon as the model has one."""
    midnight = spend.midnight
    for entry in ledger.unpriced(run, model):
        try:
            cost_usd = price(model, usage_from_figures(entry.figures), config, entry.at).total_usd
        except UnknownModelError as error:
            spend.unpriced[model] = str(error)
            return
        spend.by_model[model] = spend.by_model[model].plus(Totals(unpriced_requests=-1, cost_usd=cost_usd))
        spend.daily_usd += cost_usd if entry.at >= midnight else 0


def _dollars(amount: Decimal) -> str:
    return f"${amount:,.2f}" if amount >= 1 or amount == round(amount, 2) else f"${round(amount, 8).normalize():f}"
