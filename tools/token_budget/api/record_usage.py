"""The `record_usage` tool."""

from typing import Annotated, Any

from pydantic import WithJsonSchema

from token_budget.api import arguments as takes
from token_budget.api.spend_arguments import CapArgument, Name, RequestId, RunArgument
from token_budget.api.tool import tool
from token_budget.runtime.replies import Reply, Usd
from token_budget.runtime.workspace import Workspace
from token_budget.spend.runs import RunGuard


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
    model: Name,
    usage: Annotated[Any, WithJsonSchema({"type": "object", "description": "The provider's own, unchanged"})],
    run: RunArgument = None,
    request_id: RequestId | None = None,
    reservation: Name | None = None,
    batch: bool = False,
    run_cap_usd: CapArgument = None,
    daily_cap_usd: CapArgument = None,
    workspace: takes.WorkspaceArgument = None,
) -> RecordedUsage:
    """Add a finished model call to the spend ledger. A repeated request_id counts once. Obey `stop`."""
    guard = RunGuard(workspace or Workspace(), run, run_cap_usd, daily_cap_usd, default_caps=True)
    guard = guard.for_reservation(reservation)
    request, is_duplicate, standing = guard.record(model, usage, request_id, reservation, batch)
    totals = standing.spend.totals
    return RecordedUsage(
        model=request.model,
        run=guard.name,
        stop=standing.verdict.stop,
        reason=standing.verdict.reason,
        cost_usd=request.cost_usd,
        duplicate=is_duplicate,
        run_cost_usd=totals.known_cost_usd,
        run_requests=totals.requests,
        run_input_tokens=totals.input_tokens,
        run_output_tokens=totals.output_tokens,
        daily_cost_usd=standing.verdict.daily_usd,
        warnings=standing.warnings or None,
    )
