"""The `read_excerpt` tool."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import Field

from token_budget.api.arguments import ModelArgument, PositionArgument, PositiveTokens, QueryArgument, WorkspaceArgument
from token_budget.api.tool import tool
from token_budget.core.errors import InputError
from token_budget.core.markers import counted
from token_budget.counting.counters import text_counter
from token_budget.excerpts.allowance import Allowance
from token_budget.runtime.files import decode, encoding_problem, read_bytes
from token_budget.runtime.workspace import Workspace

DEFAULT_TOKENS = 1_700

_SNIFFED_CHARS = 8_000
_CONTROL = re.compile(r"[\x00-\x06]")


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

    Gives a log's failures and their causes, or data's shape and odd records; or what matches `query`; or the lines
    around `line`.
    """
    if query is not None and (line or column):
        raise InputError("Give either query or line, not both.")
    workspace = workspace or Workspace()
    text, warning = _read(workspace.quotable(path))
    counter = text_counter(model or workspace.config.model, workspace)
    allowance = Allowance.for_reply(counter, budget_tokens, DEFAULT_TOKENS)
    return warning + _excerpt(text, query, line, column, allowance.after(warning))


def _excerpt(text: str, query: str | None, line: int | None, column: int | None, allowance: Allowance) -> str:
    from token_budget.excerpts.matches import Query, around, matching
    from token_budget.excerpts.numbered import NumberedText
    from token_budget.excerpts.overview import Overview

    overview = Overview(text)
    lines = overview.lines
    size = counted(len(lines), "line")
    if (line or 0) > len(lines):
        raise InputError(f"line={line} is past the end: the file has {size}.")
    if not any(map(str.strip, lines)):
        return allowance.fill(lambda _: f"[No text: {size}, all blank]" if text else "[The file is empty]", 1)
    if len(lines) + sum(map(len, lines)) <= allowance.most_chars:
        whole = "\n".join(f"{number}: {each}" for number, each in enumerate(lines, 1))
        if allowance.fits(whole):
            return whole
    if query is not None:
        found = matching({"Excerpt": NumberedText.of_lines(lines)}, Query.of(query), allowance)
        return found or allowance.fill(lambda _: f"[No match in {size}. Try other words.]", 1)
    if line or column:
        heading = f"[Excerpt of {size}. For more, give another line.]\n"
        return around(NumberedText.of_lines(lines), line or 1, column or 1, allowance, heading)
    return overview.excerpt(allowance, f"[Excerpt of {size}. For more, give line or query.]\n")


def _read(path: Path) -> tuple[str, str]:
    """The text, and a line that warns of any characters lost in decoding it."""
    data = read_bytes(path)
    text, problem = decode(data), encoding_problem(data)
    opening = text[:_SNIFFED_CHARS]
    # A log may hold a stray NUL or a line in another encoding. A binary file is full of them.
    if opening.count("\0") + opening.count("\ufffd") > max(1, len(opening) / 10):
        is_text = problem and not _CONTROL.search(opening)
        raise InputError(f"{path} {problem}" if is_text else f"{path} is binary, and has no lines to show.")
    return text, f"[The file {problem}]\n" if problem else ""
