"""States the choice as a problem for the picker, and reads its answer back as pieces and groups to keep."""

from typing import NamedTuple

import numpy as np

from token_budget.core import markers
from token_budget.core.history import History
from token_budget.selection.picker import Candidates
from token_budget.selection.words import Flags, Indexes, Numbers, distinct_pairs, sum_by
from token_budget.strategies.distill.passages import Genre
from token_budget.strategies.distill.placement import Placement
from token_budget.strategies.distill.signals import Signals
from token_budget.strategies.distill.worth import Worth, is_content

_GAP_TOKENS = 5
"""Its marker costs 3. The rest is because whole runs read better than scattered ones."""
_CONTEXT_SHARE = 0.5
"""A run of thoughts pays this share of the cost of its context, since other runs may need the same."""
_LABEL_TOKENS = 5
_NOTE_HEADING_TOKENS = 32
_KEPT_TOKENS_PER_LABEL = 100


class Choice(NamedTuple):
    groups: Flags
    """Per group, whether it stays where it is."""
    pieces: Flags


class Layout:
    """A kept thought needs a frame around it: its group's messages or, in a note, the label of its event.

    The picker's candidates are a frame for each group, a frame for each event, and then the thoughts that may be cut.
    """

    def __init__(self, history: History, signals: Signals, placement: Placement, code_chars: int) -> None:
        table, structure = signals.table, signals.structure
        self._history, self._table, self._placement = history, table, placement
        self._quoted: Flags = placement.quoted[table.group]
        self._frame_count = len(history.groups) + len(table.events)
        self._frame: Indexes = np.where(self._quoted, len(history.groups) + table.event, table.group)
        self._in_frame: Flags = np.where(self._quoted, table.genre == Genre.SUBJECT, placement.fixed)
        """Pieces that are kept whenever their frame is."""
        quotable = (is_content(signals) | structure.blank | structure.fence) & ~signals.states.outdated
        quotable &= ~table.has_genre(Genre.REASONING, Genre.MEDIA, Genre.ENVELOPE, Genre.REPLACED, Genre.SECRET)
        self._offered: Flags = np.where(self._quoted, quotable, ~placement.misplaced) | self._in_frame
        is_free = self._offered & ~self._in_frame
        starts = structure.thought_starts(~is_free, code_chars) & is_free
        self._free, self._thought_starts = np.flatnonzero(is_free), np.flatnonzero(starts)
        self._candidate: Indexes = np.where(is_free, self._frame_count + np.cumsum(starts) - 1, self._frame)
        """Per piece, the candidate that it is kept with."""

        pairs = [(np.flatnonzero(needed >= 0), needed[needed >= 0]) for needed in structure.context()]
        needing, needed = map(np.concatenate, zip(*pairs, signals.states.successors(), strict=True))
        is_possible = self._offered[needed] & (needing != needed)
        self._needing, self._needed = needing[is_possible], needed[is_possible]
        following = structure.after_lead_ins()
        self._lead_ins = np.flatnonzero((following >= 0) & self._offered & self._offered[following])
        self._introduced = self._candidate[following[self._lead_ins]]

    def candidates(self, worth: Worth, room: int) -> Candidates:
        table, frames, firsts, offered = self._table, self._frame_count, self._thought_starts, self._offered
        count = frames + len(firsts)
        is_offered = offered[worth.holders]
        holders, terms = distinct_pairs(self._candidate[worth.holders[is_offered]], worth.terms[is_offered])
        costs = sum_by(self._candidate, (table.costs + self._quoted) * offered, count)
        groups = len(self._history.groups)
        costs[:groups] = self._group_costs()
        costs[groups:frames] += self._label_costs(room)
        required = sum_by(self._candidate, self._placement.reserved & offered, count) > 0
        required[:groups] |= self._placement.required
        is_marked = ~table.has_genre(Genre.REASONING, Genre.FULL_SUBJECT)[firsts]
        return Candidates(
            costs=costs,
            values=sum_by(self._candidate, worth.values * offered, count),
            holders=holders,
            terms=terms,
            weights=worth.weights,
            gap_costs=np.concatenate([np.zeros(frames), is_marked * (_GAP_TOKENS + self._context_costs())]),
            required=required,
            sections=np.concatenate([-1 - np.arange(frames), table.passage[firsts]]),
            parents=np.concatenate([np.full(frames, -1), self._frame[firsts]]),
        )

    def choice(self, picked: Flags) -> Choice:
        """What was picked, with all that it needs to be read rightly."""
        picked = picked.copy()
        picked[self._introduced[picked[self._candidate[self._lead_ins]]]] = True
        pieces, frames = picked[self._candidate] & self._offered, picked[: self._frame_count]
        while len(missing := self._needed[pieces[self._needing] & ~pieces[self._needed]]):
            pieces[missing] = frames[self._frame[missing]] = True
            pieces |= self._in_frame & frames[self._frame]
        return Choice(frames[: len(self._history.groups)] & ~self._placement.quoted, pieces)

    def _context_costs(self) -> Numbers:
        """Per thought, the tokens of the lines that must be shown with it, such as the definition that it is in."""
        is_own = self._table.passage[self._needing] == self._table.passage[self._needed]
        is_apart = is_own & (self._candidate[self._needing] != self._candidate[self._needed])
        costs = sum_by(self._needing[is_apart], self._table.costs[self._needed[is_apart]], len(self._frame))
        return _CONTEXT_SHARE * costs[self._thought_starts]

    def _group_costs(self) -> Numbers:
        """Per group, its tokens with every free piece cut."""
        history, table, free = self._history, self._table, self._free
        (marker_tokens,) = history.counter.count([markers.cut("12 lines", history.handle("any text")) + "\n"])
        count, firsts = len(history.groups), free[np.diff(table.event[free], prepend=-1) != 0]
        costs: Numbers = np.maximum(
            np.array(history.group_tokens) - sum_by(table.group[free], table.costs[free], count), 1
        )
        costs += marker_tokens * sum_by(table.group[firsts], table.genre[firsts] != Genre.REASONING, count)
        costs[list(history.protected)] = 0.01  # The room is what they leave.
        return costs

    def _label_costs(self, room: int) -> Numbers:
        """Per event, its label and its share of the heading of its note."""
        history, quoted = self._history, self._placement.quoted
        note = np.cumsum(~quoted)
        note_tokens = sum_by(note, np.array(history.group_tokens) * quoted, len(note) + 1)
        labels = 1 + note_tokens * room / max(history.tally.tokens, 1) / _KEPT_TOKENS_PER_LABEL
        groups = [event.group for event in self._table.events]
        return np.asarray(_LABEL_TOKENS + _NOTE_HEADING_TOKENS / labels[note[groups]])
