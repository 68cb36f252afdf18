"""Chooses the turns to summarise, and who writes the summary."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt

from token_budget.core import markers
from token_budget.core.clipping import clip
from token_budget.core.edits import Edit, Summarise
from token_budget.core.history import History
from token_budget.core.markers import is_note
from token_budget.core.transcript import Part
from token_budget.strategies.base import StrategyModel
from token_budget.strategies.summarization.extractive import extractive_summary
from token_budget.strategies.summarization.written import SummaryFailed, written_summary


class Summarization(StrategyModel):
    """Past `target_count` + `threshold` messages, replaces all but the last `target_count` with a summary."""

    rare_options: ClassVar[tuple[str, ...]] = ("max_summary_tokens", "chunk_tokens")

    type: Literal["summarization"] = "summarization"
    target_count: PositiveInt = 4
    threshold: NonNegativeInt = 2
    prompt: str | None = None
    summary: str | None = Field(default=None, pattern=r"\S")
    max_summary_tokens: PositiveInt = 500
    chunk_tokens: int = Field(default=24_000, ge=500)

    @property
    def reason(self) -> str:
        return f"older than the last {markers.counted(self.target_count, 'message')}, so now a summary"

    def with_defaults(self, shared: Mapping[str, Any]) -> Self:
        unset = {name: value for name, value in shared.items() if value and name not in self.model_fields_set}
        return self.model_copy(update=unset)

    def propose(self, history: History) -> Sequence[Edit]:
        older = self._older_groups(history)
        if all(is_note(history.messages[history.groups[group].positions[0]]) for group in older):
            return []
        what = f"summary of {markers.counted(sum(len(history.groups[group].positions) for group in older), 'message')}"
        rendered = history.render(older)
        handle = history.handle(rendered)
        (opening_tokens,) = history.counter.count([markers.note(what, handle, " ")])
        body = self._body(history, older, rendered, self.max_summary_tokens - opening_tokens)
        return [Summarise(older, markers.note(what, handle, body))]

    def _older_groups(self, history: History) -> tuple[int, ...]:
        conversation = [group for group in history.groups if group.kind != "system"]
        if sum(len(group.positions) for group in conversation) <= self.target_count + self.threshold:
            return ()
        kept = 0
        while kept < self.target_count:
            kept += len(conversation.pop().positions)
        return tuple(group.id for group in conversation if group.id not in history.protected)

    def _body(self, history: History, older: Sequence[int], rendered: str, max_tokens: int) -> str:
        if self.summary is not None:
            limited = "max_summary_tokens" in self.model_fields_set
            return _clipped(self.summary, max_tokens, history) if limited else self.summary
        if history.summarizer:
            try:
                written = written_summary(rendered, self.prompt, max_tokens, self.chunk_tokens, history)
                # Its author has read tool output, so it is no more trusted than that.
                return _clipped(markers.quoted(written), max_tokens, history, quote=True)
            except SummaryFailed as failure:
                history.notes.append(f"The summary is extractive, since the summarizer gave none: {failure}.")
        elif self.prompt:
            history.notes.append("The summary is extractive and `prompt` had no effect: no summarizer is set up.")
        return extractive_summary(history, older, max_tokens)


def _clipped(text: str, max_tokens: int, history: History, *, quote: bool = False) -> str:
    # A cut in the middle of a line leaves a line without its quotation mark, which costs two tokens to put back.
    clipped = clip(Part("text", text), max_tokens - 4 * quote, history.counter, None)
    if clipped != text:
        history.notes.append("The summary was cut to `max_summary_tokens`.")
    if not quote:
        return clipped
    return "\n".join(line if line.startswith("> ") else f"> {line}" for line in clipped.splitlines())
