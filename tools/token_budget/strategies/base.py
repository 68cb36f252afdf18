"""What strategies have in common."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Self, TypeVar

from pydantic import BaseModel, ConfigDict

from token_budget.core.edits import Drop, Edit
from token_budget.core.groups import Spot
from token_budget.core.history import History

Item = TypeVar("Item")


class StrategyModel(BaseModel):
    """A strategy's fields are its options, and the first line of its docstring is its entry in the reference."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    rare_options: ClassVar[tuple[str, ...]] = ()
    """Left out of the tool's description, which every request pays for."""

    def with_defaults(self, shared: Mapping[str, Any]) -> Self:
        """A copy in which the options that it has, and that were not set, take these values."""
        unset = type(self).model_fields.keys() - self.model_fields_set
        return self.model_copy(update={name: value for name, value in shared.items() if value and name in unset})


def all_but_last(items: Sequence[Item], kept: int) -> Sequence[Item]:
    return items[: max(len(items) - kept, 0)]


def dropping(history: History, groups: Iterable[int]) -> list[Edit]:
    unprotected = tuple(group for group in groups if group not in history.protected)
    return [Drop(unprotected)] if unprotected else []


def tool_groups(history: History) -> list[int]:
    return [group.id for group in history.groups if group.kind == "tool_call"]


def editable_results(history: History, groups: Iterable[int]) -> dict[Spot, int]:
    """The results that may be rewritten in these groups, with their tokens."""
    return {
        result: history.tally.part_tokens[result.position][result.part]
        for group in groups
        if group not in history.protected
        for _, result in (*history.groups[group].updates, *history.groups[group].exchanges)
        if result and not history.part(result).sealed
    }


def is_full_reread(earlier: str, later: str) -> bool:
    """A second read may only say that the file is unchanged, and then the first is still the only copy."""
    return 2 * len(later) > len(earlier) and later.count("\n") >= min(earlier.count("\n"), 2)
