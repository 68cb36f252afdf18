"""Finds the paths and identifiers in many texts at once."""

import re
import string
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain

import numpy as np

from token_budget.selection.joined import JoinedTexts, lengths_of
from token_budget.selection.words import Flags, Indexes, distinct_pairs, number_items

_SHORTEST_CHARS, _LONGEST_CHARS = 6, 200
_EDGE_CHARS = "./-"
_MARKS = f"{string.ascii_uppercase}{string.digits}_{_EDGE_CHARS}"
_NAME = re.compile(r"(?=.{6})(?:_|[A-Za-z].*?(?:[_./\d]|(?<=[a-z])[A-Z]))")


@dataclass(frozen=True)
class Names:
    """Piece `holders[i]` holds `spellings[ids[i]]`. No pair is listed twice."""

    spellings: list[str]
    stands_alone: Flags
    """Per name, whether it is ever a whole word and not just a part of one."""
    holders: Indexes
    ids: Indexes


def find_names(texts: Sequence[str], text_of_piece: Indexes) -> Names:
    """Every text must be that of some piece."""
    text_of_word, words = _likely_names(JoinedTexts(texts))
    vocabulary, word_ids = number_items(words)
    bare = [word.strip(_EDGE_CHARS) for word in vocabulary]
    known = set(bare)
    within = [_names_within(word, known) if "/" in word else _names_in(word) for word in bare]
    spellings, ids = number_items(list(chain.from_iterable(within)))
    occurrences, ids = _joined(word_ids, lengths_of(within), ids)
    text_ids, ids = distinct_pairs(text_of_word[occurrences], ids)
    holders, ids = _joined(text_of_piece, np.bincount(text_ids, minlength=len(texts)), ids)
    return Names(spellings, np.fromiter(map(known.__contains__, spellings), np.bool_, len(spellings)), holders, ids)


def _likely_names(texts: JoinedTexts) -> tuple[Indexes, list[str]]:
    """The words that are long enough and have a sign, a digit or a capital inside, each with the index of its text.

    Five words in six are neither, and ruling them out on an array of bytes spares making a string of each.
    """
    starts, stops = texts.runs_of(string.ascii_lowercase + _MARKS)
    fitting = np.flatnonzero((stops - starts >= _SHORTEST_CHARS) & (stops - starts <= _LONGEST_CHARS))
    starts, stops = starts[fitting], stops[fitting]
    marked = np.flatnonzero(
        np.logical_or.reduceat(texts.among(_MARKS), np.column_stack([starts + 1, stops]).ravel())[::2]
    )
    starts, stops = starts[marked], stops[marked]
    # Each word is taken with the byte after it, which becomes a space to split at.
    sizes = np.diff(np.column_stack([starts, stops + 1]).ravel(), prepend=0, append=len(texts.data))
    letters = texts.array[np.repeat(np.arange(len(sizes)) % 2 == 1, sizes)]
    letters[np.cumsum(sizes[1::2]) - 1] = ord(" ")
    return texts.text_at(starts), letters.tobytes().decode().split()


def _joined(items: Indexes, counts: Indexes, members: Indexes) -> tuple[Indexes, Indexes]:
    """Pairs of an index into `items` and a member of that item. Item `i` has the next `counts[i]` of `members`."""
    taken = counts[items]
    shifts = (np.cumsum(counts) - counts)[items] - (np.cumsum(taken) - taken)
    indexes = np.repeat(np.arange(len(items)), taken)
    return indexes, members[shifts[indexes] + np.arange(len(indexes))]


def _names_within(path: str, known: Collection[str]) -> Sequence[str]:
    """A path also holds any of its ends that is used alone."""
    names = list(_names_in(path))
    while "/" in (path := path.partition("/")[2]):
        if path in known and _NAME.match(path):
            names.append(path)
    return names


@lru_cache(maxsize=50_000)  # A conversation is compacted again and again, with mostly the same words.
def _names_in(word: str) -> tuple[str, ...]:
    """`self.max_size` also holds `max_size`, and a path its file and its folder."""
    found = [word]
    if "/" in word:
        folder, _, file = word.rpartition("/")
        found += (file, file.partition(".")[0], "/".join(folder.split("/")[-2:]))
    elif "." in word:
        parts = word.split(".")
        found += parts
        if len(parts) > 2:
            found += (".".join(parts[:2]), ".".join(parts[-2:]))
    return tuple(filter(_NAME.match, found))
