"""The reply of `compact_messages`: what went, why, and what that is worth."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from pydantic import SkipValidation

from token_budget.conversation.loading import LoadedHistory
from token_budget.conversation.measuring import anchored
from token_budget.conversation.summary_endpoint import SummaryEndpoint
from token_budget.core import engine
from token_budget.core.markers import counted
from token_budget.core.tally import Accuracy
from token_budget.core.transcript import Json
from token_budget.pricing.cache_saving import CacheSaving, cache_saving
from token_budget.runtime.config import Config
from token_budget.runtime.replies import Reply, Usd


class Step(Reply):
    strategy: str
    reason: str
    tokens_before: int
    tokens_after: int
    removed: str | None = None
    """Indexes in the input, as ranges: `2-40,43`. So is `changed`."""
    changed: str | None = None
    handles: list[str] | None = None
    """For `recall`, of what went without leaving a marker, which would carry its own."""
    notes: list[str] | None = None


class SummaryCost(Reply):
    model: str
    requests: int
    input_tokens: int
    output_tokens: int
    cost_usd: Usd | None = None
    """Left out where the model has no price."""


class Compaction(Reply):
    model: str
    tokens_before: int
    tokens_after: int
    budget_tokens: int | None = None
    accuracy: Accuracy
    margin_tokens: int | None = None
    """Room left free in the budget, where something was estimated."""
    transcript: str | None = None
    format: str
    output_path: str | None = None
    resume: str | None = None
    steps: list[Step]
    saving: CacheSaving | None = None
    summary_cost: SummaryCost | None = None
    notes: list[str] | None = None
    messages: SkipValidation[list[Json] | None] = None
    request: SkipValidation[Json | None] = None


def report(
    source: LoadedHistory,
    plan: engine.Plan,
    outcome: engine.Outcome,
    endpoint: SummaryEndpoint | None,
    config: Config,
    dry_run: bool,
) -> Compaction:
    before, after = outcome.tally_before, outcome.stage.tally
    unseen_tokens = max(anchored(source, before).unexplained_tokens or 0, 0)
    notes = [*source.problems, *after.notes, *_reasoning_notes(source, outcome)]
    if unseen_tokens:
        notes.append(
            f"The client adds about {unseen_tokens:,} tokens that its log does not show; they are not counted."
        )
    if not changed_anything(outcome):
        notes.append(f"Nothing was cut: {'it is within the budget' if plan.budget_tokens else 'no strategy applied'}.")
    if plan.summary and outcome.stage.summary_position is None:
        notes.append("`summary` was not used: only `distill` and `summarization` add it, and only when they cut.")
    if dry_run:
        notes.append("Dry run: nothing was written or archived.")
    return Compaction(
        model=source.model.name,
        tokens_before=before.tokens,
        tokens_after=after.tokens,
        budget_tokens=plan.budget_tokens,
        accuracy=after.accuracy,
        margin_tokens=after.margin_tokens or None,
        transcript=str(source.path) if source.path else None,
        format=source.format.name,
        steps=[_step(step) for step in outcome.steps],
        saving=_saving(source.model.name, outcome, unseen_tokens, config),
        summary_cost=SummaryCost(**endpoint.spent()) if endpoint and endpoint.requests else None,
        notes=notes or None,
    )


def changed_anything(outcome: engine.Outcome) -> bool:
    return not outcome.unchanged_prefix == len(outcome.stage.draft) == len(outcome.tally_before.message_tokens)


def _step(step: engine.Step) -> Step:
    return Step(
        strategy=step.strategy,
        reason=step.reason,
        tokens_before=step.tokens_before,
        tokens_after=step.tokens_after,
        removed=_ranges(step.removed) or None,
        changed=_ranges(step.changed) or None,
        handles=list(step.handles) or None,
        notes=list(step.notes) or None,
    )


def _ranges(ascending: Sequence[int]) -> str:
    runs = (list(run) for _, run in groupby(enumerate(ascending), lambda found: found[1] - found[0]))
    return ",".join(f"{run[0][1]}-{run[-1][1]}" if len(run) > 1 else str(run[0][1]) for run in runs)


def _saving(model: str, outcome: engine.Outcome, unseen_tokens: int, config: Config) -> CacheSaving | None:
    before, after = outcome.tally_before, outcome.stage.tally
    if after.tokens >= before.tokens:
        return None
    prefix_tokens = before.system_tokens + before.tool_definition_tokens
    prefix_tokens += sum(before.message_tokens[: outcome.unchanged_prefix])
    sizes = (before.tokens, after.tokens, min(prefix_tokens, after.tokens))
    return cache_saving(model, config, *(tokens + unseen_tokens for tokens in sizes))


def _reasoning_notes(source: LoadedHistory, outcome: engine.Outcome) -> Iterator[str]:
    if source.format.split_replies and outcome.steps:
        later = sum(message.has("reasoning") for message in outcome.stage.messages[outcome.unchanged_prefix :])
        if later:
            yield (
                f"{counted(later, 'reasoning item')} after the first edit stayed, as the API requires. "
                "Recent models discard such reasoning and carry on."
            )
