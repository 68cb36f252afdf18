"""The `recall` tool."""

from typing import Annotated

from pydantic import Field

from token_budget.api.arguments import ModelArgument, PositionArgument, PositiveTokens, QueryArgument, WorkspaceArgument
from token_budget.api.tool import tool
from token_budget.conversation.recall import recall_text
from token_budget.runtime.workspace import Workspace


@tool
def recall(
    *,
    handle: Annotated[str | None, Field(max_length=100, description="From a marker: r and 12 digits")] = None,
    query: QueryArgument = None,
    start_line: PositionArgument = None,
    end_line: PositionArgument = None,
    start_column: PositionArgument = None,
    budget_tokens: PositiveTokens | None = None,
    model: ModelArgument = None,
    workspace: WorkspaceArgument = None,
) -> str:
    """Get back text that compaction cut: exactly by `handle`, or search one handle or all of them with `query`."""
    return recall_text(
        workspace or Workspace(),
        handle=handle,
        query=query,
        start_line=start_line,
        end_line=end_line,
        start_column=start_column,
        budget_tokens=budget_tokens,
        model=model,
    )
