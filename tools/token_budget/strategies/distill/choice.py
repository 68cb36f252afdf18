"""Chooses the pieces to keep, and adjusts the choice until the measured result fits the budget."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from token_budget.core.edits import Edit
from token_budget.core.history import History
from token_budget.core.protection import last_group, turn_opening
from token_budget.selection.picker import Candidates, Ranking, rank
from token_budget.selection.words import Flags, sum_by
from token_budget.strategies.distill.layout import Layout, ScoredHistory, reserved_answers, reserved_groups
from token_budget.strategies.distill.notes import is_gap_note, note_text
from token_budget.strategies.distill.passages import Genre, read_passages, text_results
from token_budget.strategies.distill.rendering import Renderer
from token_budget.strategies.distill.table import PieceTable
from token_budget.strategies.distill.worth import appraise

_DEEP_CUT = 0.2
"""Below this share of the unprotected tokens, the frames of old calls cost more than the lines that they hold."""
_QUOTED_SHARE = 0.23
"""Of the room. The rest stays under real calls."""
_UNQUOTED_LATEST_GROUPS = 3
_FINE_STEP, _COARSE_STEP = 0.8, 0.55
"""For the picker. A fine ranking takes twice as long, and pays only in a deep cut."""
_LABEL_TOKENS = 8
_ROOM_PER_NOTE = 1_000


def distilled(history: History, budget_tokens: int, focus: str) -> Sequence[Edit]:
    """Edits that come close to the budget. Where none can, the deepest cut, for the engine to go on from."""
    open_tokens = sum(tokens for group, tokens in enumerate(history.group_tokens) if group not in history.protected)
    room = max(budget_tokens - (history.tally.tokens - open_tokens), 0)
    if not (passages := read_passages(history)):
        return []
    scored = _scored(history, PieceTable(passages), room, focus)
    notes = [group.id for group in history.groups if is_gap_note(note_text(history, group))]
    quoted = _flags(history, notes) & ~scored.required
    if is_deep := room < open_tokens * _DEEP_CUT:
        quoted |= _better_quoted(scored, quoted, room)
    layout, renderer = Layout(scored, quoted), Renderer(history, scored.table, 1 + room // _ROOM_PER_NOTE)
    price_step = _FINE_STEP if is_deep else _COARSE_STEP
    fitter = Fitter(history, budget_tokens, room, price_step, lambda picked: renderer.edits(layout.choice(picked)))
    return fitter.fit(layout.candidates())


def _scored(history: History, table: PieceTable, room: int, focus: str) -> ScoredHistory:
    results = text_results(history)
    protected, reserved = _flags(history, history.protected), _flags(history, reserved_groups(history, room, results))
    attached = table.spread([history.part(passage.origin.spot).kind == "media" for passage in table.passages]) > 0
    bound = table.bound | (reserved[table.group] & (attached | (table.source == Genre.USER)))
    answers = reserved_answers(history, room, results, sum_by(table.group, table.costs * bound, len(protected)))
    required = protected | reserved | _flags(history, answers + _undroppable(history))
    follows = _flags(history, results)
    required[:-1] |= (follows & required)[1:]
    steps = np.arange(len(required)) - (follows & ~required & ~np.roll(protected, 1))
    return ScoredHistory(
        history, table, appraise(history, table, protected[table.group], focus), required, bound, steps
    )


def _undroppable(history: History) -> list[int]:
    """The newest group, and the one whose reasoning opens the tool loop in progress."""
    last, opening = last_group(history.groups), turn_opening(history.messages)
    found = [last.id] if last else []
    if opening is not None and history.messages[opening].has("reasoning") and opening not in history.spare_reasoning:
        found += [group.id for group in history.groups if opening in group.positions]
    return found


def _better_quoted(scored: ScoredHistory, notes: Flags, room: int) -> Flags:
    """The old groups to quote in a note, since their messages cost more than the few lines wanted from them."""
    table, count = scored.table, len(notes)
    # A group with a picture would lose it.
    eligible = ~scored.required & (sum_by(table.group, table.comes_from(Genre.USER, Genre.MEDIA), count) == 0)
    eligible[-_UNQUOTED_LATEST_GROUPS:] = False
    trial = Layout(scored, eligible | notes)
    choice = trial.choice(rank(trial.candidates(), room, _COARSE_STEP).within(room))
    step = scored.steps[table.group]
    tokens = sum_by(step, table.costs * choice.pieces, count)
    tokens += sum_by(step[table.starts], choice.excerpts, count) * _LABEL_TOKENS
    tokens *= eligible
    saved = Layout(scored, notes).structure_costs()[0][:count]
    order = np.argsort(tokens / saved, kind="stable")
    eligible[order[np.cumsum(tokens[order]) > room * _QUOTED_SHARE]] = False
    return eligible


def _flags(history: History, groups: Collection[int]) -> Flags:
    flags = np.zeros(len(history.groups), np.bool_)
    flags[list(groups)] = True
    return flags


# Shares of the room.
_CLOSE_ENOUGH = 0.018
_WORTH_ANOTHER_RANKING = 0.03
_USUAL_OVERESTIMATE = 0.025
_RANKED_BEYOND = 0.12

_MOST_RANKINGS = 3
_MOST_TRIALS = 8


class Trial(NamedTuple):
    picked: Flags
    edits: Sequence[Edit]
    spare_tokens: int


@dataclass(frozen=True)
class Fitter:
    history: History
    budget_tokens: int
    room: int
    price_step: float
    render: Callable[[Flags], Sequence[Edit]]

    def fit(self, candidates: Candidates) -> Sequence[Edit]:
        """If even the required pieces are over budget, their edits."""
        ranking = rank(candidates, self.room * (1 + _RANKED_BEYOND), self.price_step)
        best = self._best_of(ranking, self.room * (1 + _USUAL_OVERESTIMATE))
        # A large piece can stop a ranking short, and reasoning that lapses frees more than was planned.
        for _ in range(_MOST_RANKINGS - 1):
            if best.spare_tokens <= self.room * _WORTH_ANOTHER_RANKING:
                break
            allowance = ranking.spent[best.picked.sum() - ranking.required.sum()] + best.spare_tokens
            ranking = rank(replace(candidates, required=best.picked), allowance, self.price_step)
            best = self._best_of(ranking, allowance)
        return best.edits

    def _best_of(self, ranking: Ranking, allowance: float) -> Trial:
        close_enough = self.room * _CLOSE_ENOUGH
        fitting, too_much = 0.0, float("inf")
        best: Trial | None = None
        for _ in range(_MOST_TRIALS):
            trial = self._try(ranking.within(allowance))
            if trial.spare_tokens >= 0:
                best, fitting = trial, allowance
            else:
                too_much = allowance
            exhausted = fitting >= ranking.spent[-1] or too_much <= max(ranking.spent[0], fitting + close_enough)
            if exhausted or 0 <= trial.spare_tokens <= close_enough:
                break
            allowance += trial.spare_tokens - close_enough / 3
            if not fitting < allowance < too_much:
                allowance = (fitting + too_much) / 2
        return best or self._try(ranking.required)

    def _try(self, picked: Flags) -> Trial:
        edits = self.render(picked)
        return Trial(picked, edits, self.budget_tokens - self.history.measure(edits))
