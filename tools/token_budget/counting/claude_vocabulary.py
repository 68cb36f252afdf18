"""ctok's vocabulary, and the fewest of its pieces that cover a string in ctok's marked notation."""

import json
import re
from functools import cache
from importlib.resources import files
from typing import Any

from ctok.constants import ATOM_TO_GLYPH, EOW_G, ESCAPED_MARKER_LITERALS, MARKER_GLYPHS

from token_budget.core.progress import checkpoint
from token_budget.counting.memo import Memo
from token_budget.runtime.disk_cache import cached_on_disk

_LONGEST_PIECE = 128
_RUN_ENDS = 4 * _LONGEST_PIECE
"""How much of a repeated character is never shortened, since pieces that start outside the repeat may reach into it."""
_LONG_STRING = 4096
_REPEAT = re.compile(r"(.)\1{15}\1*+", re.DOTALL)


class Vocabulary:
    def __init__(self, file_name: str) -> None:
        document = _read_vocabulary(file_name)
        self.settings: dict[str, Any] = document["settings"]
        self._byte_prefixes = frozenset(map(bytes.fromhex, document["byte_prefixes"]))
        self._is_piece = dict.fromkeys(document["pieces"], True) | dict.fromkeys(document["prefixes"], False)
        self.character_tokens = Memo(self._character_tokens, 4 << 20)

    def tokens(self, marked: str) -> int:
        if self._is_piece.get(marked):
            return 1
        if len(marked) < _LONG_STRING:
            return self._tile(marked)
        removed = 0

        def shorten(repeat: re.Match[str]) -> str:
            nonlocal removed
            kept, tokens = self._shorten_repeat(repeat[1], len(repeat[0]))
            removed += tokens
            return repeat[1] * kept

        return self._tile(_REPEAT.sub(shorten, marked)) + removed

    def _shorten_repeat(self, character: str, length: int) -> tuple[int, int]:
        """The length to which a run of one character can be cut, and the tokens that this takes away.

        Among any n pieces, some add up to a multiple of n characters. So if the longest piece has n, a best
        cover needs fewer than n others, and the rest of the run is copies of the longest.
        """
        if length <= _RUN_ENDS:
            return length, 0
        longest = max(
            size for size in range(1, _LONGEST_PIECE + 1) if size == 1 or self._is_piece.get(character * size)
        )
        copies = max(0, length - longest * longest - _RUN_ENDS) // longest
        return length - copies * longest, copies * self._tile(character * longest)

    def _tile(self, marked: str) -> int:
        is_piece, alone, length = self._is_piece.get, self.character_tokens, len(marked)
        fewest = [0] + [4 * length] * length
        for start, character in enumerate(marked):
            if start & 0x3FFF == 0x3FFF:
                checkpoint()
            end, tokens = start + 1, fewest[start] + 1
            if (single := fewest[start] + alone[character]) < fewest[end]:
                fewest[end] = single
            for end in range(start + 2, length + 1):
                if tokens < fewest[end]:
                    found = is_piece(marked[start:end])
                    if found is None:
                        break
                    if found:
                        fewest[end] = tokens
        return fewest[length]

    def _character_tokens(self, character: str) -> int:
        if character in MARKER_GLYPHS or self._is_piece.get(character):
            return 1
        # One token for the longest known beginning of its UTF-8, and one for each further byte.
        data = ESCAPED_MARKER_LITERALS.get(character, character).encode()
        known = max(size for size in range(1, len(data) + 1) if size == 1 or data[:size] in self._byte_prefixes)
        return 1 + len(data) - known


@cache
def load_vocabulary(file_name: str) -> Vocabulary:
    return Vocabulary(file_name)


@cached_on_disk("ctok")
def _read_vocabulary(file_name: str) -> dict[str, Any]:
    """ctok's own loader parses each piece in Python and builds a trie, which takes several times as long."""
    document = json.loads(files("ctok").joinpath("data", file_name).read_bytes())
    groups = document["tokens"]
    byte_prefixes = list(groups.pop("bytes_fallback"))
    spelt = "\0".join(piece for group in groups.values() for piece in group)
    for atom, glyph in ATOM_TO_GLYPH.items():
        spelt = spelt.replace(atom, glyph)
    pieces = [*spelt.split("\0"), *(suffix + EOW_G for suffix in groups["contractions"])]
    prefixes = {piece[:end] for piece in pieces for end in range(len(piece))}.difference(pieces)
    return {"settings": document["meta"], "byte_prefixes": byte_prefixes, "pieces": pieces, "prefixes": list(prefixes)}
