"""Compacts the rows of a running Claude Code conversation, around the client's own summary or without one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from token_budget.clients.claude_code.rows import OLDER_MESSAGES, Rows, is_thinking
from token_budget.clients.fields import as_blocks
from token_budget.conversation.compaction import CompactedHistory, CompactionOptions, compact_history
from token_budget.conversation.loading import LoadedHistory, load_history
from token_budget.conversation.measuring import meter_for
from token_budget.core.draft import ADDED
from token_budget.core.errors import CannotFitError
from token_budget.core.transcript import Json
from token_budget.counting.counters import text_counter
from token_budget.runtime.workspace import Workspace

_LEAST_TOKENS = 2_000


class CompactedRows(NamedTuple):
    rows: list[Json]
    tokens_before: int
    tokens_after: int


def compact_rows(
    rows: Sequence[Json],
    sent: Sequence[Json],
    summarized: Sequence[Json] | None,
    room_tokens: int,
    focus: str,
    model: str,
    workspace: Workspace,
) -> CompactedRows | None:
    """None if nothing would change. `summarized` is what the client's own compaction would leave."""
    known = {row["handle"] for row in rows}
    summaries = [row for row in summarized or () if row["handle"] not in known]
    latest_rows = [row for row in summarized or () if row["handle"] in known]
    summary = "\n\n".join(row["text"] for row in summaries)
    source = Rows(rows, sent, is_summarized=bool(summary))
    carried = source.carried()
    latest = source.start_of(latest_rows)
    options = CompactionOptions(offline=True, summary=summary or None, focus=focus)
    history = load_history(messages=source.messages, format="anthropic", model=model, workspace=workspace)
    # The plan and the skills take room whether we keep them or the client does.
    carried_tokens = sum(text_counter(history.model, workspace).count([row["text"] for row in carried]))
    compacted = _compact(history, latest, max(room_tokens - carried_tokens, room_tokens // 2), options, workspace)
    tokens = (compacted.report.tokens_before + carried_tokens, compacted.report.tokens_after + carried_tokens)
    if not summary:
        return CompactedRows([*carried, *source.as_rows(compacted.messages)], *tokens) if compacted.changed else None
    # The client attaches the plan and the skills again only if its own latest rows come back by their handles.
    end = latest if latest_rows else len(source.messages)
    kept = [
        message
        for message, origin in zip(compacted.messages, compacted.origins, strict=True)
        if 0 <= origin < end or (origin == ADDED and not _holds(message, summary))
    ]
    older = [OLDER_MESSAGES, *source.as_rows(kept)] if kept else []
    latest_rows = [row for row in latest_rows if not is_thinking(row)]
    typed = source.as_rows([source.messages[index] for index in source.typed if index >= end])
    return CompactedRows([*_by_handle(summaries), *older, *_by_handle(latest_rows), *typed], *tokens)


def _compact(
    history: LoadedHistory, latest: int, room_tokens: int, options: CompactionOptions, workspace: Workspace
) -> CompactedHistory:
    """The messages from `latest` on stay whole, however large they are, since the summary was written without them."""
    sizes = meter_for(history, workspace).tally(history.transcript.messages).message_tokens
    (summary_tokens,) = text_counter(history.model, workspace).count([options.summary or ""])
    room_tokens = min(room_tokens, max(sum(sizes) // 2, _LEAST_TOKENS) + summary_tokens)  # /compact can come early.
    budget_tokens = max(room_tokens, summary_tokens + sum(sizes[latest:]) + room_tokens // 2)
    options = replace(options, budget_tokens=budget_tokens, pinned=range(latest, len(sizes)))
    try:
        return compact_history(history, options, workspace)
    except CannotFitError:  # A very long prompt has to lose lines like any other message.
        return compact_history(history, replace(options, protect=()), workspace)


def _holds(message: Json, text: str) -> bool:
    return any(text.strip() in block.get("text", "") for block in as_blocks(message["content"]))


def _by_handle(rows: Sequence[Json]) -> list[Json]:
    return [{"handle": row["handle"]} for row in rows]
