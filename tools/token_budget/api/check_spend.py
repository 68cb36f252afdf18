"""The `check_spend` tool."""

from decimal import Decimal
from typing import Annotated

from pydantic import Field

from token_budget.api import arguments as takes
from token_budget.api.tool import tool
from token_budget.conversation.loading import read_client_log
from token_budget.core.errors import InputError, UnknownModelError
from token_budget.pricing.cost import price
from token_budget.pricing.usage import Usage
from token_budget.runtime.config import Config
from token_budget.runtime.replies import Reply, Usd
from token_budget.runtime.workspace import Workspace
from token_budget.spend import totals as spending
from token_budget.store.ledger import reading_ledger

_MODELS_SHOWN = 8
_PROBLEMS_SHOWN = 5


class ModelSpend(Reply):
    model: str
    requests: int
    input_tokens: int
    output_tokens: int
    cost_usd: Usd | None = None


class RequestSpend(Reply):
    input_tokens: int
    cost_usd: Usd | None = None


class SpendCheck(Reply):
    model: str
    """Of the next call: the one given, else the latest used."""
    run: str | None = None
    transcript: str | None = None
    stop: bool
    reason: str | None = None
    cost_usd: Usd | None = None
    """Of the requests that have a price. None if there are requests and none has."""
    requests: int
    input_tokens: int
    """Cached tokens included."""
    cache_read_tokens: int
    output_tokens: int
    unpriced_requests: int | None = None
    unpriced_models: list[str] | None = None
    client_cost_usd: Usd | None = None
    """The client's own figure, if its log has one."""
    cost_per_request_usd: Usd | None = None
    input_growth: float | None = None
    """The latest prompt as a multiple of the first."""
    growth_tokens: int | None = None
    """The prompt's average growth from one request to the next."""
    next_cost_usd: Usd | None = None
    run_cap_usd: Usd
    daily_cost_usd: Usd
    daily_cap_usd: Usd
    remaining_usd: Usd
    """Under the nearer cap."""
    by_model: list[ModelSpend] | None = None
    latest_requests: list[RequestSpend] | None = None
    warnings: list[str] | None = None


@tool
def check_spend(
    *,
    transcript: Annotated[takes.TranscriptArgument, Field(description='Path of a client log, or "current"')] = None,
    run: spending.Name | None = None,
    run_cap_usd: spending.CapArgument = None,
    daily_cap_usd: spending.CapArgument = None,
    next_input_tokens: takes.Tokens = 0,
    next_cache_read_tokens: takes.Tokens = 0,
    next_output_tokens: takes.Tokens = 0,
    model: Annotated[takes.ModelArgument, Field(description="Of the next call")] = None,
    workspace: takes.WorkspaceArgument = None,
) -> SpendCheck:
    """What a conversation (transcript) or a recorded run has cost so far, and whether a cap says `stop`."""
    workspace = workspace or Workspace()
    config = workspace.config
    if run and transcript:
        raise InputError("Give `run` or `transcript`, not both.")
    next_call = Usage(next_input_tokens, next_output_tokens, next_cache_read_tokens)
    caps = spending.caps_usd(config, run_cap_usd, daily_cap_usd)
    if transcript is None:
        run = run or spending.DEFAULT_RUN
        with reading_ledger(workspace.data_folder) as ledger:
            spend = spending.spend_of_run(ledger, run, config)
        notes = (
            [] if spend.by_model else ['Nothing is recorded for this run. For this chat, pass transcript="current".']
        )
        return _check(spend, caps, model, next_call, config, notes).model_copy(update={"run": run})
    path, log = read_client_log(transcript, workspace)
    spend = spending.spend_of_log(log.replies, workspace)
    notes = [*log.problems[:_PROBLEMS_SHOWN], *([] if log.replies else ["This log records no usage."])]
    by_client = [Decimal(str(reply.client_cost_usd)) for reply in log.replies if reply.client_cost_usd is not None]
    about_log = {"transcript": str(path), "client_cost_usd": sum(by_client) if by_client else None}
    return _check(spend, caps, model, next_call, config, notes).model_copy(update=about_log)


def _check(
    spend: spending.Spend,
    caps: tuple[Decimal, Decimal],
    model: str | None,
    next_call: Usage,
    config: Config,
    notes: list[str],
) -> SpendCheck:
    model = model or (spend.latest[-1].model if spend.latest else config.model)
    next_usd, no_price = _next_cost(model, next_call, config)
    reason = spend.stop_reason(*caps, next_usd or Decimal(0)) or no_price
    totals, growth = spend.totals, spend.input_growth
    priced_requests = totals.requests - totals.unpriced_requests
    return SpendCheck(
        model=model,
        stop=reason is not None,
        reason=reason,
        cost_usd=totals.known_cost_usd,
        requests=totals.requests,
        input_tokens=totals.input_tokens,
        cache_read_tokens=totals.cache_read_tokens,
        output_tokens=totals.output_tokens,
        unpriced_requests=totals.unpriced_requests or None,
        unpriced_models=list(spend.unpriced)[:_MODELS_SHOWN] or None,
        cost_per_request_usd=round(totals.cost_usd / priced_requests, 8) if priced_requests else None,
        input_growth=None if growth is None else round(growth, 2),
        growth_tokens=spend.growth_tokens,
        next_cost_usd=next_usd,
        run_cap_usd=caps[0],
        daily_cost_usd=spend.daily_usd,
        daily_cap_usd=caps[1],
        remaining_usd=max(Decimal(0), min(caps[0] - totals.cost_usd, caps[1] - spend.daily_usd)),
        by_model=_dearest_models(spend) or None,
        latest_requests=[RequestSpend(input_tokens=tokens, cost_usd=usd) for _, tokens, usd in spend.latest] or None,
        warnings=[*spend.warnings(), *notes] or None,
    )


def _next_cost(model: str, next_call: Usage, config: Config) -> tuple[Decimal | None, str | None]:
    """Its cost, or why that is unknown."""
    if not (next_call.input_tokens or next_call.output_tokens):
        return None, None
    try:
        return price(model, next_call, config).total_usd, None
    except UnknownModelError as error:
        return None, f"The next call cannot be held to a cap. {error}"


def _dearest_models(spend: spending.Spend) -> list[ModelSpend]:
    return [
        ModelSpend(
            model=model,
            requests=totals.requests,
            input_tokens=totals.input_tokens,
            output_tokens=totals.output_tokens,
            cost_usd=totals.known_cost_usd,
        )
        for model, totals in sorted(spend.by_model.items(), key=lambda item: -item[1].cost_usd)[:_MODELS_SHOWN]
    ]
