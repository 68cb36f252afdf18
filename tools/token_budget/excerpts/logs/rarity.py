"""Finds which lines a log repeats and which are rare, knowing nothing of the program that wrote it."""

import math
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from token_budget.core.progress import checkpoint
from token_budget.selection.failures import FAILURE_WORDS_CJK
from token_budget.selection.words import Flags, Indexes, Numbers, index_words, max_by, number_items, sum_by

FREQUENT_LINES = 40
"""A word on more lines than this is part of their form. A rarer one is what the form was filled in with."""

_BATCH_LINES = 150_000
_MOST_SLOTS = 3
_WORD = re.compile(r"\w+")
_HEX_LETTERS = re.compile(r"[a-f]{4}|[a-f]{7,}")  # A part of an id that happens to have no digit.
# Digits become 0, and bytes outside ASCII become letters, so that symbols and other scripts make words too.
_MASK = bytes(ord("0") if chr(byte) in "123456789" else byte if byte < 128 else 97 + byte % 26 for byte in range(256))
# Failures that are told by a number or by harmless words. Apart, since a pattern with a literal start is far faster.
_WORDLESS_FAILURES = tuple(
    re.compile(pattern)
    for pattern in (
        rb'" 5\d\d ',
        rb"status\W{1,3}5\d\d\b",
        rb'"level": ?[56]0\b',
        rb"\n *+(?:not ok|[EF]\d{4}|\d+\)) ",
        rb": [EF]\d{3,4}:? ",
    )
)
_FAILURE_WORDS_CJK = re.compile(FAILURE_WORDS_CJK.encode())


def _masked(text: str) -> str:
    encoded = text.encode(errors="replace")
    for pattern in _WORDLESS_FAILURES:
        encoded = pattern.sub(rb"\g<0> ERROR ", encoded)
    if not text.isascii():
        encoded = _FAILURE_WORDS_CJK.sub(rb"\g<0> ERROR ", encoded)
    return encoded.translate(_MASK).decode()


_SYMBOLS = frozenset(map(_masked, "●✕✖✗✘×❌"))
_ALARM = re.compile(
    r"\w*(?:Error|Exception|Failure)|E|_{3,}|Caused"
    r"|(?i:err(?:ors?)?|exception|fail(?:s|ed|ing|ures?)?|fatal|crit(?:ical)?|severe|emerg|panic(?:ked)?|traceback"
    r"|assert(?:ion)?|warn(?:ing)?|denied|refused|cannot|unable|undefined|timed|fault|segfault|killed|aborted"
    r"|exit(?:ed)?|stopped|nothing|such|found|space|memory|missing|invalid|unexpected|mismatch|conflicts?|problem|could)"
)


@dataclass(frozen=True)
class Rarity:
    """Each array has an entry for every line."""

    forms: Indexes
    """Lines have one form if they differ only in numbers and in the words that fill its slots."""
    repeats: Numbers
    """The number of lines of the same form."""
    commonness: Numbers
    """`repeats`, or more for a line that only combines common words in a new way."""
    rarest_word_lines: Numbers
    """The number of lines that have the line's rarest word."""
    loudness: Numbers
    """A cheap first sieve: 2 for a word such as `ERROR` or `TypeError`, 1 for one such as `failed`, or else 0."""


def rarity(lines: Sequence[str]) -> Rarity:
    """Needs at least one line. Words are counted in large batches, to bound the memory."""
    size = math.ceil(len(lines) / math.ceil(len(lines) / _BATCH_LINES))
    batches = [_Batch(lines[start : start + size]).describe() for start in range(0, len(lines), size)]
    keys, rarest_word_lines, loudness = map(np.concatenate, zip(*batches, strict=True))
    _, forms, counts = np.unique(keys, return_inverse=True, return_counts=True)
    repeats = counts[forms].astype(np.float64)
    return Rarity(forms, repeats, np.maximum(repeats, rarest_word_lines), rarest_word_lines, loudness)


class _Batch:
    """Works on templates, which are the lines with their digits masked, and on each occurrence of a word in them."""

    def __init__(self, lines: Sequence[str]) -> None:
        checkpoint("Finding rare lines")
        self.templates, self.template_ids = number_items(_masked("\n".join(lines)).split("\n"))
        self.copies = np.bincount(self.template_ids).astype(np.float64)
        words = index_words(self.templates)
        is_name = ["0" not in word and not _HEX_LETTERS.fullmatch(word) for word in words.vocabulary]
        self.names = list(compress(words.vocabulary, is_name))
        named = np.array(is_name, np.bool_)[words.ids]
        self.ids = (np.cumsum(is_name, dtype=np.intp) - 1)[words.ids[named]]
        self.holders = words.pieces[named]
        self.hashes = np.array([zlib.crc32(name.encode()) for name in self.names], np.float64)[self.ids]
        self.word_lines = self._lines_with_word(self.copies)
        self.lengths = self._sum(np.ones(len(self.ids)))

    def describe(self) -> tuple[Numbers, Numbers, Numbers]:
        """Per line: a hash of its form, the number of lines with its rarest word, and its loudness."""
        size = len(self.templates)
        keys = self._form_keys()
        # A word is none the less rare for filling a slot of some routine form.
        in_rare_form = _group_totals(keys, self.copies) <= FREQUENT_LINES
        lines = np.where(in_rare_form[self.holders], self._lines_with_word(self.copies * in_rare_form), self.word_lines)
        rarest = -max_by(self.holders, -lines, size, least=-np.inf)
        rarest[self.lengths == 0] = 0
        loudness = max_by(self.holders, np.array(list(map(_word_loudness, self.names)), np.float64)[self.ids], size)
        return keys[self.template_ids], rarest[self.template_ids], loudness[self.template_ids]

    def _form_keys(self) -> Numbers:
        frequent = self.word_lines > FREQUENT_LINES
        frequent_words = self._sum(frequent)
        rare_words = self.lengths - frequent_words
        # A line that is mostly rare words is a sentence of its own, and no filled-in form.
        is_sentence = (frequent_words == 0) | (rare_words >= np.maximum(frequent_words, 3))
        keys = self._key(frequent | is_sentence[self.holders])
        # A slot's values may be frequent too: if they are from a short list, they are still far less so than the form.
        typical = np.exp(self._sum(np.log(self.word_lines)) / np.maximum(self.lengths, 1))
        lesser = self.word_lines < typical[self.holders] / 4
        keys = np.where(self._few(lesser) & (rare_words == 0), self._key(~lesser), keys)
        # And if they are from a long one, there are many different lines around the same few very frequent words.
        lesser = self.word_lines <= 10 * FREQUENT_LINES
        coarse = self._key(~lesser)
        is_first = np.zeros(len(keys))
        is_first[np.unique(self._sum(self.hashes), return_index=True)[1]] = 1
        keys = np.where(self._few(lesser) & (_group_totals(coarse, is_first) > 2 * FREQUENT_LINES), coarse, keys)
        for wordless in np.flatnonzero(self.lengths == 0):
            keys[wordless] = zlib.crc32(_WORD.sub("0", self.templates[wordless]).encode())
        return keys

    def _key(self, in_form: Flags) -> Numbers:
        """A hash of the form's words and of the number of its slots."""
        return self._sum(np.where(in_form, self.hashes, 1))

    def _few(self, slots: Flags) -> Flags:
        return self._sum(slots) <= np.minimum(_MOST_SLOTS, self.lengths * 0.4)

    def _sum(self, values: Numbers | Flags) -> Numbers:
        return sum_by(self.holders, values, len(self.templates))

    def _lines_with_word(self, copies: Numbers) -> Numbers:
        return sum_by(self.ids, copies[self.holders], len(self.names))[self.ids]


def _group_totals(keys: Numbers, values: Numbers) -> Numbers:
    """For each key, the sum of the values of all that are equal to it."""
    distinct, groups = np.unique(keys, return_inverse=True)
    return sum_by(groups, values, len(distinct))[groups]


def _word_loudness(word: str) -> int:
    if word in _SYMBOLS:
        return 2
    return 0 if not _ALARM.fullmatch(word) else 1 if word.islower() else 2
