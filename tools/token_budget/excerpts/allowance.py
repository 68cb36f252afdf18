"""How large a reply may be."""

import json
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from token_budget.core.errors import CannotFitError
from token_budget.core.progress import checkpoint
from token_budget.core.tally import TextCounter

REPLY_CHARS = 6_900
"""Clients cut a reply at 7,000 characters of JSON, and some of those go to its envelope."""

_MOST_CHARS_PER_TOKEN = 128


@dataclass(frozen=True)
class Allowance:
    counter: TextCounter
    budget_tokens: int
    json_chars: int | None = None

    @classmethod
    def for_reply(cls, counter: TextCounter, budget_tokens: int | None, default_tokens: int) -> "Allowance":
        """An explicit budget sets the size alone. Without one, the reply must also pass through any client whole."""
        return cls(counter, budget_tokens) if budget_tokens else cls(counter, default_tokens, REPLY_CHARS)

    def after(self, opening: str) -> "Allowance":
        """What is left for the rest of a reply that opens with this text."""
        return self.share(max(0, 1 - (self.costs([opening])[0] + 1) / self.budget_tokens)) if opening else self

    def share(self, fraction: float) -> "Allowance":
        json_chars = self.json_chars and max(1, int(self.json_chars * fraction))
        return Allowance(self.counter, max(1, int(self.budget_tokens * fraction)), json_chars)

    @property
    def most_chars(self) -> int:
        """A longer text is not worth counting."""
        return self.json_chars or self.budget_tokens * _MOST_CHARS_PER_TOKEN

    def costs(self, texts: Sequence[str]) -> list[float]:
        """What each text takes of the budget: its tokens with the counter's margin, or its share of the characters."""
        checkpoint()
        tokens = [count * (1 + self.counter.margin) for count in self.counter.count(texts)]
        if self.json_chars is None:
            return tokens
        rate = self.budget_tokens / self.json_chars
        return [max(count, len(json.dumps(text)) * rate) for count, text in zip(tokens, texts, strict=True)]

    def fits(self, text: str) -> bool:
        return len(text) <= self.most_chars and self.costs([text])[0] <= self.budget_tokens

    def fill(self, render: Callable[[int], str], most: int) -> str:
        """`render(size)` for about the largest size from 1 to `most` that fits. A larger size gives more text."""
        smallest = render(min(1, most))
        if not self.fits(smallest):
            raise CannotFitError(
                f"budget_tokens={self.budget_tokens} leaves no room for any text. "
                f"Give at least {int(self.costs([smallest])[0]) + 1}."
            )
        if self.fits(largest := render(most)):
            return largest
        # Doubling first keeps the work in proportion to the reply, however long the text is.
        size = 1
        while size * 2 < most and self.fits(render(size * 2)):
            size *= 2
        sizes = range(size, min(size * 2, most), 1 + size // 128)  # The last 1% is not worth more counting.
        return render(sizes[bisect_left(sizes, True, 1, key=lambda larger: not self.fits(render(larger))) - 1])
