"""Rates the lines of a log by how much they say about why it failed.

A priority of 1 is a cause, 0.5 the name of a failed test, 0.1 a detail. Findings are rated first, then lose priority
for repeating a better one, and then lend some to the lines around them.
"""

import math
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from itertools import islice, takewhile

from token_budget.core.progress import checkpoint
from token_budget.excerpts.logs.lines import (
    ERRORS,
    EXHAUSTION,
    REASON,
    LineKind,
    counts_failures,
    message_in,
    name_in,
    untagged,
    without_places,
    wording,
)
from token_budget.excerpts.logs.log import BOUNDARIES, Log
from token_budget.excerpts.logs.rarity import FREQUENT_LINES

CAUSE = 1.0
ESSENTIAL = 0.4
"""Lines are shortened to make room for all of this priority."""

_VERDICT = 3.0
_EXIT = 0.8
_TITLE = 0.5
_EXPLANATION = 0.6
_LEAD_UP = 0.36
_TROUBLE = 0.1
_WARNING = 0.035
_SURVIVED = {LineKind.DIAGNOSTIC: 0.9, LineKind.EXCEPTION: 0.22, LineKind.LOGGED_ERROR: 0.05}
"""The priority of an error after which tests went on passing. Tests that pass log errors too."""
_SAME_CAUSE = 0.06
"""The share of its priority that a cause keeps if another test failed with it too."""

_LONGEST_REPORT_LINES = 400
_RECURRING_SHOWN = {LineKind.DIAGNOSTIC: 8}
_MESSAGES = (LineKind.PLAIN, LineKind.LOCATED, LineKind.TROUBLE, LineKind.COMPARISON, *ERRORS)
_SHARE_AS_CONTEXT = dict.fromkeys((*_MESSAGES, LineKind.TITLE, LineKind.TALLY, LineKind.EXIT), 1.0) | {
    LineKind.SOURCE: 0.4,
    LineKind.COMMAND: 0.3,
    LineKind.WARNING: 0.25,
    LineKind.CHATTER: 0.2,
}
_LIBRARY = re.compile(
    r"node_modules|(?:site|dist)-packages|node:|/lib/(?:python|ruby)|/rustc/|/pkg/mod/|/go[\w./-]*/src/(?:runtime|testing)/"
    r"|\bat (?:java|jdk|sun|junit|scala|kotlin|System|org\.(?:junit|apache\.maven|gradle|hamcrest|codehaus))\b|<frozen"
)
_HAS_LINE_NUMBER = re.compile(r"(?::|line )\d")
_ROW_OF_FILE = re.compile(r" +\d+:\d+ ")  # ESLint names the file once, above its rows.
_QUOTED_NAME = re.compile(r"""[`'‘"]([A-Za-z_][\w:.]{3,})['’`"]""")
_FILE_AND_LINE = re.compile(r"(?<![\w-])([\w-]+\.\w+)[:(]\[?\d+")
_FAMILY = re.compile(r"[^_/\[\s\d]*")
_WITHOUT_CASE = re.compile(r"[^/\[]*")
_TRACEBACK = "Traceback ("


class Failures:
    """Reads only about `most` alarming lines and their neighbours, so its work does not grow with the log."""

    def __init__(self, log: Log, most: int) -> None:
        self._log = log
        self.priorities: dict[int, float] = {}
        self.findings: dict[int, float] = {}
        """The lines that say why something failed, each with its priority before repeats are discounted."""
        self.titles: dict[int, str] = {}
        """The lines that name a failed test, with that name."""
        self._title_of: dict[int, int] = {}
        self._tests_saying: dict[str, set[str | None]] = {}
        self._wordings: Counter[object] = Counter()
        self._alarms = alarms = log.alarms_to_read(most)
        self.titles = {index: name_in(log.text(index)) for index in alarms if log.kind(index) is LineKind.TITLE}
        reach = min(_LONGEST_REPORT_LINES, max(16, 8 * most // (1 + len(self.titles))))
        explained = {title for title in self.titles if self._read_report(title, reach)}
        self.explained_names = {self.titles[title] for title in explained}
        """The tests whose cause is given beside a line that names them."""
        self._read_errors(alarms)
        self._read_unknown_reports(alarms)
        causes = self._discount_repeats(self.findings, 0.25)
        self._rate_titles(explained, causes)
        self._rate_verdicts(alarms)
        if causes or log.is_repetitive:  # In prose and code, words of failure report nothing.
            self._rate_warnings(alarms, causes)
        self._rate_surroundings(causes, alarms)

    def _want(self, index: int, priority: float) -> None:
        self.priorities[index] = max(self.priorities.get(index, 0), priority)

    def _find(self, index: int, priority: float, title: int | None = None) -> None:
        self.findings[index] = max(self.findings.get(index, 0), priority * self._log.weight(index))
        if title is not None:
            self._title_of.setdefault(index, title)

    def _read_report(self, title: int, reach: int) -> bool:
        """Find why a test failed, and tell whether that is said beside this title."""
        checkpoint()
        log = self._log
        report = list(log.neighbours(title, 1, reach))
        if report and report[-1] == title + reach:  # It goes on. Of the rest, only the alarming lines are read.
            later = self._alarms[
                bisect_right(self._alarms, report[-1]) : bisect_right(self._alarms, title + _LONGEST_REPORT_LINES)
            ]
            report += takewhile(lambda index: log.kind(index) not in BOUNDARIES, later)
        raised = [index for index in report if log.kind(index) in (LineKind.EXCEPTION, LineKind.DIAGNOSTIC)]
        raised += (self._raised(index) for index in report[:3] if _TRACEBACK in log.text(index))
        for place, index in enumerate(raised[:60]):
            self._find(
                index, self._depth(index) / (1 if log.kind(index) is LineKind.DIAGNOSTIC else 1 + place / 8), title
            )
        compared = [index for index in report if self._compares(index)]
        for place, index in enumerate(compared[:12]):
            self._find(index, (0.5 if raised else 0.8) / (1 + place // 2 / 2), title)
        logged = (index for index in report if log.kind(index) is LineKind.LOGGED_ERROR and not log.routine[index])
        for place, index in enumerate(islice(logged, 4)):
            self._find(index, (0.45 if REASON.search(log.text(index)) else 0.25) / (1 + place), title)
        if raised or compared:
            if min(raised + compared) > title + 1:  # The message may be the first line, with no word of failure.
                self._explain(title, report[:1], 0.9 if log.text(title).endswith(":") else 0.2)
            return True
        # Some runners print what the test said after its name, and some before.
        return self._explain(title, report, _EXPLANATION) or self._explain(title, log.neighbours(title, -1, 8), 0.55)

    def _explain(self, anchor: int, near: Iterable[int], priority: float, most: int = 3) -> bool:
        """With no word of failure to go by, the first uncommon messages are the likeliest cause."""
        log = self._log
        # A message that hundreds of tests fail with is common, but no more so than failures are.
        most_repeats = max(FREQUENT_LINES, 1.5 * len(self.titles))
        said = (
            index for index in islice(near, 16) if log.kind(index) in _MESSAGES and log.repeats[index] <= most_repeats
        )
        found = list(islice((index for index in said if not log.is_usual(index)), most))
        for place, index in enumerate(found):
            share = (
                1.4 if log.kind(index) is LineKind.LOCATED else 0.5 if log.kind(index) is LineKind.LOGGED_ERROR else 1
            )
            self._find(index, share * priority / (1 + place / 6), anchor if anchor in self.titles else None)
        return bool(found)

    def _read_errors(self, alarms: list[int]) -> None:
        """Those outside the reports of failed tests. The later ones are likelier to be what ended the run."""
        log = self._log
        raised = (self._raised(index) for index in alarms if _TRACEBACK in log.text(index))
        errors = sorted({*raised, *(index for index in alarms if log.kind(index) in ERRORS)}, reverse=True)
        later: set[str] = set()
        for index in errors:
            kind = log.kind(index)
            if index not in self._title_of:
                survived = index < log.last_success
                priority = _SURVIVED.get(kind, 0.2) if survived else CAUSE
                if kind is not LineKind.DIAGNOSTIC:
                    priority *= 1 / (1 + len(later) / 25) if survived else max(0.5, 1 - len(later) / 60)
                    priority *= 0.5 if log.routine[index] else 1
                    later.add(wording(log.text(index)))
                self._find(index, priority * self._depth(index))
        for index in alarms:
            if EXHAUSTION.search(log.text(index)) and log.kind(index) not in (LineKind.SUCCESS, LineKind.SOURCE):
                self._find(index, 0.5 if log.routine[index] else CAUSE)

    def _read_unknown_reports(self, alarms: list[int]) -> None:
        """An error that ends in a colon, or that many reports open with, only leads to the cause."""
        log = self._log
        loud = {index: 0.6 for index in alarms if log.kind(index) is LineKind.TROUBLE and log.loudness[index] > 1}
        openers = {index: priority * log.weight(index) for index, priority in loud.items() if index > log.last_success}
        openers |= self.findings
        phrases = {index: without_places(log.text(index)) for index in openers}
        copies = Counter(phrases.values())
        for index, priority in openers.items():
            leads_on = phrases[index].rstrip().endswith(":")
            if priority >= 0.2 and (leads_on or (copies[phrases[index]] > 2 and not log.routine[index])):
                priority = priority / log.weight(index) * (0.9 if leads_on else _EXPLANATION)
                self._explain(
                    self._title_of.get(index, index), log.neighbours(index, 1, 8), priority, 2 if leads_on else 5
                )

    def _compares(self, index: int) -> bool:
        """Some runners list passing tests with a dash, like the lines of a diff."""
        log = self._log
        return log.kind(index) is LineKind.COMPARISON and not log.is_usual(index)

    def _raised(self, traceback: int) -> int:
        """The line that ends a Python traceback: the first that is not indented below it."""
        log = self._log
        deeper = log.text(traceback).partition(_TRACEBACK)[0] + " "
        deeper = deeper if deeper.isspace() or deeper.startswith("E ") else " "
        below = range(traceback + 1, min(traceback + _LONGEST_REPORT_LINES, log.size))
        return next((index for index in below if not log.text(index).startswith(deeper)), traceback)

    def _depth(self, index: int) -> float:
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

    def _discount_repeats(self, priorities: dict[int, float], exponent: float) -> list[int]:
        """Rate these lines, with less for each that repeats the message or wording of a better one. Best first."""
        rated = {}
        for index in sorted(priorities, key=lambda index: (-round(priorities[index], 2), index)):
            rated[index] = priorities[index] * self._novelty(index, exponent)
            self._want(index, rated[index])
        return sorted((index for index in rated if rated[index]), key=lambda index: -rated[index])

    def _novelty(self, index: int, exponent: float) -> float:
        """1 for a line unlike those rated so far. The nth with the same wording gets `n ** -exponent`."""
        log = self._log
        text, kind = log.text(index), log.kind(index)
        if kind in (LineKind.DIAGNOSTIC, LineKind.FRAME):  # The same error in another place is another thing to fix.
            message = message_in(text) + (log.text(index + 1) if "-->" in log.text(index + 1) else "")
        else:
            message = without_places(message_in(text)).strip()
        test = self.titles.get(self._title_of.get(index, -1))
        tests = self._tests_saying.setdefault(message, set())
        is_repeat, is_other_test = bool(tests), test and test not in tests
        tests.add(test)
        if is_repeat:
            return _SAME_CAUSE if is_other_test else 0
        words = log.forms[index] if log.routine[index] else wording(text) or message
        groups: list[object] = [words]
        if kind is LineKind.DIAGNOSTIC:  # A flood of them mostly has one cause, and the first are nearest to it.
            place = _FILE_AND_LINE.search(text)
            groups = [wording(text), *((wording(text), part) for part in ((place[0], place[1]) if place else ()))]
            words = groups[0]
        self._wordings.update(groups)
        if log.routine[index] and not test and self._wordings[words] > _RECURRING_SHOWN.get(kind, 1):
            return 0
        return float(math.prod(self._wordings[group] for group in groups) ** -exponent)

    def _rate_titles(self, explained: set[int], causes: list[int]) -> None:
        """Each test is named once: beside its cause if that is new, or else by the id that runs it again.

        A name counts for less if others begin with the same word, and for far less if they are cases of one test.
        """
        log = self._log
        for index in causes:
            if index in self._title_of:
                self._want(self._title_of[index], 0.5 * self.priorities[index])
        beside_news = {title for title in self.titles if self.priorities.get(title, 0) >= 0.15}
        seen: Counter[object] = Counter()
        for title in sorted(
            self.titles, key=lambda n: (n not in beside_news, "::" not in log.text(n), n not in explained, n)
        ):
            name = self.titles[title]
            family, test = ("family", _FAMILY.findall(name)[0]), ("test", _WITHOUT_CASE.findall(name)[0])
            if name in seen:
                share = 0.6 / len(self.titles) ** 0.5
            else:
                seen.update((name, family, test))
                share = seen[family] ** -0.25 / seen[test] ** 0.5
            self._want(title, _TITLE * share * log.weight(title))

    def _rate_verdicts(self, alarms: list[int]) -> None:
        log = self._log
        tallies = [index for index in reversed(alarms) if log.kind(index) is LineKind.TALLY]
        failing = [index for index in tallies if counts_failures(log.text(index))]
        for place, index in enumerate(failing or tallies[:1]):
            self._want(index, (_VERDICT if place < 2 else 0.9 / place) * log.weight(index))
        exits = {index: _EXIT * log.weight(index) for index in alarms if log.kind(index) is LineKind.EXIT}
        self._discount_repeats(exits, 1.5)

    def _rate_warnings(self, alarms: list[int], causes: list[int]) -> None:
        """They come last, unless one names what a cause names, as an implicit declaration does a missing symbol."""
        log = self._log
        names = {name for index in causes[:5] for name in _QUOTED_NAME.findall(log.text(index))}
        rated = {}
        for index in alarms:
            text, kind = log.text(index), log.kind(index)
            if kind in (LineKind.WARNING, LineKind.TROUBLE) and index not in self.findings:
                priority = _TROUBLE if kind is LineKind.TROUBLE or not causes else _WARNING
                priority *= (2 if REASON.search(text) else 1) * (0.3 if index < log.last_success else 1)
                if log.routine[index]:  # One that recurs is worth a line. A mix of common words is not.
                    priority *= 0.5 * log.repeats[index] / log.commonness[index]
                rated[index] = (0.35 if names.intersection(_QUOTED_NAME.findall(text)) else priority) * log.weight(
                    index
                )
        self._discount_repeats(rated, 1 if causes else 0.25)

    def _rate_surroundings(self, causes: list[int], alarms: list[int]) -> None:
        log = self._log
        near: dict[int, float] = {}

        def offer(indexes: Iterable[int], priority: float, halving_lines: float) -> None:
            """Less for each line further on. What says nothing is passed over."""
            telling = (index for index in indexes if log.kind(index) in _SHARE_AS_CONTEXT)
            for distance, index in enumerate(telling):
                share = _SHARE_AS_CONTEXT[log.kind(index)] * (0.15 if log.routine[index] else 1)
                near[index] = max(near.get(index, 0), priority * share / (1 + distance / halving_lines))

        for place, cause in enumerate(causes[:40]):
            scale = self.priorities[cause] / (1 + place / 4) ** 0.5
            after, before = list(log.neighbours(cause, 1, 24)), list(log.neighbours(cause, -1, 8))
            offer(self._continuation(cause), 0.55 * scale, 3)
            offer((index for index in after[:8] if self._compares(index)), 0.5 * scale, 4)
            offer(after[:12], 0.16 * scale, 3)
            offer(before, 0.14 * scale, 2)
            for depth, frame in enumerate(self._own_frames(cause, after, before)):
                near[frame] = max(near.get(frame, 0), 0.4 * scale / (1 + 3 * depth))
            if _ROW_OF_FILE.match(log.text(cause)):
                above = range(cause, max(-1, cause - 10 * _LONGEST_REPORT_LINES), -1)
                self._want(next((n for n in above if not _indentation(log.text(n))), cause), self.priorities[cause])
        exits = [index for index in sorted(alarms) if log.kind(index) is LineKind.EXIT and log.weight(index) == 1]
        exits = [index for index in exits if index > log.last_success]
        for start, stop in [*log.failed_steps, *((0, index) for index in exits[:3])]:
            lead_up = range(stop - 1, max(start, stop - 120) - 1, -1)
            offer((index for index in lead_up if log.weight(index) == 1), _LEAD_UP, 5)
        self._discount_repeats(
            {index: near[index] for index in near.keys() - self.findings.keys() - self.titles.keys()}, 0.7
        )

    def _continuation(self, index: int) -> list[int]:
        """The lines that are indented below this one."""
        log, lines = self._log, []
        depth = _indentation(log.text(index))
        for below in range(index + 1, min(index + 12, log.size)):
            if _indentation(log.text(below)) <= depth and not log.text(below).startswith("> "):
                break
            lines.append(below)
        return lines

    def _own_frames(self, cause: int, after: list[int], before: list[int]) -> list[int]:
        """The nearest places in the project's own code. Python lists them above the error, and others below."""
        log = self._log
        above = [index for index in before if log.text(index).lstrip().startswith("File ")]
        frames = (
            index
            for index in above or after
            if log.kind(index) is LineKind.FRAME or "required from here" in log.text(index)
        )
        own = (index for index in frames if _HAS_LINE_NUMBER.search(log.text(index)))
        return [index for index in own if not _LIBRARY.search(log.text(index))][:3]


def _indentation(line: str) -> int:
    line = untagged(line)
    return len(line) - len(line.lstrip())
