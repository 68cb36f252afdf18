"""The `read_excerpt` tool."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from token_budget.api.arguments import ModelArgument, PositionArgument, PositiveTokens, QueryArgument, WorkspaceArgument
from token_budget.api.tool import tool
from token_budget.core.errors import InputError
from token_budget.core.markers import counted
from token_budget.counting.counters import text_counter
from token_budget.excerpts.allowance import Allowance
from token_budget.runtime.files import read_text
from token_budget.runtime.workspace import Workspace

DEFAULT_TOKENS = 1_700

_SNIFFED_CHARS = 8_000


@tool
def read_excerpt(
    *,
    path: Path,
    query: QueryArgument = None,
    line: PositionArgument = None,
    column: Annotated[PositionArgument, Field(description="In a very long line")] = None,
    budget_tokens: PositiveTokens | None = None,
    model: ModelArgument = None,
    workspace: WorkspaceArgument = None,
) -> str:
    """Read a large file or log within a token budget, with line numbers.

    Gives the failures, their causes and the ending; or what matches `query`; or the lines around `line`.
    """
    from token_budget.excerpts.highlights import highlights
    from token_budget.excerpts.matches import Query, around, matching
    from token_budget.excerpts.numbered import NumberedText

    if query is not None and (line or column):
        raise InputError("Give either query or line, not both.")
    workspace = workspace or Workspace()
    text = _read(workspace.quotable(path))
    counter = text_counter(model or workspace.config.model, workspace)
    allowance = Allowance.for_reply(counter, budget_tokens, DEFAULT_TOKENS)
    numbered = NumberedText.of(text)
    size = counted(len(numbered.lines), "line")
    if (line or 0) > len(numbered.lines):
        raise InputError(f"line={line} is past the end: the file has {size}.")
    if not numbered.pieces:
        return allowance.fill(lambda _: f"[No text: {size}, all blank]" if text else "[The file is empty]", 1)
    rows = (f"{number}: {row}" for number, row in enumerate(numbered.lines, 1))
    if sum(len(row) + 1 for row in numbered.lines) <= allowance.most_chars and allowance.fits(whole := "\n".join(rows)):
        return whole
    if query is not None:
        found = matching({"Excerpt": numbered}, Query.of(query), allowance)
        return found or allowance.fill(lambda _: f"[No match in {size}. Try other words.]", 1)
    if line or column:
        return around(
            numbered, line or 1, column or 1, allowance, f"[Excerpt of {size}. For more, give another line.]\n"
        )
    return highlights(numbered, allowance, f"[Excerpt of {size}. For more, give line or query.]\n")


def _read(path: Path) -> str:
    text = read_text(path)
    opening = text[:_SNIFFED_CHARS]
    # A log may hold a stray NUL or a line in another encoding. A binary file is full of them.
    if opening.count("\0") + opening.count("\ufffd") > max(1, len(opening) / 10):
        raise InputError(f"{path} is binary, or text in an encoding other than UTF-8, UTF-16 or UTF-32. Convert it.")
    return text
