"""Counts a command's first texts in o200k_base without toktok, which takes longer to load than all else that it does.

The counts are the same. They come from byte-pair merging in Python, over a copy of the vocabulary in the disk cache
that needs no parsing.
"""

import re
import time
import unicodedata
from collections.abc import Callable
from functools import cache
from itertools import accumulate, pairwise
from zlib import crc32

from token_budget.runtime import disk_cache

_MAX_CHARS = 64_000
"""Of ordinary text, this much takes a fifth of the time that loading toktok does."""
_MAX_PIECE_CHARS = 200  # Merging takes quadratic time.
_BUCKETS = 8_192
_VOCABULARY_SIZE = 199_998
_NO_TOKEN = _VOCABULARY_SIZE

# `re` has no Unicode categories, so each character beyond ASCII is matched through a stand-in for its category.
_STAND_INS = {"Lu": "É", "Lt": "É", "Ll": "é", "Lm": "ª", "Lo": "ª", "M": "¨", "N": "²", "Z": "\xa0"}
_SPACE, _LETTER_OR_DIGIT = r"\t-\r \xa0", "A-Za-zÉéª0-9²"
_LEAD, _UPPER, _LOWER = rf"[^\r\n{_LETTER_OR_DIGIT}]?", "[A-ZÉª¨]", "[a-zéª¨]"
_PIECE = (
    rf"(?:{_LEAD}{_UPPER}*{_LOWER}+|{_LEAD}{_UPPER}+{_LOWER}*)(?i:'(?:[stmd]|re|ve|ll))?|[0-9²]{{1,3}}"
    rf"| ?[^{_SPACE}{_LETTER_OR_DIGIT}]+[\r\n/]*|[{_SPACE}]*[\r\n]+|[{_SPACE}]+(?![^{_SPACE}])|[{_SPACE}]+"
)
_IRREGULAR = "\x85ſʕ"  # A space that is a control character, an s to a contraction, and a letter that lost its case.


class ColdStart:
    """Counts as `loaded_tokens` does, and turns to it for good once the texts are too many or too unusual."""

    def __init__(self, loaded_tokens: Callable[[str], int]) -> None:
        self._loaded_tokens = loaded_tokens
        self._chars_left, self._made_at = _MAX_CHARS, time.time()
        self._piece_tokens = cache(_merged_length)

    @property
    def is_open(self) -> bool:
        """Never outside a command: only those keep the disk cache, and other processes last long enough to load."""
        return self._chars_left >= 0 and disk_cache.may_write()

    def expect(self, chars: int) -> None:
        """Spares the slow start where toktok will have to be loaded anyway."""
        if chars > self._chars_left:
            self._chars_left = -1

    def tokens(self, text: str) -> int:
        if len(text) <= self._chars_left and _first_use() < self._made_at and _buckets():
            pieces = _pieces(text)
            if pieces is not None and max(map(len, pieces), default=0) <= _MAX_PIECE_CHARS:
                self._chars_left -= len(text)
                return sum(map(self._piece_tokens, pieces))
        self._chars_left = -1
        return self._loaded_tokens(text)


def _pieces(text: str) -> list[str] | None:
    """The stretches that no token crosses, or None if they may depend on the version of Unicode."""
    if text.isascii():
        return re.findall(_PIECE, text)
    stand_ins = {ord(character): _stand_in(character) for character in set(text) if not character.isascii()}
    if None in stand_ins.values():
        return None
    ends = accumulate(map(len, re.findall(_PIECE, text.translate(stand_ins))), initial=0)
    return [text[start:end] for start, end in pairwise(ends)]


def _stand_in(character: str) -> str | None:
    category = unicodedata.category(character)
    if category in ("Cn", "Cs") or character in _IRREGULAR:
        return None
    if stand_in := _STAND_INS.get(category) or _STAND_INS.get(category[0]):
        return stand_in if category == unicodedata.ucd_3_2_0.category(character) else None
    return "§"


def _merged_length(piece: str) -> int:
    """Joins the two neighbours that make the token of the lowest rank, until no two make one."""
    data, buckets = piece.encode(), _buckets() or []

    def rank(token: bytes) -> int:
        entry = buckets[crc32(token) % _BUCKETS].partition(f" {token.hex()}:")[2]
        return int(entry[:6]) if entry else _NO_TOKEN

    if rank(data) != _NO_TOKEN:
        return 1
    parts = [data[at : at + 1] for at in range(len(data))]
    ranks = [rank(left + right) for left, right in pairwise(parts)]
    while ranks and (lowest := min(ranks)) != _NO_TOKEN:
        at = ranks.index(lowest)
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
        del ranks[at]
        for changed in range(max(at - 1, 0), min(at + 1, len(ranks))):
            ranks[changed] = rank(parts[changed] + parts[changed + 1])
    return len(parts)


@disk_cache.cached_on_disk("toktok")
def _first_use() -> float:
    """The vocabulary is slow to copy, so that waits until a second command shows that the disk cache lasts."""
    return time.time()


@disk_cache.cached_on_disk("toktok")
def _buckets() -> list[str] | None:
    """Each token in hexadecimal with its rank, by checksum. None if toktok no longer gives out its vocabulary."""
    import toktok

    try:
        tokens = list(map(toktok._encoding("o200k_base").decode_single_token_bytes, range(_VOCABULARY_SIZE)))
    except (AttributeError, TypeError):
        return None
    buckets = [""] * _BUCKETS
    for rank, token in enumerate(tokens):
        buckets[crc32(token) % _BUCKETS] += f" {token.hex()}:{rank:06}"
    return buckets
