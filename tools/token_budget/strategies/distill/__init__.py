"""The `distill` strategy and its options."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from token_budget.core.edits import Edit
from token_budget.core.history import History
from token_budget.strategies.base import StrategyModel

_LEAST_KEPT_TOKENS = 1_000


class Distill(StrategyModel):
    """Keeps the lines that the agent is most likely to need, under the calls that produced them."""

    type: Literal["distill"] = "distill"
    focus: str = Field(default="", max_length=500, description="Words whose lines to favour.")
    keep_share: float = Field(
        default=0.25, gt=0, le=1, description="Without a budget, the share of unprotected tokens to keep."
    )

    @property
    def reason(self) -> str:
        return "kept the lines that the agent is most likely to need"

    def propose(self, history: History) -> Sequence[Edit]:
        budget_tokens = history.budget_tokens or self._own_budget(history)
        if history.tally.tokens <= budget_tokens:
            return []
        from token_budget.strategies.distill.choice import distilled  # It imports numpy, which start-up can do without.

        return distilled(history, budget_tokens, self.focus)

    def _own_budget(self, history: History) -> int:
        open_tokens = sum(tokens for group, tokens in enumerate(history.group_tokens) if group not in history.protected)
        return history.tally.tokens - open_tokens + max(int(open_tokens * self.keep_share), _LEAST_KEPT_TOKENS)
