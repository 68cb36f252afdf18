"""Many short texts as one array of bytes, so that a question about each takes a few passes instead of a loop."""

from collections.abc import Sequence, Sized
from functools import cache

import numpy as np
from numpy.typing import NDArray
from stringzilla import find

from token_budget.selection.words import Flags, Indexes


class JoinedTexts:
    """Each character is one byte, which is DEL for any beyond ASCII. A line break stands on both sides of each text."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.lengths = lengths_of(texts)
        self.starts: Indexes = np.cumsum(self.lengths + 1) - self.lengths
        joined = "\n".join(["", *texts, ""])
        if joined.isascii():
            self.data = joined.encode()
        else:
            points = np.frombuffer(joined.encode("utf-32-le", "surrogatepass"), np.uint32)
            self.data = np.minimum(points, 127).astype(np.uint8).tobytes()
        self.array: NDArray[np.uint8] = np.frombuffer(self.data, np.uint8)

    def among(self, chars: str) -> Flags:
        """Per byte, whether it is one of these."""
        return np.frombuffer(self.data.translate(_flag_table(chars)), np.bool_)

    def runs_of(self, chars: str) -> tuple[Indexes, Indexes]:
        """The starts and stops of the longest stretches of these characters."""
        inside = self.among(chars)
        edges = np.flatnonzero(inside[1:] != inside[:-1]) + 1
        return edges[::2], edges[1::2]

    def text_at(self, ascending_places: Indexes) -> Indexes:
        counts = np.diff(np.searchsorted(ascending_places, self.starts), append=len(ascending_places))
        return np.repeat(np.arange(len(self.starts)), counts)

    def words_at(self, starts: Indexes, stops: Indexes) -> list[str]:
        """These stretches, which must be in order, apart, and free of spaces."""
        sizes = stops - starts + 1  # The byte after each becomes a space to split at.
        ends = np.cumsum(sizes)
        letters = self.array[np.repeat(starts - (ends - sizes), sizes) + np.arange(sizes.sum())]
        letters[ends - 1] = ord(" ")
        return letters.tobytes().decode().split()

    def hold(self, char: str) -> Flags:
        """Per text, whether it has this character."""
        return self.any(self.array == ord(char))

    def beyond_ascii(self) -> Flags:
        return self.any(self.array == 127)

    def hold_any(self, words: Sequence[str]) -> Flags:
        """Per text, whether it has one of these lower-case words, in any letter case. For words that are rare.

        A word that starts with a line break must open the text.
        """
        data, found = self.data.lower(), np.zeros(len(self.data), np.bool_)
        for word in map(str.encode, words):
            at = -1
            while (at := find(data, word, at + 1)) >= 0:
                found[at + 1] = True
        return self.any(found)

    def any(self, per_byte: Flags) -> Flags:
        """Per text, whether any of its bytes is flagged."""
        return np.logical_or.reduceat(per_byte, self.starts)


def lengths_of(items: Sequence[Sized]) -> Indexes:
    return np.fromiter(map(len, items), np.intp, len(items))


@cache
def _flag_table(chars: str) -> bytes:
    return bytes(chr(byte) in chars for byte in range(256))
