"""Globs that are matched one name at a time, so that a walk enters only the folders that can hold a match."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import product
from math import prod
from pathlib import PurePath

from token_budget.core.errors import LimitError

MAX_ALTERNATIVES = 256
_WILDCARD = re.compile(r"[*?[]")
_BRACES = re.compile(r"\{([^{},]*,[^{}]*)\}")


@dataclass(frozen=True)
class Glob:
    """The rest of a pattern, once the folders above have matched. If a folder matches, so does everything in it."""

    _remainders: frozenset[tuple[str, ...]]

    @property
    def matched(self) -> bool:
        return () in self._remainders

    @property
    def possible(self) -> bool:
        return bool(self._remainders)

    def after(self, name: str) -> "Glob":
        if self.matched:
            return self
        remainders = set()
        for rest in self._remainders:
            while rest[:1] == ("**",):
                remainders.add(rest)
                rest = rest[1:]
            if not rest or name == rest[0] or fnmatchcase(name, rest[0]):
                remainders.add(rest[1:])
        return Glob(frozenset(remainders))


EVERYTHING = Glob(frozenset({()}))


def parse_glob(pattern: str) -> tuple[PurePath, Glob] | None:
    """The folder where a glob starts, and the rest of it. None if it is a plain path."""
    if not (_WILDCARD.search(pattern) or _BRACES.search(pattern)):
        return None
    choices = [piece.split(",") if index % 2 else [piece] for index, piece in enumerate(_BRACES.split(pattern))]
    if prod(map(len, choices)) > MAX_ALTERNATIVES:
        raise LimitError(f"The braces in {pattern[:200]!r} give more than {MAX_ALTERNATIVES} patterns. Use wildcards.")
    paths = [PurePath("".join(pieces)).parts for pieces in product(*choices)]
    fixed = 0
    for names in zip(*(parts[:-1] for parts in paths), strict=False):
        if len(set(names)) > 1 or _WILDCARD.search(names[0]):
            break
        fixed += 1
    return PurePath(*paths[0][:fixed]), Glob(frozenset(parts[fixed:] for parts in paths))
