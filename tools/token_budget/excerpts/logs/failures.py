"""Finds the failed tests of a log, and the lines that say why something failed."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from itertools import islice, takewhile

from token_budget.core.progress import checkpoint
from token_budget.excerpts.logs.lines import (
    ERRORS,
    EXHAUSTION,
    MESSAGES,
    REASON,
    LineKind,
    name_in,
    without_places,
    wording,
)
from token_budget.excerpts.logs.log import BOUNDARIES, Log
from token_budget.excerpts.logs.rarity import FREQUENT_LINES

_LONGEST_REPORT_LINES = 400
_EXPLANATION = 0.6
_AS_EXPLANATION = {LineKind.LOCATED: 1.4, LineKind.LOGGED_ERROR: 0.5}
_SURVIVED = {LineKind.DIAGNOSTIC: 0.9, LineKind.EXCEPTION: 0.22, LineKind.LOGGED_ERROR: 0.05}
"""How likely a cause an error is if tests went on passing after it. Tests that pass log errors too."""
_CRASH = re.compile(r"panic: |fatal error: |WARNING: DATA RACE|.{0,300}Fatal Python error:")
"""No test survives one, though those in other processes go on passing."""
_TRACEBACK = "Traceback ("
_GO_FAILURE = re.compile(r"\s*--- FAIL: (\S+)")
_GO_TURN = re.compile(r"=== (?:RUN|CONT|NAME) +(\S+)")


class Failures:
    """Reads only about `most` alarming lines and their neighbours, so its work does not grow with the log.

    A test's report is the lines from its title, which names it, to the next test.
    """

    def __init__(self, log: Log, most: int) -> None:
        self._log = log
        self.alarms = log.alarms_to_read(most)
        self.causes: dict[int, float] = {}
        """How likely each line is to say why the run failed, up to about 1."""
        self.titles = {index: name_in(log.text(index)) for index in self.alarms if log.kind(index) is LineKind.TITLE}
        """The lines that name a failed test, with that name."""
        self.title_of: dict[int, int] = {}
        """For each cause in a report, its title."""
        reach = min(_LONGEST_REPORT_LINES, max(16, 8 * most // (1 + len(self.titles))))
        self.explained = {title for title in self.titles if self._read_report(title, reach)}
        """The titles that have a cause beside them, unlike those in a summary."""
        self._read_go_turns(most, reach)
        self._read_errors()
        self._read_unknown_reports()

    def _find(self, index: int, likelihood: float, title: int | None = None) -> None:
        self.causes[index] = max(self.causes.get(index, 0), likelihood * self._log.weight(index))
        if title in self.titles:
            self.title_of.setdefault(index, title)

    def _read_report(self, title: int, reach: int) -> bool:
        """Find why a test failed, and tell whether that is said here."""
        checkpoint()
        log, report = self._log, self._report(title, reach)
        raised = [index for index in report if log.kind(index) in (LineKind.EXCEPTION, LineKind.DIAGNOSTIC)]
        raised += (self._end_of_traceback(index) for index in report[:3] if _TRACEBACK in log.text(index))
        for place, index in enumerate(raised[:60]):
            lateness = 0 if log.kind(index) is LineKind.DIAGNOSTIC else place / 8
            self._find(index, self._directness(index) / (1 + lateness), title)
        compared = list(filter(log.compares, report))
        for place, index in enumerate(compared[:12]):
            self._find(index, (0.5 if raised else 0.8) / (1 + place // 2 / 2), title)  # They come in pairs.
        logged = (index for index in report if log.kind(index) is LineKind.LOGGED_ERROR and not log.routine[index])
        for place, index in enumerate(islice(logged, 4)):
            self._find(index, (0.45 if REASON.search(log.text(index)) else 0.25) / (1 + place), title)
        if raised or compared:
            if min(raised + compared) > title + 1:  # The message may be the first line, with no word of failure.
                self._explain(report[:1], 0.9 if log.text(title).endswith(":") else 0.2, title)
            return True
        # Some runners print what the test said after its name, and some before.
        return self._explain(report, _EXPLANATION, title) or self._explain(log.neighbours(title, -1, 8), 0.55, title)

    def _report(self, title: int, reach: int) -> list[int]:
        """Past `reach` lines, only the alarming ones."""
        report = list(self._log.neighbours(title, 1, reach))
        if report and report[-1] == title + reach:
            start, stop = (bisect_right(self.alarms, title + lines) for lines in (reach, _LONGEST_REPORT_LINES))
            report += takewhile(lambda index: self._log.kind(index) not in BOUNDARIES, self.alarms[start:stop])
        return report

    def _read_go_turns(self, most: int, reach: int) -> None:
        """`go test -v` prints what a subtest or a parallel test says while it runs, far above its `--- FAIL`."""
        log = self._log
        failed = {found[1]: title for title in self.titles if (found := _GO_FAILURE.match(log.text(title)))}
        turns = enumerate(map(_GO_TURN.match, log.lines)) if failed else ()
        own_turns = [(index, failed[turn[1]]) for index, turn in turns if turn and turn[1] in failed]
        for index, title in own_turns[-most:]:
            said = list(log.neighbours(index, 1, reach))
            # A test's last message is the likeliest to be the one that failed it.
            located = (near for near in reversed(said) if log.kind(near) is LineKind.LOCATED)
            self._explain(located, _EXPLANATION, title, most=2)

    def _explain(self, near: Iterable[int], likelihood: float, title: int | None, most: int = 3) -> bool:
        """With no word of failure to go by, the first uncommon messages are the likeliest cause."""
        log = self._log
        # A message that hundreds of tests fail with is common, but no more so than failures are.
        most_repeats = max(FREQUENT_LINES, 1.5 * len(self.titles))
        said = (index for index in islice(near, 16) if log.kind(index) in MESSAGES and not log.is_usual(index))
        found = list(islice((index for index in said if log.repeats[index] <= most_repeats), most))
        for place, index in enumerate(found):
            self._find(index, likelihood * _AS_EXPLANATION.get(log.kind(index), 1) / (1 + place / 6), title)
        return bool(found)

    def _read_errors(self) -> None:
        """Those outside any report. The later ones are likelier to be what ended the run."""
        log = self._log
        errors = {index for index in self.alarms if log.kind(index) in ERRORS}
        errors.update(self._end_of_traceback(index) for index in self.alarms if _TRACEBACK in log.text(index))
        later_wordings: set[str] = set()
        for index in sorted(errors - self.title_of.keys(), reverse=True):
            kind = log.kind(index)
            survived = index < log.last_success and not _CRASH.match(log.text(index))
            likelihood = _SURVIVED.get(kind, 0.2) if survived else 1.0
            if kind is not LineKind.DIAGNOSTIC:
                later = len(later_wordings)
                if log.weight(index) < 1:  # The step went on to succeed.
                    likelihood /= 1 + later
                else:
                    likelihood *= 1 / (1 + later / 25) if survived else max(0.5, 1 - later / 60)
                likelihood *= 0.5 if log.routine[index] else 1
                later_wordings.add(wording(log.text(index)))
            self._find(index, likelihood * self._directness(index))
        for index in self.alarms:
            if EXHAUSTION.search(log.text(index)) and log.kind(index) not in (LineKind.SUCCESS, LineKind.SOURCE):
                self._find(index, 0.5 if log.routine[index] else 1)

    def _read_unknown_reports(self) -> None:
        """An error that ends in a colon, or that many reports open with, only leads to the cause on the next lines."""
        log = self._log
        loud = (index for index in self.alarms if log.kind(index) is LineKind.TROUBLE and log.loudness[index] > 1)
        openers = {index: _EXPLANATION * log.weight(index) for index in loud if index > log.last_success} | self.causes
        phrases = {index: without_places(log.text(index)) for index in openers}
        copies = Counter(phrases.values())
        for index in (index for index, likelihood in openers.items() if likelihood >= 0.2):
            likelihood, below = openers[index] / log.weight(index), log.neighbours(index, 1, 8)
            if phrases[index].rstrip().endswith(":"):
                self._explain(below, 0.9 * likelihood, self.title_of.get(index), most=2)
            elif copies[phrases[index]] > 2 and not log.routine[index]:
                self._explain(below, _EXPLANATION * likelihood, self.title_of.get(index), most=5)

    def _end_of_traceback(self, start: int) -> int:
        """Python's exception is the first line that is not indented below `Traceback`."""
        log = self._log
        deeper = log.text(start).partition(_TRACEBACK)[0] + " "
        deeper = deeper if deeper.isspace() or deeper.startswith("E ") else " "
        below = range(start + 1, min(start + _LONGEST_REPORT_LINES, log.size))
        return next((index for index in below if not log.text(index).startswith(deeper)), start)

    def _directness(self, index: int) -> float:
        """1 for an error that gives a cause. Less for one that wraps another, or that continues the line above."""
        log = self._log
        text = log.text(index)
        if text.startswith("E  ") and log.text(index - 1).startswith("E  "):
            return 0.7 if REASON.search(text) else 0.3
        if log.kind(index) is LineKind.LOGGED_ERROR:
            introduces = log.kind(index + 1) is LineKind.EXCEPTION or _TRACEBACK in log.text(index + 1)
            return 0.6 if introduces else 1
        below = range(index + 1, index + _LONGEST_REPORT_LINES)
        after_stack = next((near for near in below if not log.text(near).lstrip().startswith(("at ", "... "))), index)
        return 0.6 if log.text(after_stack).lstrip().startswith("Caused by") else 1
