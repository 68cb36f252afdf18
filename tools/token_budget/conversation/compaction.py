"""One compaction of a loaded history. The tool, `Compactor` and the plugins all come here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from token_budget.clients import conventions
from token_budget.conversation.async_summarizer import AnySummarizer, blocking
from token_budget.conversation.loading import LoadedHistory
from token_budget.conversation.measuring import anchored, meter_for, window_for
from token_budget.conversation.report import Compaction, changed_anything, report
from token_budget.conversation.summary_endpoint import SummaryEndpoint
from token_budget.core.engine import Outcome, Plan, compact
from token_budget.core.errors import InputError
from token_budget.core.progress import checkpoint
from token_budget.core.protection import DEFAULT_PROTECTION, Protection
from token_budget.core.tally import Meter
from token_budget.core.transcript import Json
from token_budget.runtime.validation import PositiveTokens, Tokens
from token_budget.runtime.workspace import Workspace
from token_budget.store.archive import Archive
from token_budget.store.retention import erase_expired
from token_budget.strategies.registry import read_strategies


@dataclass(frozen=True, kw_only=True)
class CompactionOptions:
    """Each is the argument of `compact_messages` that has its name."""

    budget_tokens: PositiveTokens | None = None
    target_tokens: PositiveTokens | None = None
    strategies: Sequence[Any] | None = None
    protect: Sequence[Protection] = DEFAULT_PROTECTION
    pinned: Sequence[Tokens] = ()
    tokenizer: Any = None
    context_window: PositiveTokens | None = None
    reserved_output_tokens: Tokens | None = None
    safety_margin_tokens: Tokens | None = None
    max_summary_tokens: PositiveTokens | None = None
    summarizer: AnySummarizer | None = None
    summary: str | None = None
    focus: str = ""
    offline: bool = False
    """Keeps the configured summarizer out of it. Only plugins set this."""
    archive: bool = False
    dry_run: bool = False


@dataclass(frozen=True)
class CompactedHistory:
    messages: list[Json]
    """An untouched message is the very object that was read."""
    origins: list[int]
    """For each message, its index in the input, or -1 if the compaction added it."""
    changed: bool
    report: Compaction


def compact_history(history: LoadedHistory, options: CompactionOptions, workspace: Workspace) -> CompactedHistory:
    """What is cut is in the archive, if that is on, before this returns. Nothing else is written."""
    count, config = len(history.transcript.messages), workspace.config
    if options.pinned and max(options.pinned) >= count:
        raise InputError(f"`pinned` holds {max(options.pinned)}, but the history has {count} messages, counted from 0.")
    meter, budget_tokens = meter_for(history, workspace, options.tokenizer), options.budget_tokens
    if budget_tokens is None and options.strategies is None:
        budget_tokens = _room_in_window(history, meter, options, workspace)
    check_target(options.target_tokens, budget_tokens)
    uses_endpoint = config.summarizer and not (options.summarizer or options.offline)
    endpoint = SummaryEndpoint(config, options.dry_run) if uses_endpoint else None
    plan = Plan(
        strategies=read_strategies(options.strategies, options.max_summary_tokens, config),
        conventions=conventions,
        budget_tokens=budget_tokens,
        target_tokens=options.target_tokens,
        protect=options.protect,
        pinned=options.pinned,
        archiving=(options.archive or workspace.archive) and config.archive.enabled,
        summarizer=blocking(options.summarizer) if options.summarizer else endpoint,
        summary=options.summary,
        focus=options.focus,
    )
    outcome = compact(history.transcript, history.format, meter, plan)
    reply = report(history, plan, outcome, endpoint, config, options.dry_run)
    checkpoint()
    if not options.dry_run:
        _store(outcome, plan.archiving, workspace)
        checkpoint()
    draft = outcome.stage.draft
    messages, origins = [entry.message.raw for entry in draft], [entry.origin for entry in draft]
    changed = changed_anything(outcome)
    return CompactedHistory(history.relinked(messages, origins) if changed else messages, origins, changed, reply)


def _store(outcome: Outcome, archiving: bool, workspace: Workspace) -> None:
    if archiving:
        archive = Archive(workspace)
        archive.store(outcome.spans)
        texts = (part.text for message in outcome.stage.messages for part in message.parts)
        archive.renew("\n".join(text for text in texts if "recall r" in text), just_stored=dict(outcome.spans))
    erase_expired(workspace)


def check_target(target_tokens: int | None, budget_tokens: int | None) -> None:
    if target_tokens and not budget_tokens:
        raise InputError("With `strategies`, `target_tokens` needs `budget_tokens`, the size that sets off a cut.")
    if target_tokens and budget_tokens and target_tokens > budget_tokens:
        raise InputError(f"`target_tokens` ({target_tokens:,}) must not be above the budget ({budget_tokens:,}).")


def _room_in_window(history: LoadedHistory, meter: Meter, options: CompactionOptions, workspace: Workspace) -> int:
    sizes = (options.context_window, options.reserved_output_tokens, options.safety_margin_tokens)
    window = window_for(history.model, history.transcript.preamble, workspace, *sizes, log=history.log)
    if window is None:
        raise InputError(f"The window of {history.model.name} is unknown. Pass `budget_tokens` or `context_window`.")
    unseen_tokens = max(anchored(history, meter.tally(history.transcript.messages)).unexplained_tokens or 0, 0)
    if window.prompt_tokens <= unseen_tokens:
        raise InputError(
            f"The reserves ({window.tokens - window.prompt_tokens + unseen_tokens:,} tokens) leave no room in a window "
            f"of {window.tokens:,}. Lower `reserved_output_tokens`, or pass `budget_tokens`."
        )
    return window.prompt_tokens - unseen_tokens
