"""The `distill` strategy: its options, and the summary that it leads with if there is one."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from pydantic import Field, PositiveInt

from token_budget.core import markers
from token_budget.core.edits import Edit, Insert
from token_budget.core.history import History
from token_budget.strategies.base import StrategyModel
from token_budget.strategies.summarization.written import CHUNK_TOKENS, SummaryFailed, quoted_summary

_LEAST_KEPT_TOKENS = 1_000
_SUMMARY_SHARE = 0.3
"""Of the room, for a summary that a summarizer writes."""
_SHORTEST_SUMMARY_TOKENS, _LONGEST_SUMMARY_TOKENS = 60, 4_000
_SUMMARY_HEADING = f"{markers.SUMMARY} of the conversation; the messages below are excerpts of it"


class Distill(StrategyModel):
    """Keeps the story so far, then the names and lines that the agent is most likely to need."""

    rare_options: ClassVar[tuple[str, ...]] = ("max_summary_tokens", "chunk_tokens")

    type: Literal["distill"] = "distill"
    focus: str = Field(default="", max_length=500, description="Words whose lines to favour.")
    keep_share: float = Field(
        default=0.25, gt=0, le=1, description="Without a budget, the share of unprotected tokens to keep."
    )
    max_summary_tokens: PositiveInt | None = None
    chunk_tokens: int = Field(default=CHUNK_TOKENS, ge=500)

    @property
    def reason(self) -> str:
        return "kept the story, names and lines that the agent is most likely to need"

    def propose(self, history: History) -> Sequence[Edit]:
        open_tokens = history.tally.tokens - history.protected_tokens
        own_room = max(int(open_tokens * self.keep_share), _LEAST_KEPT_TOKENS)
        budget_tokens = history.budget_tokens or history.protected_tokens + own_room
        if history.tally.tokens <= budget_tokens:
            return []
        from token_budget.strategies.distill.choice import distilled  # It imports numpy, which start-up can do without.

        focus = f"{self.focus} {history.focus}".strip()
        return distilled(history, budget_tokens, focus, self._summary(history, budget_tokens, focus))

    def _summary(self, history: History, budget_tokens: int, focus: str) -> Insert | None:
        """It goes ahead of the first group that may be cut."""
        first = next((group for group in history.groups if group.id not in history.protected), None)
        if first is None or not (text := history.summary or self._written(history, budget_tokens, focus)):
            return None
        return Insert(first.positions[0], markers.note(_SUMMARY_HEADING, None, text))

    def _written(self, history: History, budget_tokens: int, focus: str) -> str:
        room = budget_tokens - history.protected_tokens
        max_tokens = self.max_summary_tokens or min(int(room * _SUMMARY_SHARE), _LONGEST_SUMMARY_TOKENS)
        if not history.summarizer or room < 2 * _SHORTEST_SUMMARY_TOKENS:
            return ""
        max_tokens = min(max(max_tokens, _SHORTEST_SUMMARY_TOKENS), room - _SHORTEST_SUMMARY_TOKENS)
        text = history.render(group.id for group in history.groups if group.kind != "system")
        try:
            return quoted_summary(history, text, max_tokens, self.chunk_tokens, focus=focus)
        except SummaryFailed as failure:
            history.notes.append(f"There is no summary, since the summarizer gave none: {failure}.")
            return ""
