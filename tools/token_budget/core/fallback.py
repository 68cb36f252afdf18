"""What the engine does when the chosen strategies leave a history over budget."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from token_budget.core.clipping import clip
from token_budget.core.edits import Drop, Edit, Rewrite
from token_budget.core.errors import CannotFitError
from token_budget.core.groups import Spot
from token_budget.core.history import History
from token_budget.core.markers import MARKER_TOKENS
from token_budget.core.protection import PINNED, last_group
from token_budget.core.stage import Stage

_EXACT_TRIES = 4
"""After these, each try reaches twice as far: a try is a pass over the history, and fillers can undo every drop."""


def droppable(history: History) -> list[int]:
    """Oldest first. The newest group is never among them: a history without it has nothing to answer."""
    last = last_group(history.groups)
    return [group.id for group in history.groups if group.id not in history.protected and group is not last]


class DropOldest:
    type = "drop_oldest"
    reason = "still over budget, so the oldest groups went"

    def propose(self, history: History) -> Sequence[Edit]:
        budget_tokens = history.budget_tokens or 0
        dropped: list[int] = []
        excess, misses = history.tally.tokens - budget_tokens, 0
        for group in droppable(history):
            dropped.append(group)
            excess -= history.group_tokens[group]
            if excess > 0:
                continue
            # A drop can also add a filler or shift the framing, so the sum is only a guide.
            if (excess := history.measure([Drop(tuple(dropped))]) - budget_tokens) <= 0:
                break
            misses += 1
            excess <<= max(misses - _EXACT_TRIES, 0)
        return [Drop(tuple(dropped))] if dropped else []


@dataclass(frozen=True)
class ShortenLatestOutput:
    """Caps the results that are left at one size, the largest at which the history fits."""

    stage: Stage
    budget_tokens: int
    type = "shorten_latest_output"
    reason = "it could not fit whole"

    def propose(self, history: History) -> Sequence[Edit]:
        sizes = _result_sizes(self.stage)
        room = sum(sizes.values()) - (history.tally.tokens - (history.budget_tokens or 0))
        while True:
            edits = shortened_results(history, sizes, _even_share(sorted(sizes.values()), room))
            left = self.stage.after(edits, overriding_protection=True).tally
            excess = left.tokens + left.margin_tokens - self.budget_tokens
            if excess <= 0 or room <= 0:
                return edits
            room -= max(excess, room // 20)


def spare_output_tokens(stage: Stage) -> int:
    """About what `ShortenLatestOutput` could save at most."""
    return sum(max(tokens - MARKER_TOKENS, 0) for tokens in _result_sizes(stage).values())


def _result_sizes(stage: Stage) -> dict[Spot, int]:
    return {
        Spot(position, number): stage.tally.part_tokens[position][number]
        for position, (message, origin) in enumerate(stage.draft)
        if stage.setting.protected.get(origin) != PINNED
        for number, part in enumerate(message.parts)
        if part.kind == "result" and not part.sealed
    }


def shortened_results(history: History, sizes: dict[Spot, int], max_tokens: int) -> list[Edit]:
    """Clip the results that are over `max_tokens`, where that makes them smaller. Their media go first."""
    edits: list[Edit] = []
    for spot, tokens in sizes.items():
        if tokens > max_tokens:
            part = history.part(spot)
            text = clip(history, part, max_tokens)
            if history.counter.count([text])[0] < tokens:
                edits.append(Rewrite(*spot, text))
    return edits


def _even_share(ascending_sizes: Sequence[int], room: int) -> int:
    """The cap at which the sizes add up to `room`: what small ones leave unused goes to the large."""
    for number, size in enumerate(ascending_sizes):
        share = room // (len(ascending_sizes) - number)
        if size > share:
            return max(share, 0)
        room -= size
    return max(ascending_sizes, default=0)


def cannot_fit(stage: Stage, budget_tokens: int) -> CannotFitError:
    tally, reasons = stage.tally, stage.setting.protected
    items = Counter({"instructions": tally.system_tokens, "tool definitions": tally.tool_definition_tokens})
    for group in stage.groups:
        origins = (stage.draft[position].origin for position in group.positions)
        reason = next((reasons[origin] for origin in origins if origin in reasons), "the turn in progress")
        reason = "the summary" if stage.summary_position in group.positions else reason
        items[reason] += sum(tally.message_tokens[position] for position in group.positions)
    items["framing"] = tally.tokens - items.total()
    items["margin for the estimate"] = tally.margin_tokens
    listed = ", ".join(f"{name} {tokens:,}" for name, tokens in items.most_common() if tokens > 0)
    return CannotFitError(
        f"The history cannot fit in {budget_tokens:,} tokens: {items.total():,} cannot be cut ({listed}). "
        f"Raise `budget_tokens` to {items.total():,} or more, or protect or pin less."
    )
