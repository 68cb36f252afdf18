"""Runs a chain of strategies, and keeps the promises that no strategy has to think about."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from token_budget.core import markers
from token_budget.core.conventions import Conventions
from token_budget.core.draft import ADDED, first_change, start_draft
from token_budget.core.edits import Drop, Summarise
from token_budget.core.errors import TokenBudgetError
from token_budget.core.fallback import DropOldest, ShortenLatestOutput, cannot_fit, droppable, spare_output_tokens
from token_budget.core.format import Format
from token_budget.core.history import History, Strategy, Summarizer
from token_budget.core.progress import checkpoint
from token_budget.core.protection import DEFAULT_PROTECTION, Protection, protected_origins
from token_budget.core.repair import Repair, repair
from token_budget.core.stage import Setting, Stage
from token_budget.core.tally import Meter, Tally
from token_budget.core.transcript import Transcript

_LEAST_SHARED_TOKENS = 600


@dataclass(frozen=True)
class Plan:
    strategies: Sequence[Strategy]
    conventions: Conventions
    budget_tokens: int | None = None
    target_tokens: int | None = None
    """Where to cut down to once the budget is passed. It is an aim; only the budget is a promise."""
    protect: Collection[Protection] = DEFAULT_PROTECTION
    pinned: Collection[int] = ()
    archiving: bool = False
    summarizer: Summarizer | None = None
    summary: str | None = None
    """The caller's own summary of the conversation. `distill` leads with it."""
    focus: str = ""


@dataclass(frozen=True)
class Step:
    strategy: str
    reason: str
    tokens_before: int
    tokens_after: int
    removed: Sequence[int]
    """Indexes in the input, as is `changed`."""
    changed: Sequence[int]
    handles: Sequence[str]
    """Of what went without leaving a marker, which would carry its own."""
    notes: Sequence[str]


@dataclass
class Outcome:
    stage: Stage
    tally_before: Tally
    steps: list[Step] = field(default_factory=list)
    spans: list[tuple[str, str]] = field(default_factory=list)
    """The handles and texts to archive."""

    @property
    def unchanged_prefix(self) -> int:
        return first_change(self.stage.draft, self.stage.setting.original.messages)


def compact(transcript: Transcript, format: Format, meter: Meter, plan: Plan) -> Outcome:
    chained = transcript.preamble.chained
    draft = start_draft(transcript.messages)
    repaired = repair(draft, format, chained=chained)
    protected = protected_origins(
        repaired.draft, repaired.grouping.groups, _protections(plan), plan.pinned, plan.conventions
    )
    if chained:
        protected = dict.fromkeys(range(len(transcript.messages)), "items chained to an earlier response") | protected
    setting = Setting(
        transcript,
        format,
        meter,
        plan.conventions,
        protected,
        plan.archiving,
        plan.summarizer,
        plan.summary,
        plan.focus,
    )
    start = Stage(setting, draft)
    outcome = Outcome(start, start.tally)
    if repaired.problems:
        _record_repair(outcome, repaired)
    else:
        start.adopt_groups(repaired.grouping.groups)

    if plan.budget_tokens is None:
        for strategy in plan.strategies:
            _run(outcome, strategy, None)
    elif not outcome.stage.fits(plan.budget_tokens):
        _fit(outcome, plan.strategies, plan.budget_tokens, plan.target_tokens or plan.budget_tokens)

    problems = outcome.steps and repair(start_draft(outcome.stage.messages), format, chained=chained).problems
    if problems:
        raise TokenBudgetError(
            f"The result was withheld, as the provider would refuse it: {problems[0]}. Please report this."
        )
    return outcome


def _protections(plan: Plan) -> Collection[Protection]:
    """A strategy with `preserve_system=False` asks for instructions to be dropped like any other message."""
    lifted = any(getattr(strategy, "preserve_system", None) is False for strategy in plan.strategies)
    return set(plan.protect) - {"instructions"} if lifted else plan.protect


def _fit(outcome: Outcome, strategies: Sequence[Strategy], budget_tokens: int, target_tokens: int) -> None:
    least = outcome.stage.after([Drop(tuple(droppable(outcome.stage.view(None))))])
    least_tokens = least.tally.tokens + least.tally.margin_tokens
    has_room = least_tokens <= budget_tokens
    if has_room:
        # A target that is out of reach, or barely within it, would cost every group although the budget has room.
        modest_room = (budget_tokens - least_tokens) * target_tokens // (2 * budget_tokens)
        target_tokens = max(target_tokens, least_tokens + modest_room)
    elif (free_tokens := target_tokens - least_tokens + spare_output_tokens(least)) >= _LEAST_SHARED_TOKENS:
        # The latest output must be shortened in any case, so it shares the room with the history before it.
        has_room, target_tokens = True, least_tokens + free_tokens // 2
    for strategy in strategies if has_room or outcome.stage.setting.summary else ():
        if outcome.stage.fits(target_tokens):
            break
        _run(outcome, strategy, target_tokens)
    # The margin is a share of what is left, so it moves with each cut.
    while not outcome.stage.fits(target_tokens) and _run(outcome, DropOldest(), target_tokens):
        pass
    if not outcome.stage.fits(budget_tokens):
        _run(outcome, ShortenLatestOutput(outcome.stage, budget_tokens), budget_tokens)
    if not outcome.stage.fits(budget_tokens):
        raise cannot_fit(outcome.stage, budget_tokens)


def _run(outcome: Outcome, strategy: Strategy, budget_tokens: int | None) -> bool:
    """Apply a strategy if it saves anything, and say whether it did."""
    checkpoint(f"Running {strategy.type}")
    before = outcome.stage
    history = before.view(budget_tokens)
    if not (edits := strategy.propose(history)):
        return False
    checkpoint()
    after = before.after(edits, overriding_protection=isinstance(strategy, ShortenLatestOutput))
    adds_summary = after.summary_position is not None and before.summary_position is None
    if after.tally.tokens >= before.tally.tokens and not adds_summary:
        tokens = before.tally.tokens
        outcome.steps.append(
            Step(strategy.type, "not applied: it would save nothing", tokens, tokens, (), (), (), history.notes)
        )
        return False
    removed_runs = [
        history.render(edit.groups) for edit in edits if history.archiving and isinstance(edit, Drop | Summarise)
    ]
    _record(outcome, after, strategy.type, strategy.reason, removed_runs, history)
    return True


def _record_repair(outcome: Outcome, repaired: Repair) -> None:
    history = outcome.stage.view(None)
    history.notes.extend(map("{}: {}.".format, repaired.problems, repaired.remedies))
    after = outcome.stage.settled(repaired.draft)
    _record(outcome, after, "repair", "the provider would have refused the input", repaired.removed_texts, history)


def _record(
    outcome: Outcome, after: Stage, name: str, reason: str, removed_runs: Sequence[str], history: History
) -> None:
    before, notes = outcome.stage, history.notes
    kept = {entry.origin: entry.message for entry in after.draft}
    had = {entry.origin: entry.message for entry in before.draft if entry.origin != ADDED}
    removed = sorted(had.keys() - kept.keys())
    changed = sorted(origin for origin, message in had.items() if kept.get(origin, message) is not message)
    if after.losses.voided_reasoning:
        count = markers.counted(len(after.losses.voided_reasoning), "thinking block")
        notes = [*notes, f"{count} removed: this model refuses thinking that follows an edit."]
    handles = []
    if before.setting.archiving:
        lost = (*after.losses.removed, *after.losses.voided_reasoning)
        unmarked = "\n---\n".join(text for text in lost if text and text not in history.secrets)
        runs, rewritten = (
            [(handle, text) for text in texts if text and (handle := history.handle(text))]
            for texts in ((*removed_runs, unmarked), after.losses.rewritten)
        )
        added = (entry.message.text for entry in after.draft if entry.origin == ADDED)
        marked = {handle for text in added for handle in markers.HANDLE.findall(text.partition("\n")[0])}
        handles = [handle for handle in dict(runs) if handle not in marked]
        outcome.spans += runs + rewritten
    outcome.steps.append(Step(name, reason, before.tally.tokens, after.tally.tokens, removed, changed, handles, notes))
    outcome.stage = after
