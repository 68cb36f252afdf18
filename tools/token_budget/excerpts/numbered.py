"""A text as numbered pieces, and how the most wanted of them are chosen and written out within a budget."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from token_budget.core.progress import checkpoint
from token_budget.excerpts.allowance import Allowance
from token_budget.excerpts.pages import displayed_lines
from token_budget.selection.picker import Candidates, rank
from token_budget.selection.pieces import LONGEST_LINE_CHARS, split_pieces
from token_budget.selection.words import Indexes

GAP = "..."
CUT = "…"

_REST_OF_WORD = re.compile(r"\w{1,64}")


@dataclass(frozen=True)
class NumberedText:
    """Pieces in reading order: the lines that are not blank, and the parts of very long ones."""

    lines: list[str]
    pieces: list[str]
    line_numbers: Indexes
    columns: dict[int, int]
    """Where each part of a very long line starts, from 1, by piece."""

    @classmethod
    def of(cls, text: str) -> "NumberedText":
        return cls.of_lines(displayed_lines(text))

    @classmethod
    def of_lines(cls, lines: list[str], longest_chars: int = LONGEST_LINE_CHARS) -> "NumberedText":
        pieces: list[str] = []
        numbers: list[int] = []
        columns: dict[int, int] = {}
        for number, line in enumerate(lines, 1):
            if not line or line.isspace():
                continue
            if len(line) > longest_chars:
                checkpoint()
                parts = split_pieces(line)
                columns.update(enumerate(accumulate(map(len, parts[:-1]), initial=1), len(pieces)))
                pieces += parts
                numbers += [number] * len(parts)
            else:
                pieces.append(line)
                numbers.append(number)
        return cls(lines, pieces, np.array(numbers, np.intp), columns)

    def only(self, kept: Sequence[int]) -> "NumberedText":
        """As if the other pieces were blank."""
        columns = {new: self.columns[old] for new, old in enumerate(kept) if old in self.columns}
        return NumberedText(self.lines, [self.pieces[index] for index in kept], self.line_numbers[list(kept)], columns)

    def place(self, index: int) -> str:
        """`LINE`, or `LINE:COLUMN` inside a very long line."""
        column = self.columns.get(index, 1)
        return f"{self.line_numbers[index]}:{column}" if column > 1 else f"{self.line_numbers[index]}"

    def continues_line(self, index: int) -> bool:
        return self.columns.get(index, 1) > 1

    def searchable(self) -> list[str]:
        """The pieces, each with the rest of any word in whose middle it ends."""
        pieces = list(self.pieces)
        for index in filter(self.continues_line, self.columns):
            if pieces[index - 1][-1].isalnum() and (rest := _REST_OF_WORD.match(pieces[index])):
                pieces[index - 1] += rest[0]
        return pieces

    def costs(
        self, indexes: Sequence[int], allowance: Allowance, shown: Callable[[int], str] | None = None
    ) -> list[float]:
        """What each of these pieces takes of the budget, with its line number."""
        texts = map(shown or self.pieces.__getitem__, indexes)
        return allowance.costs([f"{self.place(index)}: {text}\n" for index, text in zip(indexes, texts, strict=True)])

    def render(self, kept: Sequence[int], shown: Callable[[int], str] | None = None) -> str:
        """These pieces, given in ascending order, under their line numbers and with every gap marked."""
        written: list[str] = []
        previous = -1
        for index in (*kept, len(self.pieces)):
            if index > previous + 1:
                written.append(f"{CUT}\n{GAP}" if self.continues_line(previous + 1) else f"\n{GAP}")
            if index < len(self.pieces):
                if not self.continues_line(index):
                    written.append(f"\n{self.place(index)}: ")
                elif index > previous + 1:
                    written.append(f"\n{self.place(index)}: {CUT}")
                written.append(shown(index) if shown else self.pieces[index])
            previous = index
        return "".join(written).removeprefix("\n")


GAP_TOKENS = 2.0

# Worth grows nearly as fast as length, so that a long cause still outranks a short detail.
_LENGTH_EXPONENT = 0.8


def shortlist_size(allowance: Allowance) -> int:
    """More pieces than the budget could hold, and few enough to count their tokens quickly."""
    return 200 + allowance.budget_tokens // 3


def shortlist(priorities: Mapping[int, float], allowance: Allowance) -> list[int]:
    """The most wanted pieces, in reading order."""
    return sorted(sorted(priorities, key=lambda index: -priorities[index])[: shortlist_size(allowance)])


def choose(
    priorities: Mapping[int, float],
    costs: Mapping[int, float],
    render: Callable[[list[int]], str],
    allowance: Allowance,
) -> str:
    """The best excerpt that fits. `costs` holds the shortlisted pieces, at least one, in reading order."""
    # Each stretch of pieces that were not shortlisted is one slot, which costs too much to be kept.
    slots = [slot for index in costs for slot in ((index,) if index - 1 in costs else (-1, index))] + [-1]
    slot_costs = np.array([costs.get(slot, np.float64(allowance.budget_tokens) * 4) for slot in slots])
    values = np.array([priorities.get(slot, 0.0) for slot in slots]) * (slot_costs + GAP_TOKENS) ** _LENGTH_EXPONENT
    no_terms = np.empty(0, np.intp)
    candidates = Candidates(slot_costs, values, no_terms, no_terms, np.empty(0), GAP_TOKENS)
    # Costs of single lines only approximate that of the whole, so rank more than enough and let `fill` decide.
    ranking = rank(candidates, allowance.budget_tokens * 1.2, price_step=0.85)
    order = [slots[position] for position in ranking.order if slots[position] >= 0]
    order = order or [min(costs, key=costs.__getitem__)]
    return allowance.fill(lambda size: render(sorted(order[:size])), len(order))
