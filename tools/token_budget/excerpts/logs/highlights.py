"""Writes out what stands out in a text that is not data: a log's failures and ending, or else an outline."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cache, cached_property, partial
from itertools import accumulate

from token_budget.excerpts.allowance import Allowance
from token_budget.excerpts.logs.failures import Failures
from token_budget.excerpts.logs.lines import ERRORS, LineKind, wording
from token_budget.excerpts.logs.log import Log
from token_budget.excerpts.logs.priorities import ESSENTIAL, line_priorities
from token_budget.excerpts.logs.shortening import bare, clipped, speaker_in, tidy, without_bookkeeping, without_prefixes
from token_budget.excerpts.numbered import CUT, GAP_TOKENS, NumberedText, choose, shortlist, shortlist_size
from token_budget.selection.sampling import sample_of

LONGEST_LOG_LINE_CHARS = 8_000
"""A line up to this length is shortened as a whole, so that its telling part can be found."""

_CONTEXT_CHARS = 200
_SHORTENINGS = ((tidy, 500), (without_bookkeeping, 320), (bare, 220), (bare, 160), (bare, 110))
"""From the mildest: what to take from a line, and the length to clip it to."""
_OPENING, _ENDING, _ERROR, _HEADING_PRIORITY = 0.1, 0.05, 0.05, 0.012
_HEADING = re.compile(
    r"(?: *\d+\t)? {0,4}(?:#{1,4}|(?:(?:export|pub|async) )*(?:def|class|func|function|fn|impl|struct)) "
)
_OF_ANY_TEXT = (LineKind.PLAIN, LineKind.TROUBLE, LineKind.COMPARISON, LineKind.NOISE, LineKind.SOURCE)
_DIGITS = re.compile(r"\d+")


class Highlights:
    def __init__(self, numbered: NumberedText) -> None:
        """The text has at least one piece."""
        messages = without_prefixes(numbered.pieces)
        said = [index for index, message in enumerate(messages) if message.strip() or index in numbered.columns]
        self._has_prefixes = bool(said) and messages is not numbered.pieces
        if self._has_prefixes:  # A line that is only a prefix counts as blank.
            numbered, messages = numbered.only(said), [messages[index] for index in said]
        self._numbered = numbered
        self._log = Log(messages if self._has_prefixes else numbered.pieces)

    @cached_property
    def is_log(self) -> bool:
        """Rather than prose, code, markup or anything else that is read from the top."""
        log = self._log
        ending = {log.kind(index) for index in range(max(0, log.size - 30), log.size)}
        if ending & {LineKind.TALLY, LineKind.EXIT} or log.step_commands:
            return True
        sample = sample_of(range(log.size), 300)
        lines, kinds = list(map(log.text, sample)), Counter(map(log.kind, sample))
        if sum(line.lstrip().startswith("<") for line in lines) > len(lines) / 2:
            return False
        if kinds[LineKind.SUCCESS] > len(lines) / 10:
            return True
        if kinds[LineKind.SOURCE] + sum(bool(_HEADING.match(line)) for line in lines) > len(lines) / 25:
            # Compilers quote code too, among their own lines.
            return self._has_prefixes or sum(kinds[kind] for kind in (LineKind.WARNING, *ERRORS)) > len(lines) / 12
        is_plain = sum(kinds[kind] for kind in _OF_ANY_TEXT) >= 0.8 * len(lines)
        return self._has_prefixes or log.is_repetitive or not is_plain or bool(ending.intersection(ERRORS))

    def excerpt(self, allowance: Allowance, heading: str) -> str:
        log, numbered = self._log, self._numbered
        failures = Failures(log, 2 * shortlist_size(allowance))
        priorities = line_priorities(log, failures)
        listed = shortlist(priorities, allowance)
        shown = self._mildest_shortening({index: priorities[index] for index in listed}, failures, allowance)
        notes = _RepeatNotes(log, failures)

        def render(kept: list[int]) -> str:
            before, after = self._speakers(kept), notes.of(kept)
            return heading + numbered.render(kept, lambda n: before.get(n, "") + shown(n) + after.get(n, ""))

        costs = dict(zip(listed, numbered.costs(listed, allowance, shown), strict=True))
        return choose(priorities, costs, render, allowance)

    def outline(self, allowance: Allowance, heading: str) -> str:
        """The opening, the headings and the ending, with any line that reports an error."""
        log, numbered, most = self._log, self._numbered, shortlist_size(allowance)
        causes = Failures(log, most // 8).causes
        # The line above an error may say whose it is, as in a JUnit report.
        priorities = {max(0, index - above): _ERROR * causes[index] for above in (1, 0) for index in causes}
        for index, piece in enumerate(numbered.pieces[: 20 * most]):
            if _HEADING.match(piece):
                priorities[index] = _HEADING_PRIORITY / (2 if piece.startswith(" ") else 1)
        for distance in range(min(log.size, most // 2)):
            for index, priority in ((log.size - 1 - distance, _ENDING), (distance, _OPENING)):
                priorities[index] = max(priorities.get(index, 0), priority / (1 + distance))
        listed = shortlist(priorities, allowance)
        costs = dict(zip(listed, numbered.costs(listed, allowance), strict=True))
        return choose(priorities, costs, lambda kept: heading + numbered.render(kept), allowance)

    def _mildest_shortening(
        self, priorities: Mapping[int, float], failures: Failures, allowance: Allowance
    ) -> Callable[[int], str]:
        """How to show each line so that all the essential ones fit. The very best are shortened least."""
        log, numbered = self._log, self._numbered
        essential = [n for n in sorted(priorities, key=lambda n: -priorities[n]) if priorities[n] >= ESSENTIAL]
        own_words = _own_words({index: log.text(index) for index in essential})
        explained = {failures.titles[title] for title in failures.explained}
        best: set[int] = set()

        def shorten(index: int, level: int) -> str:
            text = log.text(index)
            if index in numbered.columns:
                return text
            if len(explained) > 5 and failures.titles.get(index) in explained and "::" in text and " - " in text:
                return text.partition(" - ")[0] + CUT  # pytest's summary repeats the start of the cause.
            abbreviate, most_chars = _SHORTENINGS[0 if index in best else level]
            if index not in failures.causes and index not in failures.titles:
                most_chars = min(most_chars, _CONTEXT_CHARS)
            return clipped(abbreviate(text), most_chars, own_words.get(index, ()))

        def costs(level: int) -> list[float]:
            return [cost + GAP_TOKENS for cost in numbered.costs(essential, allowance, partial(shorten, level=level))]

        spent = zip(essential, accumulate(costs(0)), strict=True)
        best.update(index for index, tokens in spent if tokens < allowance.budget_tokens / 5)
        room = 0.92 * allowance.budget_tokens
        level = next((level for level in range(len(_SHORTENINGS)) if sum(costs(level)) <= room), None)
        if level is None:  # Where most must go anyway, a few lines that can be read serve better than many stumps.
            level = -1 if sum(costs(-1)) < 1.25 * room else 1
        return cache(partial(shorten, level=level))

    def _speakers(self, kept: Sequence[int]) -> dict[int, str]:
        """The job or container that a line's prefix names, where it is not that of the line shown before."""
        labels, previous = {}, ""
        for index in kept if self._has_prefixes else ():
            speaker = speaker_in(self._numbered.pieces[index].removesuffix(self._log.text(index)))
            if speaker and _DIGITS.sub("", speaker) != previous:
                labels[index], previous = f"{speaker} ", _DIGITS.sub("", speaker)
        return labels


class _RepeatNotes:
    """Says after a line how often the log has it, or how many like it are left out."""

    def __init__(self, log: Log, failures: Failures) -> None:
        self._log, self._titles = log, failures.titles
        self._copies = Counter(log.lines)
        self._wordings = {index: wording(log.text(index)) or log.text(index) for index in failures.causes}
        self._wording_counts = Counter(self._wordings.values())

    def of(self, kept: Sequence[int]) -> dict[int, str]:
        log, notes = self._log, {}
        groups = {index: self._group(index) for index in kept}
        shown_groups, shown_texts = Counter(groups.values()), Counter(map(log.text, kept))
        for index in kept:
            if index in self._titles or log.kind(index) in (LineKind.FRAME, LineKind.SOURCE, LineKind.NOISE):
                continue
            # Popping the counts leaves the note to the first line shown of each.
            hidden = groups[index][1] - shown_groups.pop(groups[index], groups[index][1])
            copies = self._copies[text := log.text(index)]
            if hidden > copies:
                notes[index] = f" [+{hidden:,} similar]"
            elif copies > shown_texts.pop(text, copies) and (groups[index][1] or log.loudness[index]):
                notes[index] = f" [{copies:,} times]"
        titles = [index for index in kept if index in self._titles]
        if titles and len(set(self._titles.values()) - {self._titles[index] for index in titles}) > 1:
            notes[titles[-1]] = " [other failures are left out]"
        return notes

    def _group(self, index: int) -> tuple[Hashable, int]:
        """What the lines like this one share, and their number. That is 0 for a line that is only context."""
        if self._log.routine[index]:
            return self._log.forms[index], int(self._log.repeats[index])
        words = self._wordings.get(index, "")
        return words, self._wording_counts[words]


def _own_words(lines: Mapping[int, str]) -> dict[int, set[str]]:
    """For each line that is mostly the words of others, the few that tell it from them."""
    words = {index: set(line.split()) for index, line in lines.items()}
    counts = Counter(word for each in words.values() for word in each)
    own = {index: {word for word in each if counts[word] <= 2} for index, each in words.items()}
    return {index: each for index, each in own.items() if len(each) < len(words[index]) / 3}
