"""Finds the paths and identifiers in many texts at once."""

import string
from collections.abc import Collection
from dataclasses import dataclass
from itertools import chain, compress

import numpy as np

from token_budget.selection.joined import JoinedTexts, lengths_of
from token_budget.selection.words import Flags, Indexes, distinct_pairs, number_items

_SHORTEST_CHARS, _LONGEST_CHARS = 6, 200
_EDGE_CHARS, _MOST_EDGE_CHARS = "./-", 3
"""These are no part of a name at its ends, as in `../tax.py` or `--dry-run`."""
_IS_EDGE = np.array([chr(byte) in _EDGE_CHARS for byte in range(128)])
_MARKS = f"{string.ascii_uppercase}{string.digits}_{_EDGE_CHARS}"


@dataclass(frozen=True)
class Names:
    """Piece `holders[i]` holds `spellings[ids[i]]`. No pair is listed twice."""

    spellings: list[str]
    stands_alone: Flags
    """Per name, whether it is ever a whole word and not just a part of one."""
    is_file: Flags
    has_folder: Flags
    holders: Indexes
    ids: Indexes


def find_names(texts: JoinedTexts, text_of_piece: Indexes) -> Names:
    is_used = np.bincount(text_of_piece, minlength=len(texts.starts)) > 0
    text_of_word, words = _likely_names(texts, is_used)
    vocabulary, word_ids = number_items(words)
    candidates, owners, ids = _with_parts(vocabulary)
    spelt = JoinedTexts(candidates)
    is_name = _are_names(spelt)
    owners, ids = distinct_pairs(owners[is_name[ids]], (np.cumsum(is_name) - 1)[ids[is_name[ids]]])
    # From the names of each distinct word to those of each text, and then of each piece.
    occurrences, ids = _joined(word_ids, np.bincount(owners, minlength=len(vocabulary)), ids)
    text_ids, ids = distinct_pairs(text_of_word[occurrences], ids)
    holders, ids = _joined(text_of_piece, np.bincount(text_ids, minlength=len(is_used)), ids)
    spellings, stands_alone = list(compress(candidates, is_name.tolist())), np.flatnonzero(is_name) < len(vocabulary)
    return Names(spellings, stands_alone, _are_files(spelt)[is_name], spelt.hold("/")[is_name], holders, ids)


def _with_parts(vocabulary: list[str]) -> tuple[list[str], Indexes, Indexes]:
    """The words and then their other parts; and pairs of indexes into those: a word, and itself or a part of it."""
    known = set(vocabulary)
    compounds = [number for number, word in enumerate(vocabulary) if "." in word or "/" in word]
    parts = [_parts(vocabulary[number], known) for number in compounds]
    candidates, ids = number_items([*vocabulary, *chain.from_iterable(parts)])
    owners = np.append(np.arange(len(vocabulary)), np.repeat(np.array(compounds, np.intp), lengths_of(parts)))
    return candidates, owners, ids


def _likely_names(texts: JoinedTexts, is_used: Flags) -> tuple[Indexes, list[str]]:
    """The words that are long enough and have a sign, a digit or a capital inside, each with the index of its text.

    Five words in six are neither, and ruling them out on an array of bytes spares making a string of each.
    """
    starts, stops = texts.runs_of(string.ascii_lowercase + _MARKS)
    fitting = np.flatnonzero((stops - starts >= _SHORTEST_CHARS) & (stops - starts <= _LONGEST_CHARS))
    starts, stops = starts[fitting], stops[fitting]
    for _ in range(_MOST_EDGE_CHARS):
        starts += _IS_EDGE[texts.array[starts]] & (stops - starts > 2)
        stops -= _IS_EDGE[texts.array[stops - 1]] & (stops - starts > 2)
    owners = texts.text_at(starts)
    is_marked = np.logical_or.reduceat(texts.among(_MARKS), np.column_stack([starts + 1, stops]).ravel())[::2]
    likely = np.flatnonzero(is_marked & is_used[owners])
    return owners[likely], texts.words_at(starts[likely], stops[likely])


def _are_names(words: JoinedTexts) -> Flags:
    """A name starts like an identifier, and has a sign, a digit, or a capital after a small letter."""
    humps = words.among(string.ascii_uppercase) & np.roll(words.among(string.ascii_lowercase), 1)
    marks = words.among(f"{string.digits}_./") | humps
    return (words.lengths >= _SHORTEST_CHARS) & words.among(f"{string.ascii_letters}_")[words.starts] & words.any(marks)


def _are_files(words: JoinedTexts) -> Flags:
    """Whether each ends in a dot and two to four characters, the last a small letter."""
    stops = words.starts + words.lengths
    has_dot = (words.array[np.maximum(stops - np.arange(3, 6)[:, None], 0)] == ord(".")).any(axis=0)
    return np.asarray(has_dot & words.among(string.ascii_lowercase)[stops - 1])


def _joined(items: Indexes, counts: Indexes, members: Indexes) -> tuple[Indexes, Indexes]:
    """Pairs of an index into `items` and a member of that item. Item `i` has the next `counts[i]` of `members`."""
    taken = counts[items]
    shifts = (np.cumsum(counts) - counts)[items] - (np.cumsum(taken) - taken)
    indexes = np.repeat(np.arange(len(items)), taken)
    return indexes, members[shifts[indexes] + np.arange(len(indexes))]


def _parts(word: str, known: Collection[str]) -> list[str]:
    """`self.max_size` holds `max_size`. A path holds its file, its folder, and any of its ends that is used alone."""
    if "/" not in word:
        parts = word.split(".")
        return parts if len(parts) == 2 else [*parts, f"{parts[0]}.{parts[1]}", f"{parts[-2]}.{parts[-1]}"]
    steps = word.split("/")
    parts = [steps[-1], steps[-1].partition(".")[0], "/".join(steps[-3:-1])]
    for _ in steps[2:]:
        if (word := word.partition("/")[2]) in known:
            parts.append(word)
    return parts
