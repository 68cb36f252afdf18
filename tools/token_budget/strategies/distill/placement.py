"""Decides which groups stay as messages and which are quoted in notes, and what is kept before anything competes.

The latest steps stay as messages, and so do the person's messages and the agent's replies to them. Older steps are
quoted, because a call's messages cost more than the few lines that are wanted from it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from token_budget.core.history import History
from token_budget.core.protection import last_group
from token_budget.selection.words import Flags, Numbers, flags_at, sum_by
from token_budget.strategies.distill.notes import is_gap_note, note_text
from token_budget.strategies.distill.passages import CALLS, Genre, Passage, text_results
from token_budget.strategies.distill.signals import Signals
from token_budget.strategies.distill.table import PieceTable

SMALL_PART_TOKENS = 30
"""A part of this size is never cut: its marker would cost about as much."""

_SHARES = (0.8, 0.6, 0.25, 0.08)
"""Of the room, the most that each rank of claim may take."""
_RESERVED_SHARE = 0.85
_LATEST_STEPS_SHARE = 0.3
"""The latest steps' whole calls may take this share of the room, times the share of the history that is kept.

It rises to 1 as the cut gets lighter, so that a light cut leaves nearly every step in place.
"""
_NOTE_TOKENS = 25
_MARKER_TOKENS = 12
_FRAMING_TOKENS = 8
_END_PIECES = 2
_SHORT_ANSWER_TOKENS = 40
_SMALL_CALLS_TOKENS = 200
_HALF_WORTH_AGE = 200
"""In steps. A message of this age must be half the size to be reserved ahead of a new one."""


@dataclass(frozen=True)
class Placement:
    quoted: Flags
    """Per group, whether it goes and leaves only what a note quotes."""
    required: Flags
    """Per group, whether it stays for sure. A group that is neither stays if a piece of it is picked."""
    fixed: Flags
    """Per piece, whether it cannot be cut from a group that stays."""
    reserved: Flags
    """Per piece, whether it is kept whatever its worth."""
    misplaced: Flags
    """Per piece, whether it would follow a note that tells of later events, and so must be cut."""


class _Claim(NamedTuple):
    """Passages that are reserved together or not at all. Claims are served in their sort order."""

    rank: int
    price: float
    tokens: float
    passages: list[int]


def place(history: History, signals: Signals, room: int, has_summary: bool) -> Placement:
    table, count = signals.table, len(history.groups)
    protected = flags_at(list(history.protected), count)
    fixed = table.of_passages([_is_fixed(history, passage) for passage in table.passages]) | protected[table.group]
    cuttable = sum_by(table.group, table.costs * ~fixed, count)
    least_tokens = (np.array(history.group_tokens) - cuttable).clip(0) + _MARKER_TOKENS * (cuttable > 0)
    reserved = _reserve(history, signals, room, has_summary, protected)

    is_reply = sum_by(table.group, table.of_events([event.is_reply for event in table.events]), count) > 0
    is_said = sum_by(table.group, _is_persons_message(table), count) > 0
    is_user = np.array([not group.exchanges for group in history.groups])
    has_reserved = sum_by(table.group, reserved, count) > 0
    stands = is_reply | (is_user & has_reserved) | (is_said & (is_user | (least_tokens < _SMALL_CALLS_TOKENS)))
    # A large block that cannot be shortened in place, such as search results, would take the person's words with it.
    stands &= sum_by(table.group, table.costs * (fixed & table.has_genre(Genre.OUTPUT)), count) <= room / 4

    required, results = protected.copy(), text_results(history)
    last = last_group(history.groups)
    required[[group.id for group in history.groups if group.anchored or group is last]] = True
    required[[result - 1 for result in results if required[result]]] = True
    latest = _latest_steps(history, least_tokens * ~required, room, has_summary, results)
    opener = [group.id for group in history.groups if history.thinking_turn in group.positions]
    misplaced = flags_at([group for group in opener if not latest[group]], count)[table.group] & ~fixed & ~reserved
    required[opener] = True
    required |= latest
    return Placement(~required & ~stands, required, fixed, reserved, misplaced)


def _is_fixed(history: History, passage: Passage) -> bool:
    if not (spot := passage.spot):
        return True
    is_small = history.tally.part_tokens[spot.position][spot.part] <= SMALL_PART_TOKENS
    return is_small and passage.genre != Genre.REASONING


def _is_persons_message(table: PieceTable) -> Flags:
    said = [each.genre in (Genre.PERSON, Genre.MEDIA) and each.spot and not each.is_result for each in table.passages]
    return table.of_passages(list(map(bool, said)))


def _latest_steps(
    history: History, least_tokens: Numbers, room: int, has_summary: bool, results: frozenset[int]
) -> Flags:
    """Per group, whether it is among the latest, which all stay. They end at an earlier note that must be rewritten."""
    open_tokens = history.tally.tokens - history.protected_tokens
    kept_share = min(room / max(open_tokens, 1), 1)
    allowance = room * kept_share * (_LATEST_STEPS_SHARE + (1 - _LATEST_STEPS_SHARE) * kept_share)
    latest: Flags = np.cumsum(least_tokens[::-1])[::-1] <= allowance
    for group in reversed(history.groups):
        if not latest[group.id]:
            latest[group.id + 1 : group.id + 2] &= group.id + 1 not in results  # A result goes with its call.
            break
        if (note := note_text(history, group)) and (has_summary or is_gap_note(note)):
            latest[: group.id + 1] = False
            break
    return latest


def _reserve(history: History, signals: Signals, room: int, has_summary: bool, protected: Flags) -> Flags:
    table = signals.table
    reserved = np.zeros(len(table.index), np.bool_)
    left = [room * share for share in _SHARES]
    left_in_all = room * _RESERVED_SHARE - _NOTE_TOKENS
    for rank, _, tokens, passages in sorted(_claims(history, signals, has_summary, protected)):
        pieces = np.concatenate([table.starts[number] + np.arange(table.sizes[number]) for number in passages])
        if tokens > min(left[rank], left_in_all) and table.genre[pieces[0]] in (Genre.PERSON, Genre.AGENT):
            # People type before and after what they paste, and a reply ends with its question.
            filled = pieces[table.chars[pieces] > 0]
            pieces = np.append(filled[:_END_PIECES], filled[_END_PIECES:][-_END_PIECES:])
            tokens = table.costs[pieces].sum() + _FRAMING_TOKENS + _MARKER_TOKENS
        if tokens <= min(left[rank], left_in_all):
            reserved[pieces] = True
            left[rank] -= tokens
            left_in_all -= tokens
    return reserved


def _claims(history: History, signals: Signals, has_summary: bool, protected: Flags) -> Iterator[_Claim]:
    """Within a rank, short and recent ones come first."""
    table = signals.table
    claimed: dict[tuple[int, int], list[int]] = {}
    for number in np.flatnonzero(~table.has_genre(*CALLS, Genre.AGENT, Genre.OUTPUT)[table.starts]).tolist():
        passage = table.passages[number]
        if (rank := _rank(passage, has_summary)) is None or protected[passage.event.group]:
            continue
        if passage.tokens and not signals.states.outdated[table.starts[number]]:
            claimed.setdefault((passage.event.group, rank), []).append(number)
    if has_summary:  # Without one, the story keeps them.
        claimed |= {
            (table.passages[number].event.group, 2): [number] for number in _answered_questions(table, protected)
        }
    seen: set[str] = set()
    for (_, rank), numbers in reversed(claimed.items()):
        text = "".join(piece for number in numbers for piece in table.passages[number].pieces)
        tokens = sum(table.passages[number].tokens for number in numbers)
        # A short message such as "yes" means something new each time.
        if text not in seen or rank == len(_SHARES) - 1 or tokens <= SMALL_PART_TOKENS or text.isspace():
            age = signals.age[table.starts[numbers[0]]]
            yield _Claim(rank, tokens * (1 + age / _HALF_WORTH_AGE), tokens + _FRAMING_TOKENS, numbers)
        seen.add(text)


def _answered_questions(table: PieceTable, protected: Flags) -> Iterator[int]:
    """The replies that ask something, without which the person's short answer, such as "the second", means nothing."""
    for number, (reply, answer) in enumerate(pairwise(table.passages)):
        is_answered = reply.event.is_reply and answer.genre == Genre.PERSON and answer.tokens <= _SHORT_ANSWER_TOKENS
        if is_answered and not protected[reply.event.group] and "?" in "".join(reply.pieces[-4:]).replace("？", "?"):
            yield number


def _rank(passage: Passage, has_summary: bool) -> int | None:
    """An earlier summary; the person's words; what guides the work; what a client put around the person's words."""
    match passage.genre:
        case Genre.SUMMARY:
            return 0
        case Genre.PERSON:
            return 1
        case Genre.TODOS:
            return 2
        case Genre.PLAN | Genre.INSTRUCTIONS if not has_summary:  # A client that summarises attaches these again.
            return 2
        case Genre.MEDIA | Genre.READ if not passage.is_result:
            return 2
        case Genre.CLIENT if passage.event.speaker == "user":
            return 3
    return None
