"""Chooses the pieces to keep, and adjusts the choice until the measured result fits the budget."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from token_budget.core.edits import Edit, Insert
from token_budget.core.history import History
from token_budget.selection.picker import Candidates, Ranking, rank
from token_budget.selection.words import Flags, flags_at
from token_budget.strategies.distill.layout import Layout
from token_budget.strategies.distill.passages import read_passages
from token_budget.strategies.distill.placement import place
from token_budget.strategies.distill.rendering import Renderer
from token_budget.strategies.distill.signals import Signals
from token_budget.strategies.distill.table import PieceTable
from token_budget.strategies.distill.worth import appraise


class Care(NamedTuple):
    """How finely to choose."""

    price_step: float
    """For the picker."""
    close_enough: float
    """The share of the room that may stay unused."""
    code_chars: int
    """The size at which a block of code may be parted."""


_DEEP_CUT, _LIGHT_CUT = Care(0.78, 0.01, 60), Care(0.5, 0.045, 240)
"""In a light cut, the last pieces to be picked are worth little, there are many more of them to rank, and
there is room for larger blocks, which read better.
"""
_LIGHT_CUT_SHARE = 0.27

# Shares of the room.
_USUAL_UNDERESTIMATE = 0.02
_WORTH_ANOTHER_RANKING = 0.01
_RANKED_BEYOND = 0.08

_MOST_RANKINGS = 3
_MOST_TRIALS = 8


def distilled(history: History, budget_tokens: int, focus: str, summary: Insert | None) -> Sequence[Edit]:
    """Edits that come close to the budget. Where none can, the deepest cut, for the engine to go on from."""
    leading = [summary] if summary else []
    (summary_tokens,) = history.counter.count([summary.text]) if summary else (0,)
    room = max(budget_tokens - history.protected_tokens - summary_tokens, 0)
    if not (passages := read_passages(history, summary.text if summary else "")):
        return leading
    signals = Signals(table := PieceTable(passages))
    staying = flags_at(list(history.protected), len(history.groups))[table.group]
    if summary:
        staying |= table.passage == len(passages) - 1
    is_light = room > _LIGHT_CUT_SHARE * (history.tally.tokens - history.protected_tokens)
    care = _LIGHT_CUT if is_light else _DEEP_CUT
    layout = Layout(history, signals, place(history, signals, room, bool(summary)), care.code_chars)
    renderer = Renderer(history, table, signals.structure.earlier_gap, room)
    fitter = _Fitter(
        history, budget_tokens, room, care, lambda picked: [*leading, *renderer.edits(layout.choice(picked))]
    )
    return fitter.fit(layout.candidates(appraise(signals, staying, focus, bool(summary)), room))


class Trial(NamedTuple):
    picked: Flags
    edits: Sequence[Edit]
    spare_tokens: int


@dataclass(frozen=True)
class _Fitter:
    """The picker's costs are estimates, so each choice is rendered and counted, and the allowance corrected."""

    history: History
    budget_tokens: int
    room: int
    care: Care
    render: Callable[[Flags], Sequence[Edit]]

    def fit(self, candidates: Candidates) -> Sequence[Edit]:
        """If even the required pieces are over budget, their edits."""
        ranking = rank(candidates, self.room * (1 + _RANKED_BEYOND), self.care.price_step)
        best = self._best_of(ranking, self.room * (1 - _USUAL_UNDERESTIMATE))
        # A large piece can stop a ranking short, and reasoning that lapses frees more than was planned.
        for _ in range(_MOST_RANKINGS - 1):
            if best.spare_tokens <= self.room * (self.care.close_enough + _WORTH_ANOTHER_RANKING):
                break
            allowance = ranking.spent[best.picked.sum() - ranking.required.sum()] + best.spare_tokens
            ranking = rank(replace(candidates, required=best.picked), allowance, self.care.price_step)
            best = self._best_of(ranking, allowance)
        return best.edits

    def _best_of(self, ranking: Ranking, allowance: float) -> Trial:
        close_enough = self.room * self.care.close_enough
        fitting, too_much = 0.0, float("inf")
        best: Trial | None = None
        last_allowance, last_spare = 0.0, None
        for _ in range(_MOST_TRIALS):
            trial = self._try(ranking.within(allowance))
            if trial.spare_tokens >= 0:
                best, fitting = trial, allowance
            else:
                # Any allowance down to what this choice was estimated at would give the same choice again.
                too_much = allowance = ranking.spent[trial.picked.sum() - ranking.required.sum()]
            exhausted = fitting >= ranking.spent[-1] or too_much <= max(ranking.spent[0], fitting + close_enough)
            if exhausted or 0 <= trial.spare_tokens <= close_enough:
                break
            # Where the estimated costs are off by a factor, the last two trials show that factor.
            moved = 0 if last_spare is None else last_spare - trial.spare_tokens
            factor = min(max((allowance - last_allowance) / moved, 0.25), 4) if moved else 1
            last_allowance, last_spare = allowance, trial.spare_tokens
            allowance += (trial.spare_tokens - close_enough / 3) * factor
            allowance = min(allowance, ranking.spent[-1])
            if not fitting < allowance < too_much:
                allowance = (fitting + too_much) / 2
        return best or self._try(ranking.required)

    def _try(self, picked: Flags) -> Trial:
        edits = self.render(picked)
        return Trial(picked, edits, self.budget_tokens - self.history.measure(edits))
