"""Recognises what a text is, and gives the excerpt that suits it."""

from functools import cached_property

from token_budget.excerpts.allowance import Allowance
from token_budget.excerpts.data.listings import listing_excerpt, read_listing
from token_budget.excerpts.data.sections import (
    Sections,
    is_notebook,
    read_changes,
    read_hits,
    read_notebook,
    without_base64,
)
from token_budget.excerpts.data.summary import lossless_forms, summary
from token_budget.excerpts.data.tables import Dataset, read_dataset
from token_budget.excerpts.logs.highlights import LONGEST_LOG_LINE_CHARS, Highlights
from token_budget.excerpts.logs.shortening import printed_lines
from token_budget.excerpts.numbered import NumberedText
from token_budget.excerpts.pages import displayed_lines

_MOST_CHARS_PER_LOSSLESS_TOKEN = 60


class Overview:
    """Each way of reading the text is tried only when needed, and at most once."""

    def __init__(self, text: str) -> None:
        text = text.removeprefix("\ufeff")
        self._is_notebook = is_notebook(text)
        self.lines = displayed_lines(without_base64(text) if self._is_notebook else text)

    @property
    def has_structure(self) -> bool:
        return bool(self._sections or self.dataset or self._listing)

    @property
    def is_log(self) -> bool:
        return not self.has_structure and self._highlights.is_log

    @cached_property
    def dataset(self) -> Dataset | None:
        return None if self._sections or self._printed else read_dataset(self._text, self.lines)

    def lossless(self, allowance: Allowance) -> str | None:
        """A form of the whole text that fits, if it is data and has one."""
        if len(self._text) > _MOST_CHARS_PER_LOSSLESS_TOKEN * allowance.budget_tokens or not self.dataset:
            return None
        shortest = min(lossless_forms(self.dataset, self._text), key=len, default=None)
        return shortest if shortest and allowance.fits(shortest) else None

    def excerpt(self, allowance: Allowance, heading: str = "", *, has_failed: bool = False) -> str:
        """The output of a command that `has_failed` is a log however much code it quotes."""
        if not self._text.strip():
            return allowance.fill(lambda _: "[Only white space]", 1)
        if self._sections:
            return self._sections.excerpt(allowance, heading)
        if self.dataset:
            return self.lossless(allowance) or summary(self.dataset, allowance, heading)
        if self._listing:
            return listing_excerpt(*self._listing, allowance, heading)
        if has_failed or self._highlights.is_log:
            return self._highlights.excerpt(allowance, heading)
        return Highlights(NumberedText.of_lines(self.lines)).outline(allowance, heading)

    @cached_property
    def _text(self) -> str:
        return "\n".join(self.lines)

    @cached_property
    def _sections(self) -> Sections | None:
        return read_notebook(self._text) if self._is_notebook else read_changes(self.lines) or read_hits(self.lines)

    @cached_property
    def _listing(self) -> tuple[dict[str, str], list[str]] | None:
        return read_listing(self.lines)

    @cached_property
    def _highlights(self) -> Highlights:
        return Highlights(NumberedText.of_lines(self._printed or self.lines, LONGEST_LOG_LINE_CHARS))

    @cached_property
    def _printed(self) -> list[str] | None:
        return printed_lines(self.lines)
