"""What stands out in a text that is not data: a log's failures, rare lines and ending, or else an outline."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property, partial

import numpy as np

from token_budget.excerpts.allowance import Allowance
from token_budget.excerpts.logs.failures import CAUSE, ESSENTIAL, Failures
from token_budget.excerpts.logs.lines import ERRORS, LineKind, wording
from token_budget.excerpts.logs.log import Log
from token_budget.excerpts.logs.rarity import FREQUENT_LINES
from token_budget.excerpts.logs.shortening import bare, clipped, speaker_in, tidy, without_bookkeeping, without_prefixes
from token_budget.excerpts.numbered import CUT, GAP_TOKENS, NumberedText, choose, shortlist, shortlist_size
from token_budget.selection.sampling import sample_of

LONGEST_LOG_LINE_CHARS = 8_000
"""A line up to this length is shortened as a whole, so that its telling part can be found."""

_ODD_LINE = 0.1
_EDGE = 0.1
_SAMPLE = 0.02
_OUTLINE = 0.012
_LEAST_PRIORITY = 0.01
"""A line of a log that is worth less would only pad the reply."""
_SAMPLED_FORMS = 5
_CONTEXT_CHARS = 200
_SHORTENINGS = ((tidy, 500), (without_bookkeeping, 320), (bare, 220), (bare, 160), (bare, 110))
_HEADING = re.compile(
    r"(?: *\d+\t)? {0,4}(?:#{1,4}|(?:(?:export|pub|async) )*(?:def|class|func|function|fn|impl|struct)) "
)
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
        """Rather than prose, code or anything else that is read from the top."""
        log = self._log
        ending = {log.kind(index) for index in range(max(0, log.size - 30), log.size)}
        if ending & {LineKind.TALLY, LineKind.EXIT} or log.step_commands:
            return True
        sample = sample_of(range(log.size), 300)
        if sum(log.text(index).lstrip().startswith("<") for index in sample) > len(sample) / 2:
            return False  # Markup.
        kinds = Counter(map(log.kind, sample))
        if kinds[LineKind.SOURCE] + sum(bool(_HEADING.match(log.text(index))) for index in sample) > len(sample) / 25:
            return self._has_prefixes or kinds[LineKind.FRAME] + kinds[LineKind.WARNING] > len(sample) / 8
        plain = kinds[LineKind.PLAIN] + kinds[LineKind.TROUBLE] + kinds[LineKind.COMPARISON] + kinds[LineKind.NOISE]
        return self._has_prefixes or log.is_repetitive or plain < 0.8 * len(sample) or bool(ending & set(ERRORS))

    def excerpt(self, allowance: Allowance, heading: str) -> str:
        log, numbered = self._log, self._numbered
        failures = Failures(log, 2 * shortlist_size(allowance))
        has_causes = any(
            failures.priorities[index] >= ESSENTIAL and not log.routine[index] for index in failures.findings
        )
        priorities = dict(failures.priorities)
        for index, priority in (*self._edges(has_causes=has_causes), *self._odd_lines(has_causes=has_causes)):
            priorities[index] = max(priorities.get(index, 0), priority)
        least = _LEAST_PRIORITY * (3 if has_causes or log.step_commands else 1)
        priorities = {index: priority for index, priority in priorities.items() if priority >= least}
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
        priorities = {index: _EDGE * priority / 2 for index, priority in Failures(log, most // 8).findings.items()}
        for index, piece in enumerate(numbered.pieces[: 20 * most]):
            if _HEADING.match(piece):
                priorities[index] = _OUTLINE / (2 if piece.startswith(" ") else 1)
        for distance in range(min(log.size, most // 2)):
            for index, priority in ((log.size - 1 - distance, _EDGE / 2), (distance, _EDGE)):
                priorities[index] = max(priorities.get(index, 0), priority / (1 + distance))
        listed = shortlist(priorities, allowance)
        costs = dict(zip(listed, numbered.costs(listed, allowance), strict=True))
        return choose(priorities, costs, lambda kept: heading + numbered.render(kept), allowance)

    def _edges(self, *, has_causes: bool) -> list[tuple[int, float]]:
        """The command of each failed step and its last line. With nothing else to show, the log's opening too."""
        log = self._log
        edges = [(index, 0.8 * CAUSE) for index in log.step_commands[:5]]
        edges += [
            (stop - 1, 1.5 * CAUSE if log.kind(stop - 1) is not LineKind.COMMAND else _EDGE)
            for _, stop in log.failed_steps
        ]
        if not has_causes and not log.step_commands:
            opening = (index for index in range(min(log.size, 10)) if index < 2 or not log.routine[index])
            edges += [(index, _EDGE / (2 + index)) for index in opening]
        return edges

    def _odd_lines(self, *, has_causes: bool) -> list[tuple[int, float]]:
        """The few rare lines among routine ones, and one sample of each form that fills much of the log."""
        log = self._log
        if not log.is_repetitive:
            return []
        odd = np.flatnonzero(~log.routine)
        priority = _ODD_LINE if not has_causes else _ODD_LINE / 4 if len(odd) < 2 * FREQUENT_LINES else 0
        rarest = odd[np.lexsort((-odd, log.commonness[odd]))[: 500 if priority else 0]].tolist()
        unclassed = (
            index for index in rarest if log.kind(index) in (LineKind.PLAIN, LineKind.CHATTER, LineKind.LOCATED)
        )
        lines = [(index, priority * log.weight(index) * log.repeats[index] ** -0.2) for index in unclassed]
        _, firsts, counts = np.unique(log.forms, return_index=True, return_counts=True)
        common = np.argsort(-counts, kind="stable")[:_SAMPLED_FORMS]
        samples = firsts[common[counts[common] > max(FREQUENT_LINES, log.size / 50)]].tolist()
        return lines + [(index, _SAMPLE * log.weight(index)) for index in samples if not log.loudness[index]]

    def _mildest_shortening(
        self, priorities: Mapping[int, float], failures: Failures, allowance: Allowance
    ) -> Callable[[int], str]:
        """How to show each line so that all the essential ones fit. The very best stay whole."""
        log, numbered = self._log, self._numbered
        best = sorted(priorities, key=lambda index: -priorities[index])
        essential = [index for index in best if priorities[index] >= ESSENTIAL]
        own_words = _own_words({index: log.text(index) for index in essential})

        def shorten(index: int, level: int) -> str:
            if index in numbered.columns:
                return log.text(index)
            abbreviate, most_chars = _SHORTENINGS[0 if index in whole else level]
            if index in failures.titles and "::" in log.text(index) and len(failures.explained_names) > 5:
                name, dash, _ = log.text(index).partition(" - ")  # pytest's summary repeats the start of the cause.
                if dash and failures.titles[index] in failures.explained_names:
                    return name + CUT
            if index not in failures.findings and index not in failures.titles:
                most_chars = min(most_chars, _CONTEXT_CHARS)
            return clipped(abbreviate(log.text(index)), most_chars, own_words.get(index, ()))

        def costs(level: int) -> list[float]:
            return [cost + GAP_TOKENS for cost in numbered.costs(essential, allowance, partial(shorten, level=level))]

        whole: set[int] = set()
        spent = np.cumsum(costs(0))
        whole.update(
            index for index, tokens in zip(essential, spent, strict=True) if tokens < allowance.budget_tokens / 5
        )
        room = 0.92 * allowance.budget_tokens
        level = next((level for level in range(len(_SHORTENINGS)) if sum(costs(level)) <= room), None)
        if level is None:  # Where most must go anyway, a few lines that can be read serve better than many stumps.
            level = len(_SHORTENINGS) - 1 if sum(costs(-1)) < 1.25 * room else 1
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
        self._log = log
        self._copies = Counter(log.lines)
        self._groups: dict[int, object] = {index: wording(log.text(index)) or index for index in failures.findings}
        self._sizes = Counter(self._groups.values())
        self._titles = failures.titles

    def of(self, kept: Sequence[int]) -> dict[int, str]:
        log, notes = self._log, {}
        groups = {
            index: int(log.forms[index]) + 0.5 if log.routine[index] else self._groups.get(index) for index in kept
        }
        shown_groups, shown_texts = Counter(groups.values()), Counter(map(log.text, kept))
        for index in kept:
            text, group = log.text(index), groups[index]
            if index in self._titles or log.kind(index) in (LineKind.FRAME, LineKind.SOURCE, LineKind.NOISE):
                continue
            size = int(log.repeats[index]) if log.routine[index] else self._sizes[group]
            shown, copies = shown_groups.pop(group, 0), self._copies[text]
            if shown and size - shown > copies:
                notes[index] = f" [+{size - shown:,} similar]"
            elif copies > shown_texts.pop(text, copies) and (
                index in self._groups or log.loudness[index] or log.routine[index]
            ):
                notes[index] = f" [{copies:,} times]"
        titles = [index for index in kept if index in self._titles]
        if titles and len(set(self._titles.values()) - {self._titles[index] for index in titles}) > 1:
            notes[titles[-1]] = " [other failures are left out]"
        return notes


def _own_words(lines: Mapping[int, str]) -> dict[int, set[str]]:
    """For each line that is mostly the words of others, the few that tell it from them."""
    words = {index: set(line.split()) for index, line in lines.items()}
    counts = Counter(word for each in words.values() for word in each)
    own = {index: {word for word in each if counts[word] <= 2} for index, each in words.items()}
    return {index: each for index, each in own.items() if len(each) < len(words[index]) / 3}
