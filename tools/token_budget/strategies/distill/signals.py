"""What can be told about each passage, piece and name that bears on whether the agent will use it again."""

import re
from collections.abc import Iterator

import numpy as np

from token_budget.selection.words import Flags, Indexes, Numbers, max_by, number_items, sum_by
from token_budget.strategies.distill.passages import CALLS, QUOTABLE_CHARS, RESULTS, Genre
from token_budget.strategies.distill.table import PieceTable, distinct_pairs

Signal = tuple[str, Numbers | Flags]

_FILE_ENDING = re.compile(r"\.[a-z]{2,4}$")


class Signals:
    """To type is to put in a call. To say is to put in a message or in reasoning. To mention is either."""

    def __init__(self, table: PieceTable, group_count: int) -> None:
        self._table, self._holders, self._names = table, table.names.holders, table.names.ids
        self.age: Numbers = (group_count - 1 - table.group).astype(np.float64)
        """Per piece, in groups."""
        self.freshness: Numbers = (1 + self.age / 3) ** -1.5
        self._said = table.comes_from(Genre.USER, Genre.AGENT, Genre.REASONING)
        self._typed = table.comes_from(*CALLS)
        self._name_copies = self._per_name(np.ones(len(table.line)))
        self._name_groups = np.bincount(distinct_pairs(self._names, table.group[self._holders])[0]).astype(np.float64)
        self.mentioned = self._mentions_elsewhere()

    def of_passages(self) -> Iterator[Signal]:
        table = self._table
        source, age = table.source[table.starts], np.log1p(self.age[table.starts])
        is_result = np.isin(source, RESULTS)
        for each in (Genre.USER, Genre.AGENT, *CALLS, *RESULTS):
            yield each.name.lower(), source == each
        yield "age", age
        yield "age_of_speech", age * self._said[table.starts]
        yield "age_of_command", age * (source == Genre.COMMAND)
        yield "size", np.log(table.sizes)
        yield "size_of_result", np.log(table.sizes) * is_result
        yield "kind_retyped", self._habit_of_retyping()
        yield from self._of_files(source)

    def of_pieces(self) -> Iterator[Signal]:
        table = self._table
        line, count = table.line, len(table.lines)
        yield "first_line", table.offset == 0
        yield "lines_above", np.log1p(table.offset)
        yield "lines_below", np.log(table.sizes[table.passage] - table.offset)
        yield "length", np.log1p(table.chars)
        yield "import", table.opens_with("import ", "from ", "use ", "#include")
        yield "path", np.array([" " not in text and "/" in text for text in table.lines])[line]
        latest = max_by(line, self.freshness, count)[line]
        yield "copies", np.log(np.bincount(line)[line])
        yield "is_latest_copy", latest == self.freshness
        yield "latest_copy", np.log(latest)
        yield "deleted", self._deleted()
        names = np.bincount(self._holders, minlength=len(line))
        spread = sum_by(self._holders, np.log(self._name_groups)[self._names], len(line))
        yield "names", np.log1p(names)
        yield "names_spread", np.log1p(spread / np.maximum(names, 1))
        yield "near_mention", _level(self._around(self.mentioned, 15))

    def of_names(self) -> Iterator[Signal]:
        names = self._table.names.spellings
        yield "copies", np.log(self._name_copies)
        yield "in_one_group", self._name_groups == 1
        yield "latest_copy", np.log(max_by(self._names, self.freshness[self._holders], len(names)))
        yield "ever_typed", self._per_name(self._typed) > 0
        yield "stands_alone", self._table.names.stands_alone
        yield "length", np.log([len(name) for name in names])
        is_file = np.array(["." in name and bool(_FILE_ENDING.search(name)) for name in names])
        yield "file", is_file
        yield "file_with_folder", is_file * np.array(["/" in name for name in names])
        yield "long_chain", np.array([name.count(".") > 1 for name in names])

    def _of_files(self, source: Indexes) -> Iterator[Signal]:
        table = self._table
        files, file = number_items([passage.origin.file for passage in table.passages])
        named = np.array([bool(name) for name in files])[file]
        freshness = self.freshness[table.starts]
        last_edit = max_by(file, freshness * (source == Genre.ECHO), len(files))[file]
        yield "file_touched_lately", named * np.log(max_by(file, freshness, len(files))[file])
        yield "file_edited_since", named & (last_edit > freshness)
        yield "read_and_not_edited", (source == Genre.READ) & (last_edit < freshness)

    def _habit_of_retyping(self) -> Numbers:
        """Per passage, how often this agent has typed lines again that came the same way, against lines at large."""
        table = self._table
        kinds, kind = number_items([(passage.source, passage.origin.tool) for passage in table.passages])
        quotable = table.chars >= QUOTABLE_CHARS
        last_typed = max_by(table.line, self.freshness * self._typed, len(table.lines))[table.line]
        offered = sum_by(kind, table.per_passage(quotable), len(kinds))
        retyped = sum_by(kind, table.per_passage(quotable & (last_typed > self.freshness)), len(kinds))
        expected = offered * (retyped.sum() + 1) / (offered.sum() + 10)
        return np.asarray(np.log((retyped + 1) / (expected + 1)))[kind]

    def _per_name(self, per_piece: Numbers | Flags) -> Numbers:
        return sum_by(self._names, per_piece[self._holders], len(self._table.names.spellings))

    def _mentions_elsewhere(self) -> Numbers:
        """Per piece, how much and how lately its most telling name was mentioned."""
        pointed = self._said | self._table.comes_from(Genre.COMMAND, Genre.SETTING)
        voice = self.freshness * np.where(pointed, 1, self._typed / 4)
        elsewhere = np.maximum(self._per_name(voice)[self._names] - voice[self._holders], 0)
        return max_by(self._holders, elsewhere / np.sqrt(self._name_copies)[self._names], len(voice))

    def _around(self, per_piece: Numbers, reach: int) -> Numbers:
        """The mean over the pieces within reach in the same passage."""
        table = self._table
        sums, index = np.concatenate(([0], np.cumsum(per_piece))), np.arange(len(per_piece))
        low = index - np.minimum(table.offset, reach)
        high = index + np.minimum(table.sizes[table.passage] - table.offset, reach + 1)
        return np.asarray(np.maximum(sums[high] - sums[low], 0) / (high - low))

    def _deleted(self) -> Flags:
        """Whether the last that was seen of the line is an edit that took it out."""
        table = self._table
        removed = table.removed
        last_removed = max_by(table.line, self.freshness * removed, len(table.lines))
        return (last_removed > max_by(table.line, self.freshness * ~removed, len(table.lines)))[table.line]


def _level(amounts: Numbers) -> Numbers:
    """0 for none, then about one more for each threefold."""
    return np.log1p(amounts * 100)
