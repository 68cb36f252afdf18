"""Every piece of a history as one row of a table, with the line and the names that it holds."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from token_budget.core.progress import checkpoint
from token_budget.selection.joined import JoinedTexts, lengths_of
from token_budget.selection.pieces import line_contents
from token_budget.selection.words import Flags, Indexes, Numbers, flags_at, number_items, sum_by
from token_budget.strategies.distill.names import find_names
from token_budget.strategies.distill.passages import PROSE, Genre, Passage

_FILE_HEADINGS = ("*** Add File:", "*** Update File:", "*** Delete File:", "diff --git ", "==> ")
_OPENING_CHARS = 10
# What these cost, in characters of a line's content.
_BREAK_AND_INDENT_CHARS = 6
_LINE_NUMBER_CHARS = 11


class PieceTable:
    """Each array has one entry for each piece, unless it says otherwise.

    A piece's `line` is its content without line number, diff sign or indentation, so that copies can be recognised.
    """

    def __init__(self, passages: Sequence[Passage]) -> None:
        self.passages = passages
        self.sizes: Indexes = np.array([len(passage.pieces) for passage in passages], np.intp)
        """Per passage, as is `starts`."""
        self.starts: Indexes = np.cumsum(self.sizes) - self.sizes
        self.pieces = list(chain.from_iterable(passage.pieces for passage in passages))
        self.index: Indexes = np.arange(len(self.pieces))
        self.passage: Indexes = np.repeat(np.arange(len(passages)), self.sizes)
        self.offset: Indexes = self.index - self.starts[self.passage]
        self.events, event_of_passage = number_items([passage.event for passage in passages])
        self.event: Indexes = event_of_passage[self.passage]
        self.group: Indexes = self.of_events([event.group for event in self.events])
        self.time: Numbers = self.of_events([event.time for event in self.events])
        self.file_names, file_of_event = number_items([_file_name(event.action.path) for event in self.events])
        self.file: Indexes = self.of_events(file_of_event)
        self.genre: Indexes = self.of_passages([int(passage.genre) for passage in passages])
        distinct, copy_of = number_items(self.pieces)  # Files are read again and again, so many pieces repeat.
        self.lines, line_of_distinct = number_items(line_contents(distinct))
        self.line: Indexes = line_of_distinct[copy_of]
        self.chars: Indexes = lengths_of(self.lines)[self.line]
        self._openings = np.array(self.lines, f"U{_OPENING_CHARS}")
        initials = self._openings.astype("U1")
        self._initials, self.first_char = initials.view(np.uint32), initials[self.line]
        self.last_char = np.array([line[-1:] for line in self.lines], "U1")[self.line]

        shown = list(map(str.lstrip, distinct))
        shown_chars = lengths_of(shown)[copy_of]
        self.indent: Indexes = lengths_of(distinct)[copy_of] - shown_chars
        self.sign = np.array(shown, "U1")[copy_of]
        """The first character that is not space, which may be a diff's sign or a line number's digit."""
        self.numbered: Flags = (self.sign >= "0") & (self.sign <= "9") & (self.sign != self.first_char)
        self.file_heading = self.opens_with(*_FILE_HEADINGS)
        self.is_prose = self.has_genre(*PROSE)
        self.in_diff: Flags = (self.per_passage(self.file_heading | self.opens_with("@@")) > 0)[self.passage]
        self.in_diff &= ~self.is_prose
        self.removed: Flags = (self.genre == Genre.REPLACED) | ((self.sign == "-") & self.in_diff)
        """Taken out by an edit or a diff."""
        is_patch = self.in_diff & (self.genre == Genre.WRITTEN)
        only_removes = (self.per_passage(self.removed) > 0) & (self.per_passage(self.sign == "+") == 0)
        self.beside_removal: Flags = is_patch & only_removes[self.passage] & (self.indent > 0)
        """The unchanged lines of a patch that only removes. Quoted alone, they would pass for what it wrote."""
        self.costs = self._costs(shown_chars)
        checkpoint()
        texts, text_of_piece = self._texts_with_names(shown_chars)
        self.is_bare_path: Flags = (texts.hold("/") & ~texts.hold(" "))[self.line]
        self.names = find_names(texts, text_of_piece)

    def of_passages(self, values: ArrayLike) -> NDArray[Any]:
        """Gives each piece its passage's value."""
        spread: NDArray[Any] = np.asarray(values)[self.passage]
        return spread

    def of_events(self, values: ArrayLike) -> NDArray[Any]:
        spread: NDArray[Any] = np.asarray(values)[self.event]
        return spread

    def has_genre(self, *genres: Genre) -> Flags:
        return flags_at(genres, len(Genre)).take(self.genre)

    def opens_with(self, *openings: str) -> Flags:
        found = np.zeros(len(self.lines), np.bool_)
        for opening in openings:
            likely = np.flatnonzero(self._initials == ord(opening[0]))
            found[likely] |= np.strings.startswith(self._openings[likely], opening[:_OPENING_CHARS])
        return found[self.line]

    def per_passage(self, amounts: Numbers | Flags) -> Numbers:
        return sum_by(self.passage, amounts, len(self.passages))

    def latest_above(self, flags: Flags) -> Indexes:
        """For each piece, the nearest flagged one at or above it in its passage, or -1."""
        latest = np.maximum.accumulate(np.where(flags, self.index, -1))
        return np.where(latest >= self.index - self.offset, latest, -1)

    def _costs(self, shown_chars: Indexes) -> Numbers:
        """A passage's tokens are known, so sharing them out by length spares a second tokenising."""
        lengths = np.where(self.numbered, self.chars + _LINE_NUMBER_CHARS, shown_chars) + float(_BREAK_AND_INDENT_CHARS)
        tokens = np.array([passage.tokens for passage in self.passages], np.float64)
        return np.maximum(lengths * (tokens / self.per_passage(lengths))[self.passage], 0.01)

    def _texts_with_names(self, shown_chars: Indexes) -> tuple[JoinedTexts, Indexes]:
        """The lines and then the search hits, whose path is no part of their line; and each piece's index in them."""
        hits = np.flatnonzero((shown_chars > self.chars + 7) & ~self.numbered & (self.sign != "+") & (self.sign != "-"))
        text_of_piece = self.line.copy()
        text_of_piece[hits] = len(self.lines) + np.arange(len(hits))
        return JoinedTexts([*self.lines, *map(self.pieces.__getitem__, hits.tolist())]), text_of_piece


def _file_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]
