"""Chooses the turns to summarise, and who writes the summary."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from token_budget.core import markers
from token_budget.core.edits import Edit, Summarise
from token_budget.core.history import History
from token_budget.core.markers import is_note
from token_budget.strategies.base import StrategyModel
from token_budget.strategies.summarization.written import CHUNK_TOKENS, SummaryFailed, clipped_summary, quoted_summary


class Summarization(StrategyModel):
    """Past `target_count` + `threshold` messages, replaces all but the last `target_count` with a summary."""

    rare_options: ClassVar[tuple[str, ...]] = ("max_summary_tokens", "chunk_tokens")

    type: Literal["summarization"] = "summarization"
    target_count: PositiveInt = 4
    threshold: NonNegativeInt = 2
    prompt: str | None = None
    summary: str | None = Field(default=None, pattern=r"\S")
    max_summary_tokens: PositiveInt = 500
    chunk_tokens: int = Field(default=CHUNK_TOKENS, ge=500)

    @property
    def reason(self) -> str:
        return f"older than the last {markers.counted(self.target_count, 'message')}, so now a summary"

    def propose(self, history: History) -> Sequence[Edit]:
        older = self._older_groups(history)
        if all(is_note(history.messages[history.groups[group].positions[0]]) for group in older):
            return []
        count = sum(len(history.groups[group].positions) for group in older)
        what = f"{markers.SUMMARY} of {markers.counted(count, 'message')}"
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
        if given := self.summary or history.summary:
            limited = "max_summary_tokens" in self.model_fields_set
            return clipped_summary(history, given, max_tokens) if limited else given
        if history.summarizer:
            try:
                return quoted_summary(
                    history, rendered, max_tokens, self.chunk_tokens, prompt=self.prompt, focus=history.focus
                )
            except SummaryFailed as failure:
                history.notes.append(f"The summary is extractive, since the summarizer gave none: {failure}.")
        elif self.prompt:
            history.notes.append("The summary is extractive and `prompt` had no effect: no summarizer is set up.")
        from token_budget.strategies.summarization.extractive import extractive_summary  # It imports numpy.

        return extractive_summary(history, older, max_tokens)
