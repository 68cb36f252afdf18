"""Numbers the words of many pieces at once, so that the rest of the work is done on arrays."""

import string
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Indexes = NDArray[np.intp]
Numbers = NDArray[np.float64]
Flags = NDArray[np.bool_]
Item = TypeVar("Item", bound=Hashable)

_BOUNDARY = b"\xff"  # Never part of UTF-8.
_BATCH_PIECES = 20_000


@dataclass(frozen=True)
class Words:
    """Occurrence `i`, in reading order, is of `vocabulary[ids[i]]` in piece `pieces[i]`."""

    vocabulary: list[str]
    ids: Indexes
    pieces: Indexes


def index_words(pieces: Sequence[str], joiners: str = "_") -> Words:
    """Find every run of ASCII letters, digits and `joiners`."""
    inside = (string.ascii_letters + string.digits + joiners).encode() + _BOUNDARY
    blank_out = bytes(byte if byte in inside else ord(" ") for byte in range(256))
    numbers: defaultdict[bytes, int] = defaultdict(count().__next__)
    boundary = numbers[_BOUNDARY]
    batches = [np.empty(0, np.intp)]
    for start in range(0, len(pieces), _BATCH_PIECES):
        encoded = [piece.encode("ascii", "replace") for piece in pieces[start : start + _BATCH_PIECES]]
        found = (b" %b " % _BOUNDARY).join([*encoded, b""]).translate(blank_out).split()
        batches.append(np.fromiter(map(numbers.__getitem__, found), np.intp, len(found)))
    ids = np.concatenate(batches)
    is_word = ids != boundary
    return Words([word.decode() for word in list(numbers)[1:]], ids[is_word] - 1, np.cumsum(~is_word)[is_word])


def number_items(items: Sequence[Item]) -> tuple[list[Item], Indexes]:
    """The distinct items in order of appearance, and each item's index among them."""
    first_places: dict[Item, int] = {}
    firsts = np.fromiter(map(first_places.setdefault, items, count()), np.intp, len(items))
    return list(first_places), (np.cumsum(firsts == np.arange(len(items))) - 1)[firsts]


def distinct_pairs(firsts: Indexes, seconds: Indexes) -> tuple[Indexes, Indexes]:
    """Each pair once, in order."""
    bits = int(seconds.max(initial=0)).bit_length()
    keys = np.sort(firsts << bits | seconds)
    keys = keys[np.diff(keys, prepend=-1) != 0]
    return keys >> bits, keys & ((1 << bits) - 1)


def flags_at(places: Sequence[int] | Indexes, size: int) -> Flags:
    flags = np.zeros(size, np.bool_)
    flags[np.asarray(places, np.intp)] = True
    return flags


def sum_by(ids: Indexes, values: Numbers | Flags, size: int) -> Numbers:
    """For each id below `size`, the sum of its values."""
    if values.dtype == np.bool_:  # Few are true, so this is quicker than making numbers of them all.
        return np.bincount(ids.compress(values.view(np.bool_)), minlength=size).astype(np.float64)
    return np.bincount(ids, values, size).astype(np.float64, copy=False)


def max_by(ids: Indexes, values: Numbers, size: int, least: float = 0.0) -> Numbers:
    """For each id below `size`, the largest of its values and `least`."""
    largest = np.full(size, least, np.float64)
    np.maximum.at(largest, ids, values)
    return largest
