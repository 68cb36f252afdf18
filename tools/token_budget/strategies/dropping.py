"""The strategies that drop whole groups."""

from collections.abc import Sequence
from typing import ClassVar, Literal, Self

from pydantic import NonNegativeInt, PositiveInt, model_validator

from token_budget.core import markers
from token_budget.core.edits import Edit
from token_budget.core.fallback import droppable
from token_budget.core.groups import Group
from token_budget.core.history import History
from token_budget.core.markers import is_note
from token_budget.strategies.base import StrategyModel, all_but_last, dropping, tool_groups


class SlidingWindow(StrategyModel):
    """Keeps the newest non-system groups."""

    rare_options: ClassVar[tuple[str, ...]] = ("preserve_system",)

    type: Literal["sliding_window"] = "sliding_window"
    keep_last_groups: PositiveInt
    preserve_system: bool | None = None

    @property
    def reason(self) -> str:
        return f"older than the last {markers.counted(self.keep_last_groups, 'group')}"

    def propose(self, history: History) -> Sequence[Edit]:
        conversation = [group.id for group in history.groups if group.kind != "system"]
        gone = conversation[: -self.keep_last_groups]
        if not self.preserve_system:
            end = len(history.groups) if self.preserve_system is False else min(conversation[len(gone) :], default=0)
            gone += (group.id for group in history.groups[:end] if group.kind == "system")
        return dropping(history, sorted(gone))


class SelectiveToolCalls(StrategyModel):
    """Drops older tool groups."""

    type: Literal["selective_tool_calls"] = "selective_tool_calls"
    keep_last_tool_call_groups: NonNegativeInt = 1

    @property
    def reason(self) -> str:
        return f"older than the last {markers.counted(self.keep_last_tool_call_groups, 'tool group')}"

    def propose(self, history: History) -> Sequence[Edit]:
        return dropping(history, all_but_last(tool_groups(history), self.keep_last_tool_call_groups))


class Truncation(StrategyModel):
    """Past `max_n` messages or tokens, drops the oldest groups down to `compact_to`."""

    rare_options: ClassVar[tuple[str, ...]] = ("preserve_system",)

    type: Literal["truncation"] = "truncation"
    max_n: PositiveInt
    compact_to: PositiveInt
    unit: Literal["messages", "tokens"] = "messages"
    preserve_system: bool | None = None

    @model_validator(mode="after")
    def _target_is_below_trigger(self) -> Self:
        if self.compact_to > self.max_n:
            raise ValueError(f"`compact_to` ({self.compact_to}) must not be above `max_n` ({self.max_n})")
        return self

    @property
    def reason(self) -> str:
        return f"over {self.max_n:,} {self.unit}, so the oldest went, down to {self.compact_to:,}"

    def propose(self, history: History) -> Sequence[Edit]:
        sizes = history.group_tokens if self.unit == "tokens" else [len(group.positions) for group in history.groups]
        size = history.tally.tokens if self.unit == "tokens" else sum(sizes)
        if size <= self.max_n:
            return []
        dropped = []
        for group in droppable(history):
            if size <= self.compact_to:
                break
            if not (self.preserve_system and history.groups[group].kind == "system"):
                dropped.append(group)
                size -= sizes[group]
        return dropping(history, dropped)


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
