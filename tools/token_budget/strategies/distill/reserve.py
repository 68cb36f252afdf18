"""Decides which of the user's messages, and of the answers to them, stay before anything else gets room."""

from collections.abc import Collection
from itertools import pairwise

from token_budget.core.groups import Group
from token_budget.core.history import History
from token_budget.core.markers import MARKER_TOKENS
from token_budget.selection.words import Numbers
from token_budget.strategies.distill.notes import is_gap_note, note_text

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
