"""A few lines that stand for a whole text, for telling quickly what kind of text it is."""

from collections.abc import Sequence
from typing import TypeVar

Item = TypeVar("Item")

_GOLDEN_RATIO = (5**0.5 - 1) / 2


def sample_of(items: Sequence[Item], size: int = 200) -> list[Item]:
    """One from each of `size` equal stretches. Every nth line would not do: it may be the same field of each record."""
    if len(items) <= size:
        return list(items)
    return [items[int((number + number * _GOLDEN_RATIO % 1) * len(items) / size)] for number in range(size)]
