"""Picks the pieces that add the most new information per token, paying for the markers of their gaps.

This is budgeted maximum coverage, solved with a falling price: each round takes every run of pieces that is worth
more than its tokens cost. A round is a few passes over arrays, and their number does not grow with the input.
"""

from dataclasses import dataclass

import numpy as np

from token_budget.core.progress import checkpoint
from token_budget.selection.words import Flags, Indexes, Numbers, max_by, sum_by

_MOST_ROUNDS = 60


@dataclass(frozen=True)
class Candidates:
    """Pieces in reading order. Keeping one is worth its value, plus the weights of the terms that it is first to hold.

    A term is anything that is worth having once: a word, a line's content, a kind of failure.
    """

    costs: Numbers
    """Per piece, its tokens; above 0."""
    values: Numbers
    """Per piece. A piece that is worth nothing is kept only where that is cheaper than marking its gap."""
    holders: Indexes
    terms: Indexes
    """Piece `holders[i]` holds term `terms[i]`. No pair is listed twice."""
    weights: Numbers
    """Per term."""
    gap_costs: Numbers | float
    """The tokens of a gap's marker: one figure, or per piece that of a gap which starts there."""
    required: Flags | None = None
    """Pieces that are kept whatever they cost."""
    sections: Indexes | None = None
    """Per piece, the text that it is from, where there are several. No gap spans two."""
    parents: Indexes | None = None
    """Per piece, one without which it cannot be kept, or -1. The pieces of a section share their parent, which has
    none itself, and whose cost includes one gap marker for that section."""


@dataclass(frozen=True)
class Ranking:
    """Pieces from the most to the least worth keeping. The first ones are a sound choice for a smaller budget."""

    required: Flags
    order: Indexes
    spent: Numbers
    """The tokens, gap markers included, of the required pieces with the first 0, 1, 2... of `order`."""
    unfinished: Flags
    """For each of those, whether it ends on a parent that was taken for the sake of the next piece."""

    def within(self, budget_tokens: float) -> Flags:
        """Per piece, whether it is kept. The required pieces are, even if they alone are over budget."""
        fitting = np.flatnonzero((self.spent <= budget_tokens) & ~self.unfinished)
        kept = self.required.copy()
        kept[self.order[: fitting[-1] if len(fitting) else 0]] = True
        return kept


def rank(candidates: Candidates, budget_tokens: float, price_step: float = 0.75) -> Ranking:
    """Rank enough pieces to fill the budget. Use it to try several smaller budgets for the price of one.

    Each round multiplies the price by `price_step`: a smaller one is quicker and ranks more coarsely.
    """
    picker = _Picker(candidates)
    required, spent = picker.kept.copy(), picker.spent()
    orders, steps = [np.empty(0, np.intp)], [np.array([spent])]
    price, step = picker.opening_price(budget_tokens - spent), price_step
    for _ in range(_MOST_ROUNDS):
        if spent >= budget_tokens or picker.kept.all():
            break
        checkpoint()
        order = picker.offer(price, budget_tokens - spent)
        orders.append(order)
        steps.append(picker.keep(order))
        spent += steps[-1].sum()
        step = price_step if steps[-1].sum() > budget_tokens / 50 else max(step * price_step, 0.1)
        price *= step
    order = np.concatenate(orders)
    return Ranking(required, order, np.cumsum(np.concatenate(steps)), picker.needs_previous(order))


class _Picker:
    def __init__(self, candidates: Candidates) -> None:
        self.size = size = len(candidates.costs)
        self.costs, self.values, self.weights = candidates.costs, candidates.values, candidates.weights
        self.holders, self.terms = candidates.holders, candidates.terms
        self.gap_costs = np.broadcast_to(candidates.gap_costs, size)
        self.kept = np.zeros(size, np.bool_) if candidates.required is None else candidates.required.copy()
        sections = np.zeros(size, np.intp) if candidates.sections is None else candidates.sections
        self.first = np.diff(sections, prepend=sections[:1] - 1) != 0
        self.last = np.roll(self.first, -1)
        parents = np.full(size, -1) if candidates.parents is None else candidates.parents
        self.is_child = parents >= 0
        self.roots = np.where(self.is_child, parents, np.arange(size))
        self.kept[self.roots[self.kept]] = True
        self._forget_held_terms()

    def spent(self) -> float:
        gap_starts = ~self.kept & (self.first | np.roll(self.kept, 1))
        prepaid = self.first & self.is_child
        return float(self.costs[self.kept].sum() + self.gap_costs[gap_starts].sum() - self.gap_costs[prepaid].sum())

    def opening_price(self, room: float) -> float:
        """A price at which only a small share of the room would be spent."""
        yields = np.where(self.kept, 0, self._gains(self.holders, self.terms) / self.costs)
        order = np.argsort(-yields)[: np.count_nonzero(yields)]
        if not len(order):
            return 1.0
        return float(yields[order[np.searchsorted(np.cumsum(self.costs[order])[:-1], room / 5)]])

    def offer(self, price: float, room: float) -> Indexes:
        """The pieces that are worth this price per token, best first, each after its parent."""
        gains = self._gains(self.holders, self.terms)
        gains[self.costs + np.where(self.is_child & ~self.kept[self.roots], self.costs[self.roots], 0) > room] = 0
        chosen = self._worthwhile(gains, price)
        if not chosen.any():
            return np.empty(0, np.intp)
        merits = self._family_yields(gains, chosen) * (gains / self.costs) ** 0.2  # Chiefly, to need fewer parents.
        gains = np.minimum(gains, self._gains_once(merits, chosen))
        chosen = self._worthwhile(gains, price)
        order = np.flatnonzero(chosen)
        keys = (self.is_child[order], self.roots[order], -self._family_yields(gains, chosen)[order])
        return order[np.lexsort(keys)]

    def keep(self, order: Indexes) -> Numbers:
        """Keep these pieces one after another, and return the tokens that each adds."""
        turn = np.where(self.kept, -1, self.size)
        turn[order] = np.arange(len(order))
        gap_before = ~self.first[order] & (turn[order - 1] > turn[order])
        gap_after = ~self.last[order] & (turn[(order + 1) % self.size] > turn[order])
        self.kept[order] = True
        self._forget_held_terms()
        markers = gap_before.astype(np.intp) + gap_after - 1
        return np.asarray(self.costs[order] + self.gap_costs[order] * markers)

    def needs_previous(self, order: Indexes) -> Flags:
        """For each piece of `order`, and for its end, whether the piece before is its parent."""
        needs = np.zeros(len(order) + 1, np.bool_)
        needs[1:-1] = self.roots[order[1:]] == order[:-1]
        return needs

    def _forget_held_terms(self) -> None:
        held = np.zeros(len(self.weights), np.bool_)
        held[self.terms[self.kept[self.holders]]] = True
        wanted = ~held[self.terms]
        self.holders, self.terms = self.holders[wanted], self.terms[wanted]

    def _gains(self, holders: Indexes, terms: Indexes) -> Numbers:
        return self.values + sum_by(holders, self.weights[terms], self.size)

    def _gains_once(self, merits: Numbers, chosen: Flags) -> Numbers:
        """The gains if each term counts only for the chosen holder of most merit, the latest among equals."""
        pairs = np.flatnonzero(chosen[self.holders])
        holders, terms = self.holders[pairs], self.terms[pairs]
        for score in (merits, np.arange(self.size, dtype=np.float64)):
            best = score[holders] == max_by(terms, score[holders], len(self.weights))[terms]
            holders, terms = holders[best], terms[best]
        return self._gains(holders, terms)

    def _family_yields(self, gains: Numbers, chosen: Flags) -> Numbers:
        """Per piece, the gain per token of all that was chosen with the same parent."""
        roots = self.roots[chosen]
        tokens = np.maximum(sum_by(roots, self.costs[chosen], self.size), 1e-9)
        return np.asarray((sum_by(roots, gains[chosen], self.size) / tokens)[self.roots])

    def _worthwhile(self, gains: Numbers, price: float) -> Flags:
        """The pieces to add: runs that pay for themselves, under parents that they and their siblings pay for."""
        profits = gains / price - self.costs
        chosen, run_profits, run_starts = self._profitable_runs(profits)
        if not self.is_child.any():
            return chosen
        paying = self.is_child[run_starts]
        profits += sum_by(self.roots[run_starts[paying]], run_profits[paying], self.size)
        parents = chosen | ((profits > 0) & ~self.kept)
        return np.where(self.is_child, chosen & (parents | self.kept)[self.roots], parents)

    def _profitable_runs(self, profits: Numbers) -> tuple[Flags, Numbers, Indexes]:
        """The pieces of the runs that make a profit, in tokens, after markers; and those runs' profits and starts."""
        chosen = (profits > 0) & ~self.kept
        # First close the gaps that cost less than their marker, then give up the runs that cannot pay for theirs.
        starts, lengths = self._stretches(chosen)
        closed = np.add.reduceat(profits, starts) + self.gap_costs[starts] > 0
        chosen = (chosen | np.repeat(closed, lengths)) & ~self.kept
        starts, lengths = self._stretches(chosen)
        ends = starts + lengths - 1
        gap_before = ~self.first[starts] & ~self.kept[starts - 1]
        gap_after = ~self.last[ends] & ~self.kept[(ends + 1) % self.size]
        markers = gap_before.astype(np.intp) + gap_after - 1
        run_profits = np.add.reduceat(profits, starts) - markers * self.gap_costs[starts]
        taken = chosen[starts] & (run_profits > 0)
        return np.repeat(taken, lengths), run_profits[taken], starts[taken]

    def _stretches(self, chosen: Flags) -> tuple[Indexes, Indexes]:
        """The starts and lengths of the stretches of one section that are all kept, all chosen or all neither."""
        changes = self.first.copy()
        changes[1:] |= (chosen[1:] != chosen[:-1]) | (self.kept[1:] != self.kept[:-1])
        starts = np.flatnonzero(changes)
        return starts, np.concatenate((starts[1:], (self.size,))) - starts
