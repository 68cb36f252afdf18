"""Reads the reports of failures in a log: which lines give a cause, which name a test, and which are detail."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from itertools import islice

import numpy as np

from token_budget.core.progress import checkpoint
from token_budget.excerpts.log import FREQUENT_LINES, Log
from token_budget.excerpts.log_lines import LineKind, gist, has_quiet_level, message_in, name_in, without_places
from token_budget.excerpts.numbered import Priorities

_LINES_BEFORE, _LINES_AFTER = 4, 16
_MOST_COPIES = 2  # A runner may repeat a cause in its summary.
_NO_REPORT = (LineKind.SUCCESS, LineKind.TALLY, LineKind.CHATTER, LineKind.FRAME, LineKind.SOURCE)


class UnknownReports:
    """The rare lines around the first `most` alarms that may open a report."""

    def __init__(self, log: Log, alarms: Iterable[int], most: int, *, in_test_run: bool) -> None:
        self._log = log
        openers = (index for index in alarms if self._may_open(index, in_test_run=in_test_run))
        self._reports = [self._around(index) for index in islice(openers, most)]
        self.lines = {index for report in self._reports for index in report}
        self.news = set(filter(log.is_news, self.lines))
        self.own_news = self._unrepeated(self.news, without_places)
        """Not a stock phrase around a place."""
        self.distinct = self._unrepeated(self.lines, gist)
        """Different from other reports' lines in more than names and places."""

    def explained_by(self, causes: Collection[int]) -> set[int]:
        """The lines of the reports that have a cause of their own among these."""
        found = self.distinct.intersection(causes)
        return {index for report in self._reports if found.intersection(report) for index in report}

    def _may_open(self, alarm: int, *, in_test_run: bool) -> bool:
        log = self._log
        if log.kind(alarm) is LineKind.TROUBLE and (in_test_run or has_quiet_level(log.text(alarm))):
            return False
        return not log.routine[alarm] and log.kind(alarm) not in _NO_REPORT

    def _around(self, alarm: int) -> list[int]:
        log = self._log
        near = (*log.neighbours(alarm, -1, _LINES_BEFORE), *log.neighbours(alarm, 1, _LINES_AFTER))
        rare = [index for index in near if not log.routine[index] and not log.opens_as_usual(index)]
        return [alarm, *(index for index in rare if not has_quiet_level(log.text(index)))]

    def _unrepeated(self, indexes: set[int], reduce: Callable[[str], str]) -> set[int]:
        reduced = {index: reduce(self._log.text(index)) for index in indexes}
        copies = Counter(reduced.values())
        return {index for index, text in reduced.items() if copies[text] <= _MOST_COPIES}


CAUSE = 1.0
LESSER_CAUSE = 0.3
"""The least priority of a line that may be the only one to say why something failed."""

_WRAPPING = 0.6
_BY_SIGNS_OF_CAUSE = (0.08, 0.2, 0.5)
_COMPARISON = 0.4
_PASSING_EXCEPTION = 0.29
_TITLE = 0.16
_SECOND_CAUSE = 0.14
_TROUBLE = 0.12
_PASSING_ERROR = 0.06
_DETAIL = 0.04

_RECURRING_ERRORS, _RECURRING_WARNINGS = 30, 3
_LONGEST_REPORT_LINES = 300
_DETAIL_LINES_BEFORE, _DETAIL_LINES_AFTER = 4, 16
_ERRORS = (LineKind.EXCEPTION, LineKind.LOGGED_ERROR)
_UNCLASSED = (LineKind.PLAIN, LineKind.LOCATED, LineKind.TROUBLE)
_ERROR_WITH_MESSAGE = re.compile(r"(?i)(?:error|exception)\b[^:]{0,10}: +\S")
_OWN_FRAME = re.compile(
    r"(?!.*(?:node_modules|site-packages|node:|/lib/python|/rustc/|\bat (?:java|jdk|sun|org\.(?:junit|apache))\b))"
    r".*(?::|line )\d"
)
_TRACEBACK = "Traceback ("
_WORD = re.compile(r"\w+")
_SEPARATOR = re.compile(r"(?::\d*| -| »|^E) +")


class Failures:
    """Looks only at the `most` rarest alarming lines and their neighbours, so its work does not grow with the log."""

    def __init__(self, log: Log, wanted: Priorities, most: int) -> None:
        self._log, self._wanted = log, wanted
        self.causes: dict[int, float] = {}
        """The priority of each line that says why something failed."""
        self._of_a_test: set[int] = set()
        self._recurring: defaultdict[LineKind, dict[int, int]] = defaultdict(dict)
        alarms = self._shortlist(most)
        titles = [index for index in alarms if log.kind(index) is LineKind.TITLE]
        self._report_lines = min(_LONGEST_REPORT_LINES, max(_DETAIL_LINES_AFTER, 20 * most // (1 + len(titles))))
        explained = {index: self._read_test(index) for index in titles}
        in_test_run = sum(explained.values()) >= 3
        for index in alarms:
            if log.kind(index) in _ERRORS and index not in self._of_a_test:
                self._read_error(index, in_test_run=in_test_run)
            elif log.text(index).lstrip().startswith(_TRACEBACK) and log.freshness(raised := self._raised(index)):
                self._note_cause(raised, _PASSING_EXCEPTION if in_test_run else self._priority(raised))
        if log.is_repetitive or len(titles) >= 3:
            suspects = alarms if log.is_repetitive else titles
            self._read_unknown_reports(UnknownReports(log, suspects, most // 4, in_test_run=in_test_run))
        if self.causes or log.is_repetitive:  # In prose and code, words of failure report nothing.
            for index in alarms:
                if log.kind(index) is LineKind.TROUBLE:
                    weight = (0.5 if self.causes else 1) * (1 if log.is_news(index) else 0.1)
                    self._want_by_rarity(index, weight * _TROUBLE, log.text(index))
        self._want_titles(explained)
        self._want_causes()

    def _shortlist(self, most: int) -> list[int]:
        """One alarming line of each of the most repeated forms, then the rarest."""
        log = self._log
        _, firsts, counts = np.unique(log.forms[log.alarms], return_index=True, return_counts=True)
        by_rarity = log.alarms[np.argsort(log.commonness[log.alarms], kind="stable")]
        rarest = np.concatenate([by_rarity[log.loudness[by_rarity] == loudness][:most] for loudness in (2, 1)])
        repeated = log.alarms[firsts[np.argsort(-counts, kind="stable")[: most // 8]]]
        return list(dict.fromkeys([*repeated[log.routine[repeated]].tolist(), *rarest.tolist()]))

    def _read_test(self, title: int) -> bool:
        """Note why the test failed, and tell whether that is said here."""
        checkpoint()
        log = self._log
        report = list(log.neighbours(title, 1, self._report_lines))
        comparisons = [index for index in report if self._compares(index)]
        causes = [index for index in report if log.kind(index) is LineKind.EXCEPTION][:12]
        # What follows a bare progress line may be the next test's output, so distance counts against a line.
        causes = [index for index in causes if index - title <= 3 or log.freshness(index) > 0.2 or self._marked(index)]
        tracebacks = [index for index in report[:3] if log.text(index).lstrip().startswith(_TRACEBACK)]
        causes += map(self._raised, tracebacks)
        causes += self._introduced(title)
        if not causes and not comparisons:
            causes = self._unannounced(title, report)
        causes += [index for cause in causes for index in self._introduced(cause)]
        for index in causes:
            self._of_a_test.add(index)
            self._note_cause(index, self._priority(index))
        said = {word for index in causes for word in _WORD.findall(log.text(index))}
        comparisons = [n for n in comparisons if not said.issuperset(_WORD.findall(log.text(n).split(": ")[-1]))]
        self._want_comparisons(comparisons, _COMPARISON if causes else 2 * _COMPARISON)
        if causes or comparisons:
            self._want_details(min(causes + comparisons), 1)
        return bool(causes or comparisons)

    def _read_error(self, index: int, *, in_test_run: bool) -> None:
        log = self._log
        weight = 1.0
        if in_test_run:  # Tests that pass log errors too.
            weight = _PASSING_EXCEPTION if log.kind(index) is LineKind.EXCEPTION else _PASSING_ERROR
        self._note_cause(index, weight * self._priority(index))
        if log.freshness(index) > 0.2 and weight > _PASSING_ERROR:
            for cause in self._introduced(index):
                self._note_cause(cause, weight)
            if self._explains(index + 1):
                self._note_cause(index + 1, weight / 2)
            after = log.neighbours(index, 1, _DETAIL_LINES_AFTER)
            self._want_comparisons([near for near in after if self._compares(near)], _COMPARISON)
            self._want_details(index, weight)

    def _read_unknown_reports(self, reports: UnknownReports) -> None:
        log = self._log
        if len(reports.news) >= 3:  # Beside these, a line that only says that something failed is no cause.
            for index in self.causes.keys() & (reports.lines - reports.news):
                may_be_empty = index not in self._of_a_test or log.kind(index) is LineKind.TROUBLE
                if may_be_empty and not _ERROR_WITH_MESSAGE.search(log.text(index)):
                    self.causes[index] = min(self.causes[index], _TITLE)
        explained = reports.explained_by([index for index, priority in self.causes.items() if priority >= LESSER_CAUSE])
        for index in sorted(reports.lines):
            signs = (index in reports.own_news) + (index in reports.distinct)
            if log.kind(index) in (*_UNCLASSED, *_ERRORS, LineKind.COMPARISON) and _WORD.search(log.text(index)):
                if index not in explained:
                    self._note_cause(index, _BY_SIGNS_OF_CAUSE[signs])
                elif signs == 2:
                    self._note_cause(index, _SECOND_CAUSE)

    def _explains(self, index: int) -> bool:
        """Whether the line after an error may give its reason."""
        log = self._log
        is_odd = log.is_repetitive and index < log.size and not log.routine[index]
        return is_odd and log.kind(index) in (*_UNCLASSED, LineKind.CHATTER)

    def _compares(self, index: int) -> bool:
        """Some runners list passing tests with a dash, like the lines of a diff."""
        return self._log.kind(index) is LineKind.COMPARISON and not self._log.opens_as_usual(index)

    def _marked(self, index: int) -> bool:
        """pytest's mark on the lines of an exception."""
        return self._log.text(index).startswith("E ")

    def _end_of_stack(self, index: int) -> int:
        """The first line after the frames that follow."""
        below = range(index + 1, index + _LONGEST_REPORT_LINES)
        return next((near for near in below if self._log.kind(near) is not LineKind.FRAME), index)

    def _raised(self, traceback: int) -> int:
        """The line that ends a Python traceback: the first that is not indented below it."""
        log = self._log
        deeper = " " * (log.text(traceback).index(_TRACEBACK) + 1)
        below = range(traceback + 1, min(traceback + _LONGEST_REPORT_LINES, log.size))
        return next((index for index in below if not log.text(index).startswith(deeper)), traceback)

    def _introduced(self, index: int) -> list[int]:
        """The line that a colon leads to, if it has no word of failure itself."""
        log = self._log
        leads = log.text(index).endswith(":") and index + 1 < log.size
        return [index + 1] if leads and log.kind(index + 1) in _UNCLASSED else []

    def _unannounced(self, title: int, report: list[int]) -> list[int]:
        """With no word of failure to go by: the rarest messages that the test printed, or else its first line."""
        log = self._log
        for side in (report, log.neighbours(title, -1, self._report_lines)):
            located = [index for index in side if log.kind(index) is LineKind.LOCATED and log.freshness(index) > 0.5]
            if located := [index for index in located if index not in self._of_a_test]:
                located.sort(key=lambda index: (log.commonness[index], abs(index - title)))
                return located[:1] + [index for index in located[1:3] if not log.routine[index]]
        # A line with tests right below it is the name of their group.
        opening = [index for index in report[:2] if index - title <= 2 and log.kind(index + 1) is not LineKind.SUCCESS]
        said = (index for index in opening if log.kind(index) in (*_UNCLASSED, LineKind.LOGGED_ERROR))
        return [index for index in said if log.freshness(index) > 0.5 and _WORD.search(log.text(index))][:1]

    def _priority(self, index: int) -> float:
        """Of an error, by its place: one that only leads to a deeper cause counts for less."""
        log = self._log
        if self._marked(index):
            return 2 * _DETAIL if self._marked(index - 1) else CAUSE
        introduces = log.kind(index) is LineKind.LOGGED_ERROR and (
            log.kind(index + 1) is LineKind.EXCEPTION or log.text(index + 1).startswith(_TRACEBACK)
        )
        wraps = log.text(self._end_of_stack(index)).lstrip().startswith("Caused by")
        return _WRAPPING if introduces or wraps else CAUSE

    def _note_cause(self, index: int, priority: float) -> None:
        self.causes[index] = max(self.causes.get(index, 0), priority)

    def _want_by_rarity(self, index: int, priority: float, fact: str) -> None:
        """Each of a few lines is worth reading. Of thousands that are alike, one is, unless each failed a test."""
        log = self._log
        freshness = log.freshness(index)
        weight = max(freshness, 0.5) if index in self._of_a_test else freshness / (3 if log.routine[index] else 1)
        self._wanted.want(index, priority * weight, fact)
        if log.repeats[index] > FREQUENT_LINES:
            recurring = self._recurring[log.kind(index)]
            place = recurring.setdefault(log.forms[index], len(recurring))
            if place < (_RECURRING_WARNINGS if log.kind(index) is LineKind.TROUBLE else _RECURRING_ERRORS):
                share = log.repeats[index] / log.commonness[index]
                self._wanted.want(index, priority * share / 4, ("form", log.forms[index]))

    def _want_comparisons(self, indexes: list[int], priority: float) -> None:
        log = self._log
        for index in indexes[:6]:
            # One value may recur in several failures, but the pair seldom does.
            pair = [log.text(near) for near in (index - 1, index, index + 1) if log.kind(near) is LineKind.COMPARISON]
            self._wanted.want(index, 0.75 * priority, log.text(index))
            self._wanted.want(index, 0.4 * priority, (log.text(index), *pair))

    def _want_details(self, cause: int, weight: float) -> None:
        """The nearest frame in the project's own code, and the uncommon lines around."""
        log = self._log
        after = list(log.neighbours(cause, 1, _DETAIL_LINES_AFTER))
        before = list(log.neighbours(cause, -1, _DETAIL_LINES_BEFORE))
        frames = (index for index in after + before if log.kind(index) is LineKind.FRAME)
        if (frame := next((index for index in frames if _OWN_FRAME.match(log.text(index))), None)) is not None:
            self._wanted.want(frame, 1.5 * _DETAIL * weight, log.text(frame))
        for index in before + after:
            if log.kind(index) not in (LineKind.FRAME, *_ERRORS) and _WORD.search(log.text(index)):
                priority = _DETAIL * weight * log.freshness(index) / abs(index - cause) ** 0.5
                self._wanted.want(index, priority / (3 if log.kind(index) is LineKind.SOURCE else 1), log.text(index))

    def _want_titles(self, explained: dict[int, bool]) -> None:
        """Each test is named once: beside its cause, if the log gives one."""
        names = {index: name_in(self._log.text(index)) for index in explained}
        explained_names = {names[index] for index in explained if explained[index]}
        for index, name in names.items():
            if explained[index]:
                self._wanted.want(index, _TITLE, ("test", name))
            # pytest puts the same heading over the output of a test that passed.
            elif name not in explained_names and not self._log.text(index).startswith("_"):
                self._wanted.want(index, _DETAIL, ("test", name))
        for index in self.causes:
            for name in sorted(explained_names.intersection(_WORD.findall(self._log.text(index)))):
                self._wanted.want(index, _TITLE, ("test", name))

    def _want_causes(self) -> None:
        """A runner repeats a cause in its summary, after the test's name. Either line states the same fact."""
        log = self._log
        messages = {index: message_in(log.text(index)) for index in self.causes}
        known = set(messages.values())
        facts = {index: _known_ending(log.text(index), known) or message for index, message in messages.items()}
        variants = Counter(form for form, _ in {(log.forms[index], fact) for index, fact in facts.items()})
        for index, priority in self.causes.items():
            # Words of its own make a line likelier to be the cause than a form that was filled in many times.
            sameness = variants[log.forms[index]] ** (0.5 if priority == _WRAPPING else 0.18)
            self._want_by_rarity(index, priority / sameness, facts[index])
            if index in self._of_a_test:  # Even if another test failed in the same way.
                self._wanted.want(index, priority * _DETAIL / 2)


def _known_ending(line: str, known: set[str]) -> str | None:
    """The shortest known message with which the line ends."""
    endings = (line[separator.end() :] for separator in _SEPARATOR.finditer(line))
    return min((ending for ending in endings if ending in known), key=len, default=None)
