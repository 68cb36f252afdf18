"""The plain features of each passage, piece and name, from which a fitted model predicts what the agent will need."""

from collections.abc import Iterator
from operator import attrgetter

import numpy as np

from token_budget.selection.words import Flags, Indexes, Numbers, distinct_pairs, max_by, number_items, sum_by
from token_budget.strategies.distill.passages import CALLS, RESULTS, Genre
from token_budget.strategies.distill.states import States
from token_budget.strategies.distill.table import PieceTable
from token_budget.strategies.distill.thoughts import Structure
from token_budget.strategies.distill.wording import Wording

Signal = tuple[str, Numbers | Flags]

QUOTABLE_CHARS = 30
"""A shorter line, such as `return nil`, is no use on its own."""

_SCORED_GENRES = (Genre.PERSON, Genre.AGENT, Genre.REPORT, *CALLS, *RESULTS, Genre.CLIENT)


class Signals:
    """A name or line is "typed" when it is in a call, "said" when in a message, and "mentioned" when in either."""

    def __init__(self, table: PieceTable) -> None:
        self.table, self.structure, self.states = table, Structure(table), States(table)
        self.wording = Wording(table, self.structure.is_sentence)
        self._holders, self._names = table.names.holders, table.names.ids
        self._events = table.event[table.starts]
        """Per passage."""
        self.age: Numbers = table.time.max() - table.time
        """Per piece, in steps."""
        self.freshness: Numbers = (1 + self.age / 3) ** -1.5
        self._said = table.has_genre(Genre.PERSON, Genre.AGENT, Genre.REASONING, Genre.SUMMARY, Genre.TODOS)
        self._typed = table.has_genre(*CALLS)
        self._name_copies = self._per_name(np.ones(len(table.line)))
        self._name_groups = np.bincount(distinct_pairs(self._names, table.event[self._holders])[0]).astype(np.float64)
        self._last_said = self._latest(self.freshness * self._said)
        self.mentioned = self._mentions_elsewhere()

    def of_passages(self) -> Iterator[Signal]:
        table, first = self.table, self.table.starts
        genre, age = table.genre[first], np.log1p(self.age[first])
        genre = np.where(np.isin(genre, (Genre.PLAN, Genre.SUMMARY, Genre.TODOS)), Genre.REPORT, genre)
        genre[genre == Genre.INSTRUCTIONS] = Genre.CLIENT
        for each in _SCORED_GENRES:
            yield each.name.lower(), genre == each
        is_reply, edits = self._of_events("is_reply"), self._of_events("action.edits")
        yield "reply", is_reply
        yield "age", age
        yield "age_of_speech", age * self._said[first]
        yield "age_of_reply", age * is_reply
        yield "age_of_command", age * (genre == Genre.SUBJECT)
        yield "progress", table.time[first] / max(table.time.max(), 1)
        yield "size", np.log(table.sizes)
        yield "size_of_result", np.log(table.sizes) * np.isin(genre, RESULTS)
        yield "size_of_speech", np.log(table.sizes) * table.is_prose[first]
        yield "subject_of_edit", edits & np.isin(genre, (Genre.SUBJECT, Genre.FULL_SUBJECT))
        yield "said_before_edit", (genre == Genre.AGENT) & np.isin(table.group[first], table.group[first][edits])
        yield "effect", self._of_events("action.has_effect")
        yield "lookup", self._of_events("action.reads") | self._of_events("action.searches")
        yield "command", self._of_events("action.is_command")
        yield "check", self._of_events("action.checks")
        yield "whole_file", self._of_events("action.is_whole")
        yield "failed", self.states.failed[first]
        yield "repeated", self.states.repeated[first]
        yield "latest_check", self.states.latest_check[first]
        yield "kind_retyped", self._habit_of_retyping()
        yield from self._of_files(genre, edits)

    def of_pieces(self) -> Iterator[Signal]:
        table, structure, states = self.table, self.structure, self.states
        line, size = table.line, len(table.lines)
        yield "first_line", table.offset == 0
        yield "lines_above", np.log1p(table.offset)
        yield "lines_below", np.log(table.sizes[table.passage] - table.offset)
        yield "length", np.log1p(table.chars)
        is_like_above = (table.first_char == np.roll(table.first_char, 1)) & (
            np.abs(np.diff(table.chars, prepend=0)) < 8
        )
        yield "like_neighbours", is_like_above & np.roll(is_like_above, -1) & ~table.is_prose
        yield "code", structure.is_code
        yield "sentence", structure.is_sentence
        yield "diff", table.in_diff
        yield "import", structure.imports
        yield "definition", structure.definition
        yield "comment", structure.comment
        yield "fenced", structure.fenced
        yield "item", structure.item
        yield "lead_in", structure.lead_in
        yield "failure", states.failure
        yield "test_verdict", states.test_verdict
        yield "verdict", states.verdict
        yield "bare_path", table.is_bare_path
        latest = max_by(line, self.freshness, size)[line]
        first_seen = -max_by(line, -table.time, size, -np.inf)[line]
        yield "length_of_code", np.log1p(table.chars / 40) * structure.is_code
        yield "copies", np.log(np.bincount(line)[line])
        yield "is_latest_copy", latest == self.freshness
        yield "latest_copy", np.log(latest)
        yield (
            "newly_written",
            (table.genre == Genre.WRITTEN) & (first_seen == table.time) & ~self._on_line(table.removed),
        )
        yield "line_said", ~self._said & self._on_line(self._said) & (table.chars >= QUOTABLE_CHARS)
        names = np.bincount(self._holders, minlength=len(line))
        spread = sum_by(self._holders, np.log(self._name_groups)[self._names], len(line))
        yield "names", np.log1p(names)
        yield "names_spread", np.log1p(spread / np.maximum(names, 1))
        yield "mentioned", _level(self.mentioned)
        yield "beside_mention", _level(self._around(self.mentioned, 3))
        yield "near_mention", _level(self._around(self.mentioned, 15))
        yield "near_said", self._near_names_of(self._last_said, self._said)
        yield "near_latest", self._near_names_of(self._per_name(self.age < 1) > 0, self.age < 1)
        yield "name_said", np.log1p(10 * self._rarest_said()) * ~self._said
        yield from self._of_sentences()

    def of_names(self) -> Iterator[Signal]:
        names = self.table.names
        yield "name_copies", np.log(self._name_copies)
        yield "in_one_group", self._name_groups == 1
        yield "name_last_seen", np.log(self._latest(self.freshness))
        yield "ever_typed", self._per_name(self._typed) > 0
        yield "stands_alone", names.stands_alone
        yield "file", names.is_file
        yield "file_with_folder", names.is_file & names.has_folder

    def _of_sentences(self) -> Iterator[Signal]:
        table, wording = self.table, self.wording
        yield from ((f"cue_{cue}", flags) for cue, flags in wording.cues.items())
        yield "code_span", wording.has_code_span
        yield "question", wording.has_question
        yield "rare_words", wording.rarity
        yield "sentences_above", np.log1p(table.offset) * table.is_prose
        yield "length_of_sentence", np.log1p(table.chars / 40) * table.is_prose

    def _of_files(self, genre: Indexes, edits: Flags) -> Iterator[Signal]:
        table = self.table
        file, freshness = table.file[table.starts], self.freshness[table.starts]
        named = self._of_events("action.path")
        last_edit = max_by(file, freshness * edits, len(file))[file]
        yield "file_touched_lately", named * np.log(max_by(file, freshness, len(file))[file])
        yield "file_edited_since", named & (last_edit > freshness)
        yield "read_and_not_edited", (genre == Genre.READ) & (last_edit < freshness)
        yield "has_file", named
        yield "test_file", np.array(["test" in each.action.path.lower() for each in table.events])[self._events]
        yield "file_edited_lately", named * _level(last_edit)
        yield "last_on_file", named & (max_by(file, freshness, len(file))[file] == freshness)
        for name, calls in (("file_edits", edits), ("file_reads", ~edits)):
            yield name, named * np.log1p(sum_by(file, calls & (genre == Genre.SUBJECT), len(file)))[file]
        files = np.flatnonzero(table.names.is_file & ~table.names.has_folder).tolist()
        ids = {table.names.spellings[name]: name for name in files}
        name_of_file = np.array([ids.get(name, -1) for name in table.file_names])[file]
        in_subject = self._latest(self.freshness * table.has_genre(Genre.SUBJECT, Genre.FULL_SUBJECT))
        for name, lately in (("file_said", self._last_said), ("file_in_subject", in_subject)):
            yield name, _level(np.append(lately, 0)[name_of_file])

    def _habit_of_retyping(self) -> Numbers:
        """Per passage, how much more often than usual this agent has typed lines again that came from such a tool."""
        table = self.table
        speaker = number_items([event.speaker for event in table.events])[1][self._events]
        kinds, kind = np.unique(speaker * len(Genre) + table.genre[table.starts], return_inverse=True)
        quotable = table.chars >= QUOTABLE_CHARS
        last_typed = max_by(table.line, self.freshness * self._typed, len(table.lines))[table.line]
        offered = sum_by(kind, table.per_passage(quotable), len(kinds))
        retyped = sum_by(kind, table.per_passage(quotable & (last_typed > self.freshness)), len(kinds))
        expected = offered * (retyped.sum() + 1) / (offered.sum() + 10)
        return np.asarray(np.log((retyped + 1) / (expected + 1)))[kind]

    def _of_events(self, attribute: str) -> Flags:
        """Per passage, whether this attribute of its event is true."""
        flags = np.fromiter(map(bool, map(attrgetter(attribute), self.table.events)), np.bool_)
        return flags[self._events]

    def _on_line(self, flags: Flags) -> Flags:
        """Per piece, whether any copy of its line is flagged."""
        return sum_by(self.table.line, flags, len(self.table.lines))[self.table.line] > 0

    def _per_name(self, per_piece: Numbers | Flags) -> Numbers:
        return sum_by(self._names, per_piece[self._holders], len(self.table.names.spellings))

    def _latest(self, freshness: Numbers) -> Numbers:
        """Per name, the freshness of the latest piece that holds it."""
        return max_by(self._names, freshness[self._holders], len(self._name_copies))

    def _near_names_of(self, per_name: Numbers | Flags, sources: Flags) -> Numbers:
        """Per piece, how much the lines around it hold of the names that `sources` hold. Rare names count most."""
        held = max_by(self._holders, (per_name / np.sqrt(self._name_copies))[self._names], len(sources))
        return _level(self._around(held * ~sources, 6))

    def _rarest_said(self) -> Numbers:
        """Per piece, 1 over the copies of its rarest name that was ever said."""
        rarity = (self._last_said > 0) / self._name_copies
        return max_by(self._holders, rarity[self._names], len(self._said))

    def _mentions_elsewhere(self) -> Numbers:
        """Per piece, how often and how lately one of its names was mentioned. A rare name counts for more."""
        pointed = self._said | self.table.has_genre(Genre.SUBJECT, Genre.FULL_SUBJECT, Genre.SCRIPT)
        mentions = self.freshness * np.where(pointed, 1, self._typed / 4)
        elsewhere = np.maximum(self._per_name(mentions)[self._names] - mentions[self._holders], 0)
        return max_by(self._holders, elsewhere / np.sqrt(self._name_copies)[self._names], len(mentions))

    def _around(self, per_piece: Numbers, reach: int) -> Numbers:
        """The mean over the pieces within reach in the same passage."""
        table = self.table
        sums = np.concatenate(([0], np.cumsum(per_piece)))
        low = table.index - np.minimum(table.offset, reach)
        high = table.index + np.minimum(table.sizes[table.passage] - table.offset, reach + 1)
        return np.asarray(np.maximum(sums[high] - sums[low], 0) / (high - low))


def _level(amounts: Numbers) -> Numbers:
    """0 for none, then about one more for each threefold."""
    return np.log1p(amounts * 100)
