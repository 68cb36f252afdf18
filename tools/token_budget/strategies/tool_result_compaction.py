"""The `tool_result_compaction` strategy."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Literal

from pydantic import NonNegativeInt

from token_budget.core import markers
from token_budget.core.calls import brief_call, one_line
from token_budget.core.edits import Edit, Summarise
from token_budget.core.history import History
from token_budget.strategies.base import StrategyModel, all_but_last, tool_groups

_CALL_CHARS = 120
_TEXT_CHARS = 160


class ToolResultCompaction(StrategyModel):
    """Collapses older tool groups into a short trace of what was called and what came back."""

    type: Literal["tool_result_compaction"] = "tool_result_compaction"
    keep_last_tool_call_groups: NonNegativeInt = 1

    @property
    def reason(self) -> str:
        return f"older than the last {markers.counted(self.keep_last_tool_call_groups, 'tool group')}, so now a trace"

    def propose(self, history: History) -> Sequence[Edit]:
        older = [
            group
            for group in all_but_last(tool_groups(history), self.keep_last_tool_call_groups)
            # A user's words can share a message with results, and a trace has no place for them.
            if group not in history.protected
            and not any(
                history.conventions.person_wrote(history.messages[position])
                for position in history.groups[group].positions
            )
        ]
        edits: list[Edit] = []
        for _, neighbours in groupby(enumerate(older), lambda found: found[1] - found[0]):
            run = tuple(group for _, group in neighbours)
            calls = sum(len(history.groups[group].exchanges) for group in run)
            trace = markers.quoted("\n".join(line for group in run for line in _trace(history, group)))
            handle = history.handle(history.render(run))
            edits.append(Summarise(run, markers.note(markers.counted(calls, "tool call"), handle, trace)))
        return edits


def _trace(history: History, group: int) -> Iterator[str]:
    for call, result in history.groups[group].exchanges:
        output = one_line(history.part(result).text, _TEXT_CHARS) if result else ""
        yield f"{brief_call(history.part(call), _CALL_CHARS)} → {output}"
