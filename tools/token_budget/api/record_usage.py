"""The `record_usage` tool."""

from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import WithJsonSchema

from token_budget.api import arguments as takes
from token_budget.api.tool import tool
from token_budget.pricing.usage import usage_from_figures
from token_budget.pricing.usage_figures import usage_figures
from token_budget.runtime.replies import Reply, Usd
from token_budget.runtime.workspace import Workspace
from token_budget.spend import totals as spending
from token_budget.store.ledger import RecordedRequest, writing_ledger


class RecordedUsage(Reply):
    model: str
    run: str
    stop: bool
    reason: str | None = None
    cost_usd: Usd | None = None
    """Of this request. None if it has no price."""
    duplicate: bool = False
    """The run had this `request_id` already, and nothing was added."""
    run_cost_usd: Usd | None = None
    run_requests: int
    run_input_tokens: int
    run_output_tokens: int
    daily_cost_usd: Usd
    warnings: list[str] | None = None


@tool
def record_usage(
    *,
    model: spending.Name,
    usage: Annotated[Any, WithJsonSchema({"type": "object", "description": "The provider's own, unchanged"})],
    run: spending.Name = spending.DEFAULT_RUN,
    request_id: spending.Name | None = None,
    batch: bool = False,
    run_cap_usd: spending.CapArgument = None,
    daily_cap_usd: spending.CapArgument = None,
    workspace: takes.WorkspaceArgument = None,
) -> RecordedUsage:
    """Add a finished model call to the spend ledger. A repeated request_id counts once. Obey `stop`."""
    workspace = workspace or Workspace()
    config, now = workspace.config, datetime.now(UTC)
    figures = usage_figures(usage) | ({"service_tier": "batch"} if batch else {})
    used = usage_from_figures(figures)
    entry = RecordedRequest(now, model, used.input_tokens, spending.cost_or_none(model, figures, config, now), figures)
    with writing_ledger(workspace.data_folder) as ledger:
        earlier = ledger.add(run, request_id, entry, spending.totals_of(used, entry.cost_usd))
        spend = spending.spend_of_run(ledger, run, config)
    warnings = spend.warnings()
    if earlier and (earlier.model, usage_from_figures(earlier.figures)) != (model, used):
        warnings.append("This request_id was recorded before with other usage. The first record stands.")
    reason = spend.stop_reason(*spending.caps_usd(config, run_cap_usd, daily_cap_usd))
    return RecordedUsage(
        model=(earlier or entry).model,
        run=run,
        stop=reason is not None,
        reason=reason,
        cost_usd=spending.entry_cost(earlier or entry, config),
        duplicate=earlier is not None,
        run_cost_usd=spend.totals.known_cost_usd,
        run_requests=spend.totals.requests,
        run_input_tokens=spend.totals.input_tokens,
        run_output_tokens=spend.totals.output_tokens,
        daily_cost_usd=spend.daily_usd,
        warnings=warnings or None,
    )
