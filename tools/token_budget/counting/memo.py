"""Caches of token counts that cannot outgrow their size.

A full cache is emptied, and common keys soon return. Threads need no lock, since a race only computes a value
twice or misses one entry's size.
"""

from collections.abc import Callable

from token_budget.core.progress import checkpoint

_ENTRY_BYTES = 120
_LONG_TEXT = 64
_MAX_LONG_TEXTS = 50_000


class Memo(dict[str, int]):
    """Looking up a new key computes its value; looking up a known one runs no Python code."""

    def __init__(self, compute: Callable[[str], int], max_bytes: int) -> None:
        self._compute = compute
        self._max_bytes = max_bytes
        self._bytes = 0

    def __missing__(self, key: str) -> int:
        value = self._compute(key)
        size = _ENTRY_BYTES + len(key) * (1 if key.isascii() else 4)
        if size < self._max_bytes >> 10:
            self._bytes += size
            if self._bytes > self._max_bytes:
                self.clear()
                self._bytes = size
            self[key] = value
        return value


def remembering(tokens: Callable[[str], int]) -> Callable[[str], int]:
    """Remember the counts of whole texts. Long ones go by their length and hash, so that no history is kept alive."""
    short_texts = Memo(tokens, 1 << 20)
    long_texts: dict[tuple[int, int], int] = {}

    def remembered(text: str) -> int:
        if len(text) < _LONG_TEXT:
            return short_texts[text]
        key = (len(text), hash(text))
        if (count := long_texts.get(key)) is None:
            checkpoint()
            if len(long_texts) >= _MAX_LONG_TEXTS:
                long_texts.clear()
            count = long_texts[key] = tokens(text)
        return count

    return remembered
