"""The part of a long text that is worth reading, with line numbers and within a token budget."""

from token_budget.core.tally import TextCounter
from token_budget.excerpts.allowance import Allowance


def excerpt_text(text: str, counter: TextCounter, budget_tokens: int) -> str:
    """What stands out in a command's output. A text that fits comes back unchanged.

    Its line numbers are those that `recall` takes for the same text.
    """
    allowance = Allowance(counter, budget_tokens)
    if allowance.fits(text):
        return text
    from token_budget.excerpts.overview import Overview

    return Overview(text).excerpt(allowance)
