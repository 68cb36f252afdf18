"""Finds what a later event has overtaken, so that an old state is never shown as if it were the current one."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import compress

import numpy as np

from token_budget.selection.failures import FAILURE_WORDS, is_failure
from token_budget.selection.joined import JoinedTexts
from token_budget.selection.words import Flags, Indexes, flags_at, max_by, sum_by
from token_budget.strategies.base import is_full_reread
from token_budget.strategies.distill.passages import RESULTS, Genre
from token_budget.strategies.distill.table import PieceTable

_TEST_VERDICT = re.compile(
    r"\b\d+ (?:passed|failed|passing|failing|failures?)\b|\bBUILD (?:SUCCESS|FAIL)"
    r"|(?:测试|构建|テスト|ビルド).{0,12}(?:成功|通过)"
    r"|^(?:ok\s+\S+\s|OK\b|PASS$|FAIL\b|FAILED \(|test result:|Tests:|Passed!|Failed!|Build succeeded|All .*passed)"
)
_VERDICT_WORDS = ("pass", "fail", "build su", "\nok", "\ntest")
"""An ASCII line without one of these is no verdict."""
_VERDICT_LINES = 12
"""How far from the end of an output its verdict may be."""
_SHORT_RESULT_LINES = 8
_DISTINCT_CHARS = 12
"""A shorter line, such as `return nil`, is too common to tell which copy of it an edit took out."""


class States:
    """Each attribute has one entry for each piece."""

    def __init__(self, table: PieceTable) -> None:
        self._table = table
        self._is_result = table.has_genre(*RESULTS)
        self.failure = self._failures()
        self.test_verdict = self._test_verdicts()
        self._verdicts = self._verdict_of_events()
        self.verdict: Flags = flags_at(self._verdicts[self._verdicts >= 0], len(table.index))
        """The piece that best tells how its call went."""
        self._tested = sum_by(table.event, self.test_verdict, len(table.events)) > 0
        self._failed = sum_by(table.event, self.failure, len(table.events)) > 0
        self._failed |= [event.failed for event in table.events]
        self.failed: Flags = self._failed[table.event]
        self._latest_repeat, self._latest_checks = self._latest_events()
        self.repeated: Flags = (self._latest_repeat >= 0)[table.event]
        self.latest_check: Flags = flags_at(list(self._latest_checks.values()), len(table.events))[table.event]
        self.outdated: Flags = self._replaced_whole() | self._edited_away()
        """Text of a file or a list that has changed since."""

    def successors(self) -> tuple[Indexes, Indexes]:
        """Pairs of pieces: the subject of a call, and the verdict of a later call that must be shown with it.

        A failure needs the last run of its check, and the next one that passed. A failed edit needs the next edit.
        """
        table, latest = self._table, self._latest_checks
        pairs = [(event, later) for event, later in enumerate(self._latest_repeat.tolist()) if later >= 0]
        successes: dict[str, int] = {}
        for number in reversed(range(len(table.events))):
            action, checks = table.events[number].action, list(self._checks(number))
            aims = [*checks, f"edit {action.path}"] if action.edits else checks
            if self._failed[number]:
                # A check that was only ever refused has no run to show.
                pairs += ((number, latest[check]) for check in checks if check in latest)
                pairs += ((number, successes[aim]) for aim in aims if aim in successes)
            else:
                successes.update(dict.fromkeys(aims, number))
        earlier, later = np.array(pairs, np.intp).reshape(-1, 2).T
        subjects = np.searchsorted(table.event, np.arange(len(table.events)))
        return subjects[earlier], np.where(self._verdicts >= 0, self._verdicts, subjects)[later]

    def _checks(self, event: int) -> Iterator[str]:
        yield from self._table.events[event].action.checks
        if self._tested[event]:
            yield "test"

    def _latest_events(self) -> tuple[Indexes, dict[str, int]]:
        """For each event, the last later one on its topic or record, or -1. For each kind of check, its last run."""
        events, latest, checks = self._table.events, dict[str, int](), dict[str, int]()
        repeats = np.full(len(events), -1)
        for number in reversed(range(len(events))):
            event = events[number]
            if event.outcome != "refused":
                for topic in filter(None, (event.action.topic, event.record)):
                    if (later := latest.setdefault(topic, number)) != number:
                        repeats[number] = later
                for check in self._checks(number):
                    checks.setdefault(check, number)
        return repeats, checks

    def _failures(self) -> Flags:
        table = self._table
        # A file that was read may well quote errors; a tool's own complaint is short.
        is_short = table.sizes[table.passage] <= _SHORT_RESULT_LINES
        printed = ((table.genre == Genre.OUTPUT) & ~table.in_diff) | (self._is_result & is_short)
        lines = np.flatnonzero(np.bincount(table.line[printed]))
        reports = np.zeros(len(table.lines), np.bool_)
        reports[lines] = _matching([table.lines[line] for line in lines.tolist()], FAILURE_WORDS, is_failure)
        return reports[table.line] & printed & ~table.opens_with("Traceback ")

    def _test_verdicts(self) -> Flags:
        table = self._table
        found: Flags = (table.genre == Genre.OUTPUT) & (table.sizes[table.passage] - table.offset <= _VERDICT_LINES)
        openings = [table.lines[line][:200] for line in table.line[found].tolist()]
        found[found] = _matching(openings, _VERDICT_WORDS, _TEST_VERDICT.search)
        return found

    def _verdict_of_events(self) -> Indexes:
        """The last count of tests, else the last failure, else the last line or the first record. -1 without output."""
        table, size = self._table, len(self._table.index)
        is_record = table.of_passages([bool(passage.heads) for passage in table.passages])
        standing = 1 + self.failure + 2 * self.test_verdict + (is_record & (table.offset == 0))
        shown = self._is_result & (table.genre != Genre.READ) & (table.chars > 1) & ~table.removed
        best = max_by(table.event, (standing * size + table.index) * shown.astype(np.float64), len(table.events))
        return np.where(best > 0, best.astype(np.intp) % size, -1)

    def _replaced_whole(self) -> Flags:
        """Earlier lists and plans, a read that was repeated in full, and what a file held before it was overwritten."""
        table, events = self._table, self._table.events
        starts = table.starts[table.genre[table.starts] == Genre.READ]
        passages = map(table.passages.__getitem__, table.passage[starts].tolist())
        reads = {
            event: each.pieces
            for event, each in zip(table.event[starts].tolist(), passages, strict=True)
            if not each.event.failed
        }
        read_again = [
            event
            for event, pieces in reads.items()
            if (later := reads.get(self._latest_repeat[event])) and is_full_reread("".join(pieces), "".join(later))
        ]
        found: Flags = flags_at(read_again, len(events))[table.event] & (table.genre == Genre.READ)
        for genre in (Genre.TODOS, Genre.PLAN):
            is_genre = table.genre == genre
            found |= is_genre & (table.event < table.event[is_genre].max(initial=-1))
        written = {event.action.path: event.time for event in events if event.action.is_whole and not event.failed}
        overwritten = table.of_events([event.time < written.get(event.action.path, 0) for event in events])
        return found | (overwritten & table.has_genre(Genre.READ, Genre.WRITTEN, Genre.ECHO))

    def _edited_away(self) -> Flags:
        """Lines of a file that an edit took out, and that have not been seen in that file since."""
        table = self._table
        applied = table.of_events([event.action.edits and not event.failed for event in table.events])
        taken_out = table.removed & applied & (table.chars >= _DISTINCT_CHARS)
        is_file_text = table.has_genre(Genre.READ, Genre.WRITTEN, Genre.ECHO, Genre.REPLACED)
        places = np.flatnonzero(is_file_text & flags_at(table.line[taken_out], len(table.lines))[table.line])
        keys, key = np.unique(table.file[places] * len(table.lines) + table.line[places], return_inverse=True)
        order = table.event[places] + 1.0
        is_gone = max_by(key, order * taken_out[places], len(keys)) > max_by(
            key, order * ~table.removed[places], len(keys)
        )
        found = np.zeros(len(table.index), np.bool_)
        found[places] = is_gone[key]
        return found


def _matching(lines: Sequence[str], words: Sequence[str], matches: Callable[[str], object]) -> Flags:
    """Per line, whether it matches. That test is slow, so an ASCII line gets it only if it has one of the words."""
    joined = JoinedTexts(lines)
    found = joined.hold_any(words) | joined.beyond_ascii()
    found[found] = [bool(matches(line)) for line in compress(lines, found.tolist())]
    return found
