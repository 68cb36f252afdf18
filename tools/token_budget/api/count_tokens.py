"""The `count_tokens` tool."""

import math
from typing import Annotated, Any, ClassVar

from pydantic import Field

from token_budget.api import arguments as takes
from token_budget.api.tool import Reply, tool
from token_budget.conversation.composition import tokens_by_content
from token_budget.conversation.loading import LoadedHistory, exactly_one, load_history
from token_budget.conversation.measuring import Status, Window, anchored, meter_for, percent_of, status_of, window_for
from token_budget.core.preamble import Preamble
from token_budget.core.tally import Accuracy
from token_budget.counting.counters import Tokenizer, text_counter
from token_budget.counting.files import count_files
from token_budget.models.profile import resolve_model
from token_budget.runtime.files import check_size
from token_budget.runtime.workspace import Workspace


class FileTokens(Reply):
    path: str
    tokens: int


class TokenCount(Reply):
    paged: ClassVar[str] = "files"

    model: str
    tokens: int
    accuracy: Accuracy
    tokenizer: str
    margin_tokens: int | None = None
    """How much more the provider may count, where something was estimated."""
    transcript: str | None = None
    format: str | None = None
    message_count: int | None = None
    breakdown: dict[str, int] | None = None
    status: Status | None = None
    context_window: int | None = None
    reserved_output_tokens: int | None = None
    safety_margin_tokens: int | None = None
    available_tokens: int | None = None
    """The window less instructions, reserved output and safety margin."""
    used_tokens: int | None = None
    """`tokens` less instructions."""
    used_percent: float | None = None
    remaining_tokens: int | None = None
    file_count: int | None = None
    skipped: dict[str, int] | None = None
    files: list[FileTokens] | None = None
    notes: list[str] | None = None


@tool
def count_tokens(
    *,
    transcript: takes.TranscriptArgument = None,
    files: Annotated[list[str] | None, Field(description="Paths, folders, globs"), takes.OneOrMany] = None,
    text: str | None = None,
    messages: takes.MessagesArgument = None,
    request: takes.RequestArgument = None,
    model: takes.ModelArgument = None,
    format: takes.FormatArgument = None,
    tokenizer: takes.TokenizerArgument = None,
    context_window: takes.PositiveTokens | None = None,
    system_tokens: Annotated[takes.Tokens, Field(description="Of a system prompt not in the input")] = 0,
    reserved_output_tokens: takes.Tokens | None = None,
    safety_margin_tokens: takes.Tokens | None = None,
    offset: takes.Offset = 0,
    workspace: takes.WorkspaceArgument = None,
) -> TokenCount:
    """Count tokens as the provider bills them, and say how full the context window is. Give one of transcript,
    files, text, messages, request. Pass a path; never retype content."""
    exactly_one(transcript=transcript, files=files, text=text, messages=messages, request=request)
    workspace = workspace or Workspace()
    if text is None and files is None:
        source = load_history(
            messages=messages, request=request, transcript=transcript, format=format, model=model, workspace=workspace
        )
        count, preamble, log = _count_history(source, workspace, tokenizer), source.transcript.preamble, source.log
    else:
        count = _count_texts(text, files, model or workspace.config.model, workspace, tokenizer, offset)
        preamble, log = Preamble(), None
    profile = resolve_model(count.model, workspace.config)
    window = window_for(profile, preamble, workspace, context_window, reserved_output_tokens, safety_margin_tokens, log)
    return count.model_copy(update=_budget(count, window, system_tokens))


def _count_history(source: LoadedHistory, workspace: Workspace, tokenizer: Tokenizer | None) -> TokenCount:
    meter = meter_for(source, workspace, tokenizer)
    tally = meter.tally(source.transcript.messages)
    measured = anchored(source, tally)
    shares = {**tokens_by_content(source.transcript.messages, tally), "unexplained": measured.unexplained_tokens}
    return TokenCount(
        model=source.model.name,
        tokens=measured.tokens,
        accuracy=measured.accuracy,
        tokenizer=meter.counter.name,
        margin_tokens=measured.margin_tokens or None,
        transcript=str(source.path) if source.path else None,
        format=source.format.name,
        message_count=len(source.transcript.messages),
        breakdown={name: tokens for name, tokens in shares.items() if tokens},
        notes=[*measured.notes, *source.problems] or None,
    )


def _count_texts(
    text: str | None,
    patterns: list[str] | None,
    model: str,
    workspace: Workspace,
    tokenizer: Tokenizer | None,
    offset: int,
) -> TokenCount:
    check_size(len(text or ""), "`text`")
    counter = text_counter(model, workspace, tokenizer)
    found = None if patterns is None else count_files(patterns, counter, workspace)
    tokens = found.tokens if found is not None else counter.count([text or ""])[0]
    count = TokenCount(
        model=model,
        tokens=tokens,
        accuracy=counter.accuracy,
        tokenizer=counter.name,
        margin_tokens=math.ceil(tokens * counter.margin) or None,
    )
    if found is None:
        return count
    listed = [FileTokens(path=path, tokens=tokens) for path, tokens in found.files[offset:]]
    garbled = {"accuracy": "estimate", "notes": found.encoding_notes} if found.encoding_notes else {}
    details = {"file_count": len(found.files), "skipped": found.skipped, "files": listed}
    return count.model_copy(update=details | garbled)


def _budget(count: TokenCount, window: Window | None, unseen_system_tokens: int) -> dict[str, Any]:
    if window is None:
        unknown = f"The window of {count.model} is unknown, so there is no status. Pass `context_window`."
        return {"notes": [*(count.notes or ()), unknown]}
    system_tokens = (count.breakdown or {}).get("system", 0)
    available, used = window.prompt_tokens - system_tokens - unseen_system_tokens, count.tokens - system_tokens
    return {
        "status": status_of(used, available),
        "context_window": window.tokens,
        "reserved_output_tokens": window.reserved_output_tokens,
        "safety_margin_tokens": window.safety_margin_tokens,
        "available_tokens": available,
        "used_tokens": used,
        "used_percent": percent_of(used, available),
        "remaining_tokens": available - used,
    }
