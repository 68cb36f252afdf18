"""The `estimate_cost` tool."""

import dataclasses
import datetime
import functools
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated

from pydantic import Field, StringConstraints

from token_budget.api import arguments as takes
from token_budget.api.spend_arguments import CapArgument, Name
from token_budget.api.tool import tool
from token_budget.conversation.loading import LoadedHistory, exactly_one, load_history
from token_budget.conversation.measuring import measure
from token_budget.core.errors import InputError
from token_budget.core.tally import Accuracy, Tally
from token_budget.models.profile import resolve_model
from token_budget.pricing.cost import Cost, cost_of
from token_budget.pricing.forecast import Compaction, Loop
from token_budget.pricing.rates import PriceList, price_list
from token_budget.pricing.usage import Usage
from token_budget.runtime.config import Config
from token_budget.runtime.replies import Reply, Usd
from token_budget.runtime.workspace import Workspace
from token_budget.spend.caps import Caps, general_caps

MAX_MODELS = 16
MAX_TURNS = 10**9
_MOST_MODELS_IN_DETAIL = 6  # More would not fit in a reply.

Lifetime = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, pattern=r"^\s*\d{1,4}[mhMH]\s*$")]


class Forecast(Reply):
    """Each of the two tables has the keys `plain`, `cached`, `compacted` and `cached_and_compacted`."""

    total_usd: dict[str, Usd]
    overflow_turn: int | None = None
    """The first turn whose prompt is over the input limit without compaction. None if no turn's is."""
    cap_usd: Usd
    cap_turn: dict[str, int] | None = None
    """The turn that brings the total to the cap, where one does."""
    compact_at_tokens: int | None = None
    compact_to_tokens: int | None = None


class ModelCost(Reply):
    model: str
    cost_usd: Usd | None = None
    """Of one request."""
    error: str | None = None
    """Among `models`: why this one has no cost."""
    input_tokens: int | None = None
    accuracy: Accuracy | None = None
    context_window: int | None = None
    fits: bool | None = None
    parts_usd: dict[str, Usd] | None = None
    rates_usd_per_mtok: dict[str, Usd] | None = None
    priced_as: str | None = None
    rates_since: datetime.date | None = None
    forecast: Forecast | None = None
    notes: list[str] | None = None


class CostEstimate(ModelCost):
    """With `models`, `model` and `cost_usd` are those of the cheapest that the prompt fits."""

    rates_date: datetime.date
    rates_source: str
    transcript: str | None = None
    models: list[ModelCost] | None = None


@dataclass(frozen=True)
class _Prompt:
    tokens: int
    accuracy: Accuracy | None = None


@dataclass(frozen=True)
class _Outlook:
    turns: int
    growth_tokens: int
    compact_at_tokens: int | None
    compact_to_tokens: int | None
    cap_usd: Decimal


@dataclass(frozen=True)
class _Question:
    at: datetime.datetime
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    cache_ttl: str | None
    batch: bool
    outlook: _Outlook | None


@tool
def estimate_cost(
    *,
    model: takes.ModelArgument = None,
    models: Annotated[list[Name] | None, Field(min_length=1, max_length=MAX_MODELS), takes.OneOrMany] = None,
    input_tokens: Annotated[takes.Tokens | None, Field(description="Cached part included")] = None,
    transcript: takes.TranscriptArgument = None,
    messages: takes.MessagesArgument = None,
    request: takes.RequestArgument = None,
    format: takes.FormatArgument = None,
    output_tokens: takes.Tokens = 0,
    cache_read_tokens: takes.Tokens = 0,
    cache_write_tokens: takes.Tokens = 0,
    cache_ttl: Annotated[Lifetime | None, Field(description="5m, 1h...")] = None,
    batch: bool = False,
    date: Annotated[datetime.date | None, Field(description="Of the rates, YYYY-MM-DD")] = None,
    turns: Annotated[int | None, Field(gt=0, le=MAX_TURNS)] = None,
    growth_tokens: Annotated[takes.Tokens, Field(description="Per turn")] = 0,
    compact_at_tokens: takes.PositiveTokens | None = None,
    compact_to_tokens: takes.PositiveTokens | None = None,
    run_cap_usd: CapArgument = None,
    workspace: takes.WorkspaceArgument = None,
) -> CostEstimate:
    """Price one request in USD, from input_tokens or a history; compare `models`; with `turns`, forecast a loop.
    For money already spent use check_spend."""
    exactly_one(input_tokens=input_tokens, transcript=transcript, messages=messages, request=request)
    if model and models:
        raise InputError("Give `model` or `models`, not both.")
    if not turns and (growth_tokens or compact_at_tokens or compact_to_tokens or run_cap_usd is not None):
        raise InputError("`growth_tokens`, the compaction sizes and `run_cap_usd` are for a forecast: add `turns`.")
    workspace = workspace or Workspace()
    config = workspace.config
    now = datetime.datetime.now(datetime.UTC)
    at = datetime.datetime.combine(date, now.timetz()) if date else now
    outlook = None
    if turns:
        cap_usd = Caps(run_cap_usd).otherwise(general_caps(workspace)).run_cap_usd
        cap_usd = config.run_cap_usd if cap_usd is None else cap_usd
        outlook = _Outlook(turns, growth_tokens, compact_at_tokens, compact_to_tokens, cap_usd)
    question = _Question(at, output_tokens, cache_read_tokens, cache_write_tokens, cache_ttl, batch, outlook)
    if input_tokens is not None:
        prompts = dict.fromkeys(models or [model or config.model], _Prompt(input_tokens))
        return _estimate(prompts, question, config, compare=bool(models))
    source = load_history(
        messages=messages,
        request=request,
        transcript=transcript,
        format=format,
        model=models[0] if models else model,
        workspace=workspace,
    )
    estimate = _estimate(_count(source, models or [source.model.name], workspace), question, config, bool(models))
    notes = [*(estimate.notes or ()), *source.problems] or None
    return estimate.model_copy(update={"transcript": str(source.path) if source.path else None, "notes": notes})


def _count(source: LoadedHistory, models: list[str], workspace: Workspace) -> dict[str, _Prompt]:
    @functools.cache
    def measure_for(model: str) -> Tally:
        return measure(dataclasses.replace(source, model=resolve_model(model, workspace.config)), workspace)

    # A log hides the client's instructions and tools, which would be sent to any other model as well.
    hidden = 0
    if source.log and source.log.reported and source.log.model:
        hidden = measure_for(source.log.model).unexplained_tokens or 0
    prompts = {}
    for model in models:
        measured = measure_for(model)
        borrows = hidden > 0 and measured.unexplained_tokens is None
        prompts[model] = (
            _Prompt(measured.tokens + hidden, "estimate") if borrows else _Prompt(measured.tokens, measured.accuracy)
        )
    return prompts


def _estimate(prompts: dict[str, _Prompt], question: _Question, config: Config, compare: bool) -> CostEstimate:
    rows, priced, errors = [], [], []
    for model, prompt in prompts.items():
        try:
            prices = price_list(model, config, question.at, "batch" if question.batch else "standard")
            rows.append(_model_cost(model, prompt, prices, question, config))
            priced.append((rows[-1], prices.source))
        except InputError as error:
            errors.append(error)
            rows.append(ModelCost(model=model, error=str(error)))
    if not priced:
        raise errors[0]
    best, _ = min(priced, key=lambda pair: (pair[0].fits is False, pair[0].cost_usd))
    source = "; ".join(dict.fromkeys(source for _, source in priced))
    if not compare:
        return CostEstimate(**dict(best), rates_date=question.at.date(), rates_source=source)
    if len(rows) > _MOST_MODELS_IN_DETAIL:
        rows = list(map(_in_brief, rows))
    return CostEstimate(
        model=best.model, cost_usd=best.cost_usd, rates_date=question.at.date(), rates_source=source, models=rows
    )


def _in_brief(row: ModelCost) -> ModelCost:
    forecast = row.forecast and row.forecast.model_copy(update={"compact_at_tokens": None, "compact_to_tokens": None})
    left_out = dict.fromkeys(("parts_usd", "rates_usd_per_mtok", "priced_as", "rates_since", "notes"))
    return row.model_copy(update={**left_out, "forecast": forecast})


def _model_cost(model: str, prompt: _Prompt, prices: PriceList, question: _Question, config: Config) -> ModelCost:
    if question.cache_ttl and prices.lifetimes and question.cache_ttl not in prices.lifetimes:
        raise InputError(f"`cache_ttl` for {model} is {' or '.join(prices.lifetimes)}; got {question.cache_ttl}.")
    writes = {question.cache_ttl: question.cache_write_tokens}
    usage = Usage(prompt.tokens, question.output_tokens, question.cache_read_tokens, writes)
    cost, window = cost_of(usage, prices), resolve_model(model, config).context_window
    forecast = _forecast(prices, usage, question.cache_ttl, question.outlook, window) if question.outlook else None
    return ModelCost(
        model=model,
        cost_usd=cost.total_usd,
        input_tokens=prompt.tokens,
        accuracy=prompt.accuracy,
        context_window=window,
        fits=prompt.tokens <= window if window else None,
        parts_usd={part: charge.cost_usd for part, charge in cost.charges.items()},
        rates_usd_per_mtok=_token_rates(cost),
        priced_as=prices.model,
        rates_since=prices.since,
        forecast=forecast,
        notes=_notes(usage, prices, forecast) or None,
    )


def _token_rates(cost: Cost) -> dict[str, Decimal]:
    return {part: charge.rate_usd for part, charge in cost.charges.items() if part != "requests"}


def _forecast(
    prices: PriceList, first: Usage, cache_ttl: str | None, outlook: _Outlook, window: int | None
) -> Forecast:
    turns, plain = outlook.turns, Loop(prices, first, outlook.growth_tokens, cache_ttl=cache_ttl)
    loops = {"plain": plain, "cached": dataclasses.replace(plain, caching=True)}
    compaction = None
    if at_tokens := outlook.compact_at_tokens or window:
        compaction = Compaction(at_tokens, outlook.compact_to_tokens or at_tokens // 2)
        if compaction.to_tokens > at_tokens:
            raise InputError(f"`compact_to_tokens` must not be above the {at_tokens:,} tokens that set compaction off.")
        loops["compacted"] = dataclasses.replace(plain, compaction=compaction)
        loops["cached_and_compacted"] = dataclasses.replace(loops["cached"], compaction=compaction)
    cap_turns = {name: loop.turn_reaching(outlook.cap_usd, turns) for name, loop in loops.items()}
    return Forecast(
        total_usd={name: loop.total_usd(turns) for name, loop in loops.items()},
        overflow_turn=plain.turn_overflowing(window, turns) if window else None,
        cap_usd=outlook.cap_usd,
        cap_turn={name: turn for name, turn in cap_turns.items() if turn} or None,
        compact_at_tokens=compaction.at_tokens if compaction else None,
        compact_to_tokens=compaction.to_tokens if compaction else None,
    )


def _notes(usage: Usage, prices: PriceList, forecast: Forecast | None) -> list[str]:
    notes = []
    if passed := [threshold for threshold in prices.thresholds if usage.input_tokens > threshold]:
        notes.append(f"The prompt is over {passed[-1]:,} tokens, so the whole request has the long-context rates.")
    if (usage.cache_read_tokens or forecast) and "cache_read_mtok" not in prices.rates:
        notes.append("No cache-read rate is known, so reads cost the input rate.")
    if any(usage.cache_write_tokens.values()) and "cache_write_mtok" not in prices.rates:
        notes.append("Cache writes cost the input rate. Any fee for storing the cache is not included.")
    if forecast and forecast.overflow_turn:
        notes.append(f"Without compaction the loop fails at turn {forecast.overflow_turn:,}; its totals ignore that.")
    if forecast and forecast.compact_at_tokens is None:
        notes.append("The window is unknown: pass `compact_at_tokens` for totals with compaction.")
    return notes
