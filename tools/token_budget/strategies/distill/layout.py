"""Decides what must stay, and prices the messages, labels and markers around each piece."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from token_budget.core import markers
from token_budget.core.groups import Group
from token_budget.core.history import History
from token_budget.core.markers import MARKER_TOKENS
from token_budget.selection.picker import Candidates
from token_budget.selection.words import Flags, Indexes, Numbers, sum_by
from token_budget.strategies.distill.notes import is_gap_note, note_text
from token_budget.strategies.distill.passages import QUOTABLE_CHARS, Genre
from token_budget.strategies.distill.table import PieceTable, distinct_pairs
from token_budget.strategies.distill.worth import Worth

_PERSONS_SHARE = 0.6
_CLIENTS_SHARE = 0.4
_ANSWERS_SHARE = 0.08
_NOTE_TOKENS = 25
"""Set aside first, or a small budget would have no room for the handle of all that goes."""
_LONGEST_REPEAT_TOKENS = 30
"""A short message such as "yes" means something new each time."""
_HALF_WORTH_AGE = 200
"""In groups. A message of this age must be half the size to be reserved ahead of a new one."""


def reserved_groups(history: History, room_tokens: float, results: Collection[int]) -> set[int]:
    """The most that fit, short and recent ones first. Text that a client added in the user's name comes last."""
    offers = []
    seen: set[tuple[str, ...]] = set()
    for group in reversed(history.groups):
        if group.id in results or not (positions := _user_positions(history, group)):
            continue
        messages = [history.messages[position] for position in positions]
        texts = tuple(message.text for message in messages)
        by_person = any(message.role == "system" or history.conventions.person_wrote(message) for message in messages)
        tokens = history.group_tokens[group.id] - _result_tokens(history, group)
        is_repeat = (
            texts in seen and (tokens > _LONGEST_REPEAT_TOKENS or not by_person) and not messages[0].has("media")
        )
        seen.add(texts)
        if group.id not in history.protected and not is_repeat:
            age = len(history.groups) - group.id
            offers.append((not by_person, tokens * (1 + age / _HALF_WORTH_AGE), group.id, tokens))
    reserved, spent = set(), _NOTE_TOKENS
    for by_client, _, number, tokens in sorted(offers):
        if spent + tokens <= room_tokens * (_CLIENTS_SHARE if by_client else _PERSONS_SHARE):
            reserved.add(number)
            spent += tokens
    return reserved


def reserved_answers(
    history: History, room_tokens: float, results: Collection[int], opening_tokens: Numbers
) -> list[int]:
    """The latest replies that closed a turn, as many as have room for their openings."""
    answers: list[int] = []
    spent = 0.0
    for after, group in pairwise(reversed(history.groups)):
        closes_turn = (group.kind, after.kind) == ("assistant_text", "user") and after.id not in results
        if closes_turn and group.id not in history.protected:
            spent += min(opening_tokens[group.id] + MARKER_TOKENS / 2, history.group_tokens[group.id])
            if spent > room_tokens * (_ANSWERS_SHARE if answers else 2 * _ANSWERS_SHARE):
                break
            answers.append(group.id)
    return answers


def _user_positions(history: History, group: Group) -> list[int]:
    """A user's words can share a message with tool results. The gap note of an earlier compaction has none."""
    if is_gap_note(note_text(history, group)):
        return []
    return [
        position
        for position in group.positions
        if (message := history.messages[position]).role in ("user", "system")
        and (message.has("text") or message.has("media"))
    ]


def _result_tokens(history: History, group: Group) -> int:
    """What cutting can save in a group that stays for the user's sake."""
    spots = (result for _, result in group.exchanges if result and not history.part(result).sealed)
    return sum(history.tally.part_tokens[position][part] for position, part in spots)


_GAP_TOKENS = 5
"""Its marker costs 2. The rest is because whole runs of lines read better than scattered ones."""
_QUOTED_GAP_TOKENS = 4
_LABEL_CHARS_PER_TOKEN = 3.5


@dataclass(frozen=True)
class ScoredHistory:
    """A history with its pieces scored and its required groups chosen: the input of every `Layout`."""

    history: History
    table: PieceTable
    worth: Worth
    required: Flags
    """Per group."""
    bound: Flags
    """Per piece, whether it stays for as long as its group does."""
    steps: Indexes
    """Per group, the one that it stays or goes with: itself, or the call that it answers as text."""


class Choice(NamedTuple):
    groups: Flags
    """Per group, whether it stays where it is."""
    excerpts: Flags
    """Per passage, whether a note introduces its part."""
    pieces: Flags


class Layout:
    """A kept piece needs a frame: its group's messages or, in a group that is only quoted, the label of its part.

    The picker gets a frame for each group, then one for each quoted part, then the pieces that are free to go.
    """

    def __init__(self, scored: ScoredHistory, quoted_groups: Flags) -> None:
        table, group_count = scored.table, len(quoted_groups)
        self._scored, self._quoted_groups = scored, quoted_groups
        self._step = scored.steps[table.group]
        self._quoted = quoted_groups[self._step]
        origins = [passage.origin for passage in table.passages]
        opens_part = np.array([now is not before for now, before in zip(origins, [None, *origins], strict=False)])
        self._part: Indexes = table.spread(np.cumsum(opens_part) - 1)
        labelled = opens_part & self._quoted[table.starts]
        self._labels = [origins[passage].label for passage in np.flatnonzero(labelled).tolist()]
        self._frame_count = group_count + len(self._labels)
        self._frame = np.where(self._quoted, group_count + table.spread(np.cumsum(labelled) - 1), self._step)
        self._bound = np.where(self._quoted, table.heads, scored.bound)
        # What an edit took out would read as current in an excerpt, and a value such as `5` as nothing at all.
        unquotable = table.comes_from(Genre.REASONING, Genre.MEDIA) | table.removed
        unquotable |= (table.source == Genre.SETTING) & (table.chars < QUOTABLE_CHARS) & ~table.has_name
        self._offered = ~(self._quoted & unquotable) | self._bound
        self._free = np.flatnonzero(self._offered & ~self._bound)

    def candidates(self) -> Candidates:
        table, worth, free, frames = self._scored.table, self._scored.worth, self._free, self._frame_count
        place = self._frame.copy()
        place[free] = frames + np.arange(len(free))
        offered = self._offered[worth.holders]
        holders, terms = distinct_pairs(place[worth.holders[offered]], worth.terms[offered])
        frame_values = sum_by(self._frame, worth.values * self._bound, frames)
        frame_costs, gap_costs = self.structure_costs()
        return Candidates(
            costs=np.concatenate([frame_costs, table.costs[free] + self._quoted[free]]),
            values=np.concatenate([frame_values, worth.values[free]]),
            holders=holders,
            terms=terms,
            weights=worth.weights,
            gap_costs=np.concatenate([np.zeros(frames), gap_costs[free]]),
            required=np.concatenate([self._scored.required, np.zeros(len(self._labels) + len(free), np.bool_)]),
            sections=np.concatenate([-1 - np.arange(frames), table.passage[free]]),
            parents=np.concatenate([np.full(frames, -1), self._frame[free]]),
        )

    def choice(self, picked: Flags) -> Choice:
        table = self._scored.table
        framed = picked[self._frame]
        pieces = self._bound & framed
        pieces[self._free] = picked[self._frame_count :]
        groups = (picked[: len(self._quoted_groups)] & ~self._quoted_groups)[self._scored.steps]
        return Choice(groups, (framed & self._quoted)[table.starts], pieces)

    def structure_costs(self) -> tuple[Numbers, Numbers]:
        """Per frame, its tokens with every free piece cut. Per piece, those of a gap that starts there."""
        history, table, free = self._scored.history, self._scored.table, self._free
        plain, handled = history.counter.count(
            [f"{markers.cut('12 lines', h)}\n" for h in (None, history.handle("any text"))]
        )
        marked = table.source != Genre.REASONING
        gap_costs = np.where(self._quoted, _QUOTED_GAP_TOKENS, marked * _GAP_TOKENS).astype(np.float64)
        firsts = free[np.diff(table.passage[free], prepend=-1) != 0]
        carries_handle = np.diff(self._part[firsts], prepend=-1) != 0
        marker_costs = np.where(carries_handle, handled, plain) * (marked & ~self._quoted)[firsts]

        count = len(self._quoted_groups)
        whole = sum_by(self._scored.steps, np.array(history.group_tokens, np.float64), count)
        groups = np.maximum(whole - sum_by(self._step[free], table.costs[free], count), 1)
        groups += sum_by(self._step[firsts], marker_costs.astype(np.float64), count)
        groups[list(history.protected)] = 0.01  # The room is what they leave.
        labels = np.array([len(label) for label in self._labels]) / _LABEL_CHARS_PER_TOKEN + 2
        labels += sum_by(self._frame, table.costs * self._bound, self._frame_count)[count:]
        return np.concatenate([groups, labels]), gap_costs
