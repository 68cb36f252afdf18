"""The strategies that shrink tool results by a fixed rule."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import ClassVar, Literal

from pydantic import NonNegativeInt, PositiveInt

from token_budget.core import markers
from token_budget.core.calls import arguments_of, brief_call, one_line
from token_budget.core.clipping import whole_cut
from token_budget.core.edits import Edit, Rewrite, Summarise
from token_budget.core.fallback import shortened_results
from token_budget.core.history import History
from token_budget.core.transcript import Part
from token_budget.strategies.base import StrategyModel, all_but_last, editable_results, is_full_reread, tool_groups


class MaskToolResults(StrategyModel):
    """Leaves the call and a stub of its result, but for the last `keep_last` tool groups."""

    type: Literal["mask_tool_results"] = "mask_tool_results"
    keep_last: NonNegativeInt = 3

    @property
    def reason(self) -> str:
        return f"results older than the last {markers.counted(self.keep_last, 'tool group')} became stubs"

    def propose(self, history: History) -> Sequence[Edit]:
        results = editable_results(history, all_but_last(tool_groups(history), self.keep_last))
        parts = {spot: history.part(spot) for spot, tokens in results.items() if tokens > markers.MARKER_TOKENS}
        return [Rewrite(*spot, whole_cut(history, part)) for spot, part in parts.items()]


class TruncateToolResults(StrategyModel):
    """Caps each result, keeping its head and tail."""

    type: Literal["truncate_tool_results"] = "truncate_tool_results"
    max_tokens: PositiveInt = 500

    @property
    def reason(self) -> str:
        return f"results over {self.max_tokens:,} tokens lost their middle"

    def propose(self, history: History) -> Sequence[Edit]:
        return shortened_results(history, editable_results(history, tool_groups(history)), self.max_tokens)


class Deduplicate(StrategyModel):
    """Stubs output that appears again later, and reads that a later identical call supersedes."""

    type: Literal["deduplicate"] = "deduplicate"

    @property
    def reason(self) -> str:
        return "a later result repeats or supersedes them"

    def propose(self, history: History) -> Sequence[Edit]:
        editable = editable_results(history, tool_groups(history))
        outputs: set[str] = set()
        reads: dict[tuple[str, str], str] = {}
        edits: list[Edit] = []
        for group in reversed(history.groups):
            for call_spot, spot in reversed(group.exchanges):
                if not spot or history.tally.part_tokens[spot.position][spot.part] <= markers.MARKER_TOKENS:
                    continue  # A short answer such as "file unchanged" supersedes nothing.
                call, result = history.part(call_spot), history.part(spot)
                if result.media or result.failed:
                    continue
                read = (call.name, _what_was_asked(call)) if history.conventions.file_read(call) else None
                is_read_again = read in reads and is_full_reread(result.text, reads[read])
                why = "repeated" if result.text in outputs else "read again" if is_read_again else None
                if why and spot in editable:
                    stub = whole_cut(history, result)
                    edits.append(Rewrite(*spot, f"{stub} ({why} later)"))
                outputs.add(result.text)
                if read and not is_read_again:
                    reads[read] = result.text
        return edits


def _what_was_asked(call: Part) -> str:
    return repr(sorted((key, repr(value)) for key, value in arguments_of(call).items() if key != "description"))


_CALL_CHARS = 120


class ToolResultCompaction(StrategyModel):
    """Collapses older tool groups into a short trace of what was called and what came back."""

    rare_options: ClassVar[tuple[str, ...]] = ("max_result_chars",)

    type: Literal["tool_result_compaction"] = "tool_result_compaction"
    keep_last_tool_call_groups: NonNegativeInt = 1
    max_result_chars: PositiveInt = 160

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
            trace = markers.quoted(
                "\n".join(line for group in run for line in _trace(history, group, self.max_result_chars))
            )
            handle = history.handle(history.render(run))
            edits.append(Summarise(run, markers.note(markers.counted(calls, "tool call"), handle, trace)))
        return edits


def _trace(history: History, group: int, max_result_chars: int) -> Iterator[str]:
    for call_spot, result_spot in history.groups[group].exchanges:
        call, result = history.part(call_spot), history.part(result_spot) if result_spot else Part("result", "")
        asked = call.name if call.text in history.secrets else brief_call(call, _CALL_CHARS)
        if result.text in history.secrets:
            yield f"{asked} → {whole_cut(history, result)}"
        else:
            media = markers.cut(markers.attachments(result.media), None) if result.media else ""
            yield f"{asked} → {one_line(result.text, max_result_chars)} {media}".rstrip()
