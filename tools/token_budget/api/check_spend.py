"""The `check_spend` tool."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from token_budget.api import arguments as takes
from token_budget.api.spend_arguments import CapArgument, RunArgument
from token_budget.api.tool import tool
from token_budget.clients.locating import CURRENT, locate_log
from token_budget.core.errors import InputError
from token_budget.runtime.replies import Reply, Usd
from token_budget.runtime.workspace import Workspace
from token_budget.spend.caps import Caps
from token_budget.spend.reviews import review_conversation, review_period, unsaved_note, with_logs_of_today
from token_budget.spend.runs import RunGuard
from token_budget.spend.totals import Spend, Standing
from token_budget.spend.verdict import Call

_MODELS_SHOWN = 8
_NOTHING_RECORDED = 'Nothing is recorded for this run. For a chat, give transcript "current"; for all chats, a period.'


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
    model: str | None = None
    """Of the next call: the one given, else the latest used."""
    run: str | None = None
    transcript: str | None = None
    period: str | None = None
    stop: bool
    reason: str | None = None
    busy: bool | None = None
    """Only other workers' reservations are in the way: ask again shortly."""
    reservation: str | None = None
    """To give to `record_usage`."""
    enforced: bool | None = None
    """For a conversation: whether a plugin will stop it at `run_cap_usd`."""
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
    ledger_cost_usd: Usd | None = None
    """For a period: what programs recorded, which the other figures leave out."""
    cost_per_request_usd: Usd | None = None
    input_growth: float | None = None
    """The latest prompt as a multiple of the first."""
    growth_tokens: int | None = None
    """The prompt's average growth from one request to the next."""
    next_cost_usd: Usd | None = None
    run_cap_usd: Usd | None = None
    daily_cost_usd: Usd
    daily_cap_usd: Usd | None = None
    remaining_usd: Usd | None = None
    """Under the nearer cap, less what other calls have reserved."""
    by_model: list[ModelSpend] | None = None
    latest_requests: list[RequestSpend] | None = None
    warnings: list[str] | None = None


@tool
def check_spend(
    *,
    transcript: Annotated[takes.TranscriptArgument, Field(description='Path of a client log, or "current"')] = None,
    run: RunArgument = None,
    period: Annotated[
        str | None, Field(description="All chats: today, week, last month, 7d, all, DATE or DATE..DATE")
    ] = None,
    run_cap_usd: CapArgument = None,
    daily_cap_usd: CapArgument = None,
    next_input_tokens: takes.Tokens = 0,
    next_cache_read_tokens: takes.Tokens = 0,
    next_output_tokens: takes.Tokens = 0,
    model: Annotated[takes.ModelArgument, Field(description="Of the next call")] = None,
    reserve: Annotated[bool, Field(description="Hold the next call's cost until record_usage")] = False,
    workspace: takes.WorkspaceArgument = None,
) -> SpendCheck:
    """What a conversation (transcript), a recorded run or a period has cost, and whether a cap says `stop`.
    To stop this chat at an amount the user names, pass "current" and run_cap_usd: it is saved, and you cannot raise it.
    """
    workspace, given = workspace or Workspace(), Caps(run_cap_usd, daily_cap_usd)
    chosen = [name for name, value in (("run", run), ("transcript", transcript), ("period", period)) if value]
    if len(chosen) > 1:
        raise InputError(f"Give `{chosen[0]}` or `{chosen[1]}`, not both.")
    if reserve and (transcript or period or not next_input_tokens):
        raise InputError("`reserve` is for the next call of a run: give `next_input_tokens`, and no log or period.")
    call = Call(model or "", next_input_tokens, next_output_tokens, next_cache_read_tokens)
    if period:
        if run_cap_usd is not None or next_input_tokens or next_output_tokens:
            raise InputError("A `period` has no run cap and no next call. Give `transcript` or `run` for those.")
        standing, recorded_usd = review_period(workspace, period, given)
        standing.warnings.extend(_unsaved_notes(given))
        return _reply(standing, period=period, ledger_cost_usd=recorded_usd or None)
    if transcript:
        return _check_log(transcript, given, call, workspace)
    return _check_run(run, given, call, reserve, workspace)


def _check_run(run: str | None, given: Caps, call: Call, reserve: bool, workspace: Workspace) -> SpendCheck:
    guard = RunGuard(workspace, run, *given, default_caps=True)
    standing = guard.standing(call, reserve)
    if not (call.input_tokens or call.output_tokens):  # With no next call, the asker may have meant a chat.
        is_empty = not standing.spend.by_model
        if is_empty:
            standing.warnings.append(_NOTHING_RECORDED)
        if run is None:
            standing = with_logs_of_today(workspace, standing)
        if is_empty or run is None:
            standing.warnings.extend(_unsaved_notes(given))
    return _reply(standing, run=guard.name, model=standing.spend.with_model(call, workspace.config).model)


def _unsaved_notes(given: Caps) -> list[str]:
    return [unsaved_note(name, usd) for name, usd in zip(("run", "daily"), given, strict=True) if usd is not None]


def _check_log(transcript: Path, given: Caps, call: Call, workspace: Workspace) -> SpendCheck:
    if workspace.standard_input and str(transcript) == "-":
        from token_budget.conversation.loading import read_client_log  # Slow to import, and rarely needed.

        path, log = read_client_log(transcript, workspace)
        review = review_conversation(workspace, log.replies, given, call, is_assistants=False)
    else:
        path = locate_log(transcript, workspace)
        is_assistants = workspace.roots is not None or str(transcript).strip().lower() == CURRENT
        review = review_conversation(workspace, path, given, call, is_assistants)
    return _reply(
        review.standing,
        transcript=str(path),
        model=review.standing.spend.with_model(call, workspace.config).model,
        client_cost_usd=review.client_cost_usd,
        enforced=review.is_enforced,
    )


def _reply(standing: Standing, **subject: object) -> SpendCheck:
    spend, verdict = standing.spend, standing.verdict
    totals, growth = spend.totals, spend.input_growth
    priced_requests = totals.requests - totals.unpriced_requests
    return SpendCheck(
        stop=verdict.stop,
        reason=verdict.reason,
        busy=verdict.busy or None,
        reservation=verdict.reservation,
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
        next_cost_usd=standing.next_usd,
        run_cap_usd=verdict.cap_usd,
        daily_cost_usd=verdict.daily_usd,
        daily_cap_usd=verdict.daily_cap_usd,
        remaining_usd=verdict.remaining_usd,
        by_model=_dearest_models(spend) or None,
        latest_requests=[RequestSpend(input_tokens=tokens, cost_usd=usd) for _, tokens, usd in spend.latest] or None,
        warnings=standing.warnings or None,
    ).model_copy(update=subject)


def _dearest_models(spend: Spend) -> list[ModelSpend]:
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
