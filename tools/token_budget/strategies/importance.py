"""The `importance` strategy."""

from collections.abc import Sequence
from typing import Literal

from pydantic import NonNegativeInt

from token_budget.core import markers
from token_budget.core.edits import Edit
from token_budget.core.fallback import droppable
from token_budget.core.groups import Group
from token_budget.core.history import History
from token_budget.core.markers import is_note
from token_budget.strategies.base import StrategyModel, dropping


class Importance(StrategyModel):
    """Keeps pinned and the last `keep_recent` messages, then what else fits: people's words first."""

    type: Literal["importance"] = "importance"
    keep_recent: NonNegativeInt = 6

    @property
    def reason(self) -> str:
        return (
            f"less important than what was kept, and not among the last {markers.counted(self.keep_recent, 'message')}"
        )

    def propose(self, history: History) -> Sequence[Edit]:
        first_recent = len(history.messages) - self.keep_recent
        older = [history.groups[group] for group in droppable(history)]
        older = [group for group in older if group.positions[-1] < first_recent]
        # Without a budget, nothing beyond what must stay is known to fit.
        room = (
            (history.budget_tokens or 0) - history.tally.tokens + sum(history.group_tokens[group.id] for group in older)
        )
        dropped = []
        for group in sorted(older, key=lambda group: (_rank(history, group), group.id), reverse=True):
            if history.group_tokens[group.id] <= room:
                room -= history.group_tokens[group.id]
            else:
                dropped.append(group.id)
        return dropping(history, sorted(dropped))


def _rank(history: History, group: Group) -> int:
    messages = [history.messages[position] for position in group.positions]
    if group.kind == "system" or any(
        history.conventions.person_wrote(message) or is_note(message) for message in messages
    ):
        return 3
    if group.kind == "assistant_text":
        return 2
    return int(any(result and history.part(result).failed for _, result in group.exchanges))
