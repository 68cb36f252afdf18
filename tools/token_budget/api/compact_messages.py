"""The `compact_messages` tool."""

import os
import secrets
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, NonNegativeInt, WithJsonSchema

from token_budget.api import arguments as takes
from token_budget.api.tool import PythonOnly, tool
from token_budget.clients.claude_code.resumable import write_resumable
from token_budget.conversation.async_summarizer import AnySummarizer
from token_budget.conversation.compaction import CompactionOptions, compact_history
from token_budget.conversation.loading import LoadedHistory, load_history
from token_budget.conversation.report import Compaction
from token_budget.core.errors import FileError, InputError
from token_budget.core.json_text import encode_json
from token_budget.core.protection import DEFAULT_PROTECTION, Protection
from token_budget.core.transcript import Json
from token_budget.runtime.files import create_file, make_private_folder
from token_budget.runtime.workspace import Workspace
from token_budget.strategies.registry import options_in_brief

_Strategies = Annotated[
    list[Annotated[Any, WithJsonSchema({"type": "object"})]] | None,
    Field(description=f'Omit for the best chain. Each is {{"type":…, options}}: {options_in_brief()}'),
]


@tool
def compact_messages(
    *,
    transcript: takes.TranscriptArgument = None,
    messages: takes.MessagesArgument = None,
    request: takes.RequestArgument = None,
    budget_tokens: Annotated[takes.PositiveTokens | None, Field(description="Default: the model's window")] = None,
    target_tokens: Annotated[
        takes.PositiveTokens | None, Field(description="Once over budget, cut down to this")
    ] = None,
    summary: Annotated[str | None, Field(pattern=r"\S", description="Your own; exact text fills the rest")] = None,
    focus: Annotated[takes.QueryArgument, Field(description="Words to favour")] = None,
    strategies: _Strategies = None,
    protect: Annotated[list[Protection] | None, Field(description="Default: all")] = None,
    pinned: Annotated[list[NonNegativeInt] | None, Field(description="Message indexes to keep")] = None,
    model: takes.ModelArgument = None,
    format: takes.FormatArgument = None,
    tokenizer: takes.TokenizerArgument = None,
    context_window: takes.PositiveTokens | None = None,
    reserved_output_tokens: takes.Tokens | None = None,
    safety_margin_tokens: takes.Tokens | None = None,
    max_summary_tokens: takes.PositiveTokens | None = None,
    output_path: Path | None = None,
    resumable: Annotated[bool, Field(description="Also write a conversation for claude --resume")] = False,
    dry_run: bool = False,
    summarizer: Annotated[AnySummarizer | None, PythonOnly] = None,
    archive: Annotated[bool, PythonOnly] = False,
    workspace: takes.WorkspaceArgument = None,
) -> Compaction:
    """Shrink a history to a token budget, keeping the task, tool pairs and what the agent needs. A transcript goes
    to a new file; the live conversation is not changed. recall brings back what was cut."""
    workspace = workspace or Workspace()
    source = load_history(
        messages=messages, request=request, transcript=transcript, format=format, model=model, workspace=workspace
    )
    if resumable and not (source.path and source.log and source.log.client == "claude-code"):
        raise InputError("`resumable` needs a Claude Code log as `transcript`. Other histories compact to a request.")
    destination = _destination(source, output_path, workspace)
    options = CompactionOptions(
        budget_tokens=budget_tokens,
        target_tokens=target_tokens,
        strategies=strategies,
        protect=DEFAULT_PROTECTION if protect is None else protect,
        pinned=pinned or (),
        tokenizer=tokenizer,
        context_window=context_window,
        reserved_output_tokens=reserved_output_tokens,
        safety_margin_tokens=safety_margin_tokens,
        max_summary_tokens=max_summary_tokens,
        summarizer=summarizer,
        summary=summary,
        focus=focus or "",
        archive=archive,
        dry_run=dry_run,
    )
    compacted = compact_history(source, options, workspace)
    delivered = _deliver(source, compacted.messages, destination, dry_run)
    if resumable and not dry_run and compacted.changed and source.path and source.log:
        conversation = write_resumable(source.path, source.log, compacted.messages, workspace)
        delivered["resume"] = f"claude --resume {conversation.stem}"
    return compacted.report.model_copy(update=delivered)


def _destination(source: LoadedHistory, output_path: Path | None, workspace: Workspace) -> Path | None:
    """None where the history goes back inline."""
    if output_path is not None:
        path = workspace.allowed(output_path)
        if os.path.lexists(path):
            raise FileError(f"{path} exists, and files are never overwritten. Choose a new `output_path`.")
        return path
    if source.path is None:
        return None
    name = f"{source.path.stem[:40]}-{secrets.token_hex(4)}.{'jsonl' if source.is_lines else 'json'}"
    return workspace.resolve(workspace.output_folder / name)


def _deliver(source: LoadedHistory, kept: list[Json], destination: Path | None, dry_run: bool) -> dict[str, Any]:
    history = source.holding(kept)
    if destination is None or (dry_run and source.path is None):
        return {"messages" if source.body is None else "request": history}
    if dry_run:
        return {}
    make_private_folder(destination.parent)
    create_file(destination, b"".join(encode_json(line) + b"\n" for line in (kept if source.is_lines else [history])))
    return {"output_path": str(destination)}
