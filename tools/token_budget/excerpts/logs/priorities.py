"""Gives each line of a log a priority: 3 for the verdict, 1 for a cause, 0.5 for a test's name, 0.1 for a detail.

A line loses priority for repeating a better one, so that a flood of one error leaves room for the others.
"""

import math
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import pairwise, takewhile

import numpy as np

from token_budget.excerpts.logs.failures import Failures
from token_budget.excerpts.logs.lines import (
    MESSAGES,
    REASON,
    LineKind,
    counts_failures,
    message_in,
    untagged,
    without_places,
    wording,
)
from token_budget.excerpts.logs.log import Log
from token_budget.excerpts.logs.rarity import FREQUENT_LINES
from token_budget.excerpts.logs.stacks import frames_of, is_quoted_by_library_frame, own_frames

ESSENTIAL = 0.4
"""Lines are shortened to make room for all of this priority."""

_VERDICT = 3.0
_LAST_LINE = 1.5
_COMMAND = 0.8
_TITLE = 0.5
_LEAD_UP = 0.36
_UNUSUAL = 0.1
_WARNING = 0.035
_SAMPLE = 0.02
_LEAST, _LEAST_BESIDE_CAUSES = 0.01, 0.03
"""A line that is worth less would only pad the reply."""
_SAME_CAUSE = 0.06
"""The share of its priority that a cause keeps if another test failed with it too."""

_RECURRING_DIAGNOSTICS = 8
_LONGEST_DIFF_LINES = 3_000
_SHARE_AS_CONTEXT = dict.fromkeys((*MESSAGES, LineKind.TITLE, LineKind.TALLY, LineKind.EXIT), 1.0) | {
    LineKind.SOURCE: 0.4,
    LineKind.COMMAND: 0.3,
    LineKind.WARNING: 0.25,
    LineKind.CHATTER: 0.2,
}
_ROW_OF_FILE = re.compile(r" +\d+:\d+ ")  # ESLint names the file once, above its rows.
_IN_DIFF = re.compile(r"[-+ @]")
_QUOTED_NAME = re.compile(r"""[`'‘"]([A-Za-z_][\w:.]{3,})['’`"]""")
_FILE_AND_LINE = re.compile(r"(?<![\w-])([\w-]+\.\w+)[:(]\[?\d+")
_FIRST_WORD = re.compile(r"[^_/\[\s\d]*")
_WITHOUT_CASE = re.compile(r"[^/\[]*")

Rated = Iterator[tuple[int, float]]
"""Lines with a priority each. Of two priorities for one line, the higher holds."""


def line_priorities(log: Log, failures: Failures) -> dict[int, float]:
    """Only of the lines that are worth showing. There is at least one."""
    discount = _RepeatDiscount(log, failures)
    causes = discount.apply(failures.causes.items(), 0.25)
    has_causes = any(priority >= ESSENTIAL and not log.routine[index] for index, priority in causes.items())
    exits = [index for index in failures.alarms if log.kind(index) is LineKind.EXIT]
    rated = [*causes.items(), *_titles(log, failures, causes), *_verdicts(log, failures.alarms)]
    rated += discount.apply(((index, _COMMAND * log.weight(index)) for index in exits), 1.5).items()
    rated += discount.apply(_warnings(log, failures, causes), 1 if causes else 0.25).items()
    near = (*_around_causes(log, causes), *_lead_ups(log, exits))
    others = ((index, each) for index, each in near if index not in failures.causes and index not in failures.titles)
    rated += discount.apply(others, 0.7).items()
    rated += (*_closing_diffs(log), *_edges(log, has_causes=has_causes), *_odd_lines(log, has_causes=has_causes))
    least = _LEAST_BESIDE_CAUSES if has_causes or log.step_commands else _LEAST
    return {index: priority for index, priority in _highest(rated).items() if priority >= least}


class _RepeatDiscount:
    """Remembers the lines rated so far, which must be the better ones."""

    def __init__(self, log: Log, failures: Failures) -> None:
        self._log, self._failures = log, failures
        self._tests_by_message: dict[str, set[str | None]] = {}
        self._counts: Counter[Hashable] = Counter()

    def apply(self, rated: Iterable[tuple[int, float]], exponent: float) -> dict[int, float]:
        """Best first, and without exact repeats. The nth line of a wording keeps `n ** -exponent` of its priority."""
        ranked = sorted(_highest(rated).items(), key=lambda pair: (-round(pair[1], 2), pair[0]))
        kept = [(index, priority * self._novelty(index, exponent)) for index, priority in ranked]
        return {index: priority for index, priority in sorted(kept, key=lambda pair: -pair[1]) if priority}

    def _novelty(self, index: int, exponent: float) -> float:
        log = self._log
        text, kind = log.text(index), log.kind(index)
        if kind in (LineKind.DIAGNOSTIC, LineKind.FRAME):  # The same error in another place is another thing to fix.
            message = message_in(text) + (log.text(index + 1) if "-->" in log.text(index + 1) else "")
        else:
            message = without_places(message_in(text)).strip()
        test = self._failures.titles.get(self._failures.title_of.get(index, -1))
        earlier = self._tests_by_message.setdefault(message, set())
        is_repeat, is_other_test = bool(earlier), test and test not in earlier
        earlier.add(test)
        if is_repeat:
            return _SAME_CAUSE if is_other_test else 0
        groups: list[Hashable] = [log.forms[index] if log.routine[index] else wording(text) or message]
        most_recurring = 1
        if kind is LineKind.DIAGNOSTIC:  # Less again in the same file, and again on the same line.
            words, place = wording(text), _FILE_AND_LINE.search(text)
            groups = [words, (words, place[1]), (words, place[0])] if place else [words]
            most_recurring = _RECURRING_DIAGNOSTICS
        self._counts.update(groups)
        if log.routine[index] and not test and self._counts[groups[0]] > most_recurring:
            return 0
        return float(math.prod(self._counts[group] for group in groups) ** -exponent)


def _highest(rated: Iterable[tuple[int, float]]) -> dict[int, float]:
    return dict(sorted(rated, key=lambda pair: pair[1]))


def _titles(log: Log, failures: Failures, causes: Mapping[int, float]) -> Rated:
    """Each test is named once: beside its cause if that is new, or else by the id that runs it again.

    A name counts for less if others begin with the same word, and for far less if they are cases of one test.
    """
    for_causes = _highest(
        (failures.title_of[n], priority / 2) for n, priority in causes.items() if n in failures.title_of
    )
    yield from for_causes.items()

    def preference(title: int) -> tuple[bool, bool, bool]:
        return for_causes.get(title, 0) < 0.15, "::" not in log.text(title), title not in failures.explained

    seen: Counter[Hashable] = Counter()
    for title in sorted(failures.titles, key=preference):
        name = failures.titles[title]
        word, test = ("word", _FIRST_WORD.findall(name)[0]), ("test", _WITHOUT_CASE.findall(name)[0])
        if name in seen:
            share = 0.6 / len(failures.titles) ** 0.5
        else:
            seen.update((name, word, test))
            share = seen[word] ** -0.25 / seen[test] ** 0.5
        has_place_above = log.kind(title - 1) is LineKind.LOCATED and title - 1 not in failures.causes  # As in Biome.
        yield from ((index, _TITLE * share * log.weight(title)) for index in range(title - has_place_above, title + 1))


def _verdicts(log: Log, alarms: list[int]) -> Rated:
    tallies = [index for index in reversed(alarms) if log.kind(index) is LineKind.TALLY]
    failing = [index for index in tallies if counts_failures(log.text(index))]
    for place, index in enumerate(failing or tallies[:1]):
        yield index, (_VERDICT if place < 2 else 0.9 / place) * log.weight(index)


def _warnings(log: Log, failures: Failures, causes: Mapping[int, float]) -> Rated:
    """They come last, unless one names what a cause names, as an implicit declaration does a missing symbol."""
    names = {name for index in list(causes)[:5] for name in _QUOTED_NAME.findall(log.text(index))}
    for index in failures.alarms:
        text, kind = log.text(index), log.kind(index)
        if kind not in (LineKind.WARNING, LineKind.TROUBLE) or index in failures.causes:
            continue
        priority = _UNUSUAL if kind is LineKind.TROUBLE or not causes else _WARNING
        priority *= (2 if REASON.search(text) else 1) * (0.3 if index < log.last_success else 1)
        if log.routine[index]:  # One that recurs is worth a line. A new mix of common words is not.
            priority *= 0.5 * log.repeats[index] / log.commonness[index]
        yield index, (_LEAD_UP if names.intersection(_QUOTED_NAME.findall(text)) else priority) * log.weight(index)


def _fading(log: Log, indexes: Iterable[int], priority: float, halving_lines: float) -> Rated:
    """Less for each line further on. What says nothing is passed over."""
    telling = (n for n in indexes if log.kind(n) in _SHARE_AS_CONTEXT and not is_quoted_by_library_frame(log, n))
    for distance, index in enumerate(telling):
        share = _SHARE_AS_CONTEXT[log.kind(index)] * (0.15 if log.routine[index] else 1)
        yield index, priority * share / (1 + distance / halving_lines)


def _around_causes(log: Log, causes: Mapping[int, float]) -> Rated:
    for place, cause in enumerate(list(causes)[:40]):
        scale = causes[cause] / (1 + place / 4) ** 0.5
        after, before = list(log.neighbours(cause, 1, 24)), list(log.neighbours(cause, -1, 8))
        yield from _fading(log, _indented_below(log, cause), 0.55 * scale, 3)
        yield from _fading(log, filter(log.compares, after[:8]), 0.5 * scale, 4)
        yield from _fading(log, after[:12], 0.16 * scale, 3)
        yield from _fading(log, before, 0.14 * scale, 2)
        yield from _by_depth(frames_of(log, cause), 0.4 * scale)
        if _ROW_OF_FILE.match(log.text(cause)):
            above = range(cause, max(-1, cause - 4_000), -1)
            yield next((index for index in above if not _indentation(log.text(index))), cause), causes[cause]


def _by_depth(frames: list[list[int]], priority: float) -> Rated:
    return ((index, priority / (1 + 2 * depth)) for depth, lines in enumerate(frames) for index in lines)


def _indented_below(log: Log, cause: int) -> Iterator[int]:
    """Gradle marks such lines with `>` instead."""
    depth, below = _indentation(log.text(cause)), range(cause + 1, min(cause + 12, log.size))
    return takewhile(lambda index: _indentation(log.text(index)) > depth or log.text(index).startswith("> "), below)


def _indentation(line: str) -> int:
    line = untagged(line)
    return len(line) - len(line.lstrip())


def _lead_ups(log: Log, exits: list[int]) -> Rated:
    """Whatever its words, the cause is mostly among the last things that a failed command printed."""
    fatal = [index for index in exits if index > log.last_success and log.weight(index) == 1]
    # One failure makes each enclosing command report its own.
    firsts = [index for before, index in pairwise([-10, *fatal]) if index - before > 5]
    for stop in {*firsts[:2], *firsts[-2:], *(stop for _, stop in log.failed_steps)}:
        above = [index for index in range(stop - 1, max(0, stop - 120) - 1, -1) if log.weight(index) == 1]
        yield from _fading(log, above, _LEAD_UP, 5)
        yield from _by_depth(own_frames(log, above[:20]), _LEAD_UP / 2)


def _closing_diffs(log: Log) -> Rated:
    """A step that ends in a diff has checked formatting or generated code. It needs the files, and what led to it."""
    for start, stop in log.failed_steps:
        ending = range(max(start, stop - _LONGEST_DIFF_LINES), stop)
        files = [index for index in ending if log.lines[index].startswith(("diff -", "Diff in "))]
        if files and sum(not _IN_DIFF.match(log.lines[index]) for index in range(files[-1] + 1, stop)) < 10:
            yield from ((index, _TITLE / (1 + place / 10)) for place, index in enumerate(files))
            yield from _fading(log, range(files[0] - 1, max(start, files[0] - 12), -1), _LEAD_UP, 5)


def _edges(log: Log, *, has_causes: bool) -> Rated:
    """The command of each failed step and its last line. With nothing else to show, the log's opening too."""
    yield from ((index, _COMMAND) for index in log.step_commands[:5])
    for _, stop in log.failed_steps:
        yield stop - 1, _UNUSUAL if log.kind(stop - 1) is LineKind.COMMAND else _LAST_LINE
    if not has_causes and not log.step_commands:
        yield from ((n, _UNUSUAL / (2 + n)) for n in range(min(log.size, 10)) if n < 2 or not log.routine[n])


def _odd_lines(log: Log, *, has_causes: bool) -> Rated:
    """The rare lines among routine ones, and one sample of each form that fills much of the log."""
    if not log.is_repetitive:
        return
    odd = np.flatnonzero(~log.routine)
    if not has_causes or len(odd) < 2 * FREQUENT_LINES:
        priority = _WARNING if has_causes else _UNUSUAL
        for index in odd[np.lexsort((-odd, log.commonness[odd]))[:500]].tolist():
            if log.kind(index) in (LineKind.PLAIN, LineKind.CHATTER, LineKind.LOCATED):
                yield index, priority * log.weight(index) * log.repeats[index] ** -0.2
    _, firsts, counts = np.unique(log.forms, return_index=True, return_counts=True)
    common = np.argsort(-counts, kind="stable")[:5]
    samples = firsts[common[counts[common] > max(FREQUENT_LINES, log.size / 50)]].tolist()
    yield from ((index, _SAMPLE * log.weight(index)) for index in samples if not log.loudness[index])
