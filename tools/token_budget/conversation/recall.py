"""Reads and searches the archive within a token budget, for the `recall` tool and for `Compactor`."""

from token_budget.core.errors import InputError
from token_budget.core.markers import HANDLE
from token_budget.counting.counters import text_counter
from token_budget.excerpts.allowance import Allowance
from token_budget.excerpts.pages import page
from token_budget.runtime.workspace import Workspace
from token_budget.store.archive import Archive

DEFAULT_TEXT_TOKENS = 4_000
DEFAULT_SEARCH_TOKENS = 1_500


def recall_text(
    workspace: Workspace,
    *,
    handle: str | None = None,
    query: str | None = None,
    start_line: int | None = None,
    end_line: int | None = None,
    start_column: int | None = None,
    budget_tokens: int | None = None,
    model: str | None = None,
) -> str:
    if query is not None and (start_line or end_line or start_column):
        raise InputError("Give either query or a line range, not both.")
    counter = text_counter(model or workspace.config.model, workspace)
    if query is not None:
        return _search(workspace, handle, query, Allowance.for_reply(counter, budget_tokens, DEFAULT_SEARCH_TOKENS))
    if handle is None:
        raise InputError("Give a handle from a marker, a query, or both.")
    allowance = Allowance.for_reply(counter, budget_tokens, DEFAULT_TEXT_TOKENS)
    span = Archive(workspace).fetch(_checked(handle))
    return page(span.text, allowance, start_line or 1, end_line, start_column or 1)


def _checked(handle: str) -> str:
    handle = handle.strip().lower()
    if not (handle.isascii() and HANDLE.fullmatch(handle.partition(".")[0])):
        raise InputError(f"{handle!r} is not a handle, which is r and 12 digits. To search by words, give query.")
    return handle


def _search(workspace: Workspace, handle: str | None, text: str, allowance: Allowance) -> str:
    from token_budget.excerpts.matches import Query, matching
    from token_budget.excerpts.numbered import NumberedText

    archive, query = Archive(workspace), Query.of(text)
    spans = archive.search(query.terms) if handle is None else [archive.fetch(_checked(handle))]
    found = matching({span.handle: NumberedText.of(span.text) for span in spans}, query, allowance)
    place = spans[0].handle if handle else f"this {archive.owner}'s archive"
    if found is None:
        return allowance.fill(lambda _: f"[No match in {place}. Try other words.]", 1)
    return found or allowance.fill(lambda _: f"[{spans[0].handle} matches. To see where, raise budget_tokens.]", 1)
