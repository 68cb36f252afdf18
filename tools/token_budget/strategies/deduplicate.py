"""The `deduplicate` strategy."""

from collections.abc import Sequence
from typing import Literal

from token_budget.core import markers
from token_budget.core.calls import arguments_of
from token_budget.core.clipping import whole_cut
from token_budget.core.edits import Edit, Rewrite
from token_budget.core.history import History
from token_budget.core.transcript import Part
from token_budget.strategies.base import StrategyModel, editable_results, tool_groups


class Deduplicate(StrategyModel):
    """Stubs output that appears again later, and reads that a later identical call supersedes."""

    type: Literal["deduplicate"] = "deduplicate"

    @property
    def reason(self) -> str:
        return "a later result repeats or supersedes them"

    def propose(self, history: History) -> Sequence[Edit]:
        editable = editable_results(history, tool_groups(history))
        outputs: set[str] = set()
        reads: set[tuple[str, str]] = set()
        edits: list[Edit] = []
        for group in reversed(history.groups):
            for call_spot, spot in reversed(group.exchanges):
                if not spot or history.tally.part_tokens[spot.position][spot.part] <= markers.MARKER_TOKENS:
                    continue  # A short answer such as "file unchanged" supersedes nothing.
                call, result = history.part(call_spot), history.part(spot)
                if result.media or result.failed:
                    continue
                read = (call.name, _what_was_asked(call)) if history.conventions.file_read(call) else None
                why = "repeated" if result.text in outputs else "read again" if read in reads else None
                if why and spot in editable:
                    stub = whole_cut(result.text, history.handle(result.text))
                    edits.append(Rewrite(*spot, f"{stub} ({why} later)"))
                outputs.add(result.text)
                if read:
                    reads.add(read)
        return edits


def _what_was_asked(call: Part) -> str:
    return repr(sorted((key, repr(value)) for key, value in arguments_of(call).items() if key != "description"))
