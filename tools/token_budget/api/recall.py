"""The `recall` tool."""

from typing import Annotated

from pydantic import Field

from token_budget.api.arguments import ModelArgument, PositionArgument, PositiveTokens, QueryArgument, WorkspaceArgument
from token_budget.api.tool import tool
from token_budget.core.errors import InputError
from token_budget.core.markers import HANDLE
from token_budget.counting.counters import text_counter
from token_budget.excerpts.allowance import Allowance
from token_budget.excerpts.pages import page
from token_budget.runtime.workspace import Workspace
from token_budget.store.archive import Archive

DEFAULT_TEXT_TOKENS = 4_000
DEFAULT_SEARCH_TOKENS = 1_500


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
    if query is not None and (start_line or end_line or start_column):
        raise InputError("Give either query or a line range, not both.")
    workspace = workspace or Workspace()
    archive = Archive(workspace)
    counter = text_counter(model or workspace.config.model, workspace)
    if query is not None:
        return _search(archive, handle, query, Allowance.for_reply(counter, budget_tokens, DEFAULT_SEARCH_TOKENS))
    if handle is None:
        raise InputError("Give a handle from a marker, a query, or both.")
    allowance = Allowance.for_reply(counter, budget_tokens, DEFAULT_TEXT_TOKENS)
    return page(archive.fetch(_checked(handle)).text, allowance, start_line or 1, end_line, start_column or 1)


def _checked(handle: str) -> str:
    handle = handle.strip().lower()
    if not (handle.isascii() and HANDLE.fullmatch(handle.partition(".")[0])):
        raise InputError(f"{handle!r} is not a handle, which is r and 12 digits. To search by words, give query.")
    return handle


def _search(archive: Archive, handle: str | None, text: str, allowance: Allowance) -> str:
    from token_budget.excerpts.matches import Query, matching
    from token_budget.excerpts.numbered import NumberedText

    query = Query.of(text)
    if handle is None:
        spans = query.likeliest(archive.spans(), lambda span: span.text)
    else:
        spans = [archive.fetch(_checked(handle))]
    found = matching({span.handle: NumberedText.of(span.text) for span in spans}, query, allowance)
    place = spans[0].handle if handle else "this project's archive"
    return found or allowance.fill(lambda _: f"[No match in {place}. Try other words.]", 1)
