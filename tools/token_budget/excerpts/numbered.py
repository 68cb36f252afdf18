"""A text as numbered pieces, and how the most wanted of them are chosen and written out within a budget."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np

from token_budget.core.progress import checkpoint
from token_budget.excerpts.allowance import Allowance
from token_budget.excerpts.pages import displayed_lines
from token_budget.selection.picker import Candidates, rank
from token_budget.selection.pieces import LONGEST_LINE_CHARS, split_pieces
from token_budget.selection.words import Indexes, Numbers, max_by, number_items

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
        lines = displayed_lines(text)
        pieces: list[str] = []
        numbers: list[int] = []
        columns: dict[int, int] = {}
        for number, line in enumerate(lines, 1):
            if not line or line.isspace():
                continue
            if len(line) > LONGEST_LINE_CHARS:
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


@dataclass
class Priorities:
    """Priorities, by piece. A fact is worth showing once, on whichever piece that states it is cheapest."""

    own: defaultdict[int, float] = field(default_factory=lambda: defaultdict(float))
    facts: defaultdict[int, dict[Hashable, float]] = field(default_factory=lambda: defaultdict(dict))

    def want(self, index: int, priority: float, fact: Hashable = None) -> None:
        if priority <= 0:
            return
        if fact is None:
            self.own[index] = max(self.own[index], priority)
        else:
            self.facts[index][fact] = max(self.facts[index].get(fact, 0), priority)

    def narrow(self, most: int) -> list[int]:
        """Forget all but the most wanted pieces, and return those in reading order."""
        totals = defaultdict(float, self.own)
        holders: defaultdict[Hashable, int] = defaultdict(int)
        for index, facts in self.facts.items():
            for fact, priority in facts.items():
                holders[fact] += 1
                totals[index] += priority * (holders[fact] <= 4)  # A few holders are choice enough.
        ranked = sorted(totals, key=lambda index: -totals[index])
        for index in ranked[most:]:
            self.facts.pop(index, None)
        return sorted(ranked[:most])

    def holders(self, least_priority: float) -> list[int]:
        return [index for index, facts in self.facts.items() if max(facts.values()) >= least_priority]

    def cost_of_facts(self, least_priority: float, cost: Callable[[Sequence[int]], Iterable[float]]) -> float:
        """The tokens that it takes to state every fact of this priority."""
        indexes = self.holders(least_priority)
        cheapest: dict[Hashable, tuple[float, int]] = {}
        for index, tokens in zip(indexes, cost(indexes), strict=True):
            for fact, priority in self.facts[index].items():
                if priority >= least_priority:
                    cheapest[fact] = min(cheapest.get(fact, (tokens, index)), (tokens, index))
        return sum(tokens + GAP_TOKENS for tokens, _ in set(cheapest.values()))


def shortlist_size(allowance: Allowance) -> int:
    """More pieces than the budget could hold, and few enough to count their tokens quickly."""
    return 200 + allowance.budget_tokens // 3


def choose(
    wanted: Priorities, costs: Mapping[int, float], render: Callable[[list[int]], str], allowance: Allowance
) -> str:
    """The best excerpt that fits. `costs` holds the shortlisted pieces, at least one, in reading order."""
    # Each stretch of pieces that were not shortlisted is one slot, which costs too much to be kept.
    slots = [slot for index in costs for slot in ((index,) if index - 1 in costs else (-1, index))] + [-1]
    slot_costs = np.array([costs.get(slot, np.float64(allowance.budget_tokens) * 4) for slot in slots])
    # Costs of single lines only approximate that of the whole, so rank more than enough and let `fill` decide.
    ranking = rank(_candidates(wanted, slots, slot_costs), allowance.budget_tokens * 1.2)
    order = [slots[position] for position in ranking.order if slots[position] >= 0]
    order = order or [min(costs, key=costs.__getitem__)]
    return allowance.fill(lambda size: render(sorted(order[:size])), len(order))


def _candidates(wanted: Priorities, slots: Sequence[int], costs: Numbers) -> Candidates:
    lengths = (costs + GAP_TOKENS) ** _LENGTH_EXPONENT
    held = [(position, *fact) for position, slot in enumerate(slots) for fact in wanted.facts.get(slot, {}).items()]
    holders = np.array([position for position, _, _ in held], np.intp)
    facts, terms = number_items([fact for _, fact, _ in held])
    priorities = max_by(terms, np.array([priority for _, _, priority in held]), len(facts))
    shortest = -max_by(terms, -lengths[holders], len(facts), least=-np.inf)
    values = np.array([wanted.own.get(slot, 0.0) for slot in slots]) * lengths
    return Candidates(costs, values, holders, terms, priorities * shortest, GAP_TOKENS)
