"""A text read as a log: which step failed, how common each line is, and what part it plays."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from token_budget.excerpts.logs.lines import LineKind, kind_of
from token_budget.excerpts.logs.rarity import FREQUENT_LINES, rarity
from token_budget.excerpts.logs.shortening import without_bookkeeping
from token_budget.selection.sampling import sample_of

_COMPARED_FORMS = 1_000
_SAMPLED_LINES = 2_000
_SEARCHED_ENDING_LINES = 1_000
_READ_ENDING_LINES = 100
_LEAST_STEP_LINES = 6
_OTHER_STEP, _STEP_SETTINGS = 0.15, 0.02
_NUMBER = re.compile(r"\d+")
_AFTER_OPENING = re.compile(r"(?<=\S)\s.*")
BOUNDARIES = (LineKind.SUCCESS, LineKind.TITLE, LineKind.TALLY)
# GitHub Actions and Azure Pipelines mark every step. Jenkins, GitLab and Travis only show where cleaning up begins.
_STEP_START = ("##[group]Run ", "##[section]Starting", "Post job cleanup")
_STEP_FAILED = "##[error]"
_END_OF_WORK = re.compile(
    r"Build step .* marked build as failure|Running after_script|Uploading artifacts for failed job"
    r"|Cleaning up (?:project directory|file based)|The command .* exited with [1-9]"
)


class Log:
    """Rarity is worked out for every line at once. Kinds are slower, so only the lines asked about get one."""

    def __init__(self, lines: Sequence[str]) -> None:
        self.size = len(lines)
        self.lines = lines
        self._kinds: dict[int, LineKind] = {}
        self._routine_kinds: dict[int, LineKind] = {}
        overall = rarity(lines)
        self.forms, self.repeats, self.commonness = overall.forms, overall.repeats, overall.commonness
        self.loudness = overall.loudness
        self._alarms = np.flatnonzero(self.loudness)
        if len(self._alarms):
            self._compare_alarms()
            # A mild word such as `missing` does not make news of a line whose every word is common.
            self.commonness = np.maximum(self.commonness, overall.rarest_word_lines * (self.loudness == 1))
        self.routine = self.commonness > FREQUENT_LINES
        self.is_repetitive = bool(self.routine.mean() > 0.6)
        """As logs and tables are, and prose and code are not."""
        self._weights = np.full(self.size, _OTHER_STEP)
        self.step_commands: list[int] = []
        """The lines that open the failed steps."""
        self.failed_steps = self._marked_steps() or [(0, self._end_of_work())]
        """The start and stop of each. In a log without steps, all of it."""
        for start, stop in self.failed_steps:
            self._weights[start:stop] = np.where(self._weights[start:stop] == _STEP_SETTINGS, _STEP_SETTINGS, 1)

    def text(self, index: int) -> str:
        """Empty beyond either end."""
        return self.lines[index] if 0 <= index < self.size else ""

    def kind(self, index: int) -> LineKind:
        if index not in self._kinds:
            self._kinds[index] = kind_of(self.text(index))
        return self._kinds[index]

    def weight(self, index: int) -> float:
        """1 in a step that failed, and far less elsewhere."""
        return float(self._weights[index])

    @cached_property
    def last_success(self) -> int:
        """The last test that passed, or -1 if there is none near the end."""
        start, stop = self.failed_steps[-1]
        ending = range(stop - 1, max(start, stop - _SEARCHED_ENDING_LINES) - 1, -1)
        return next((index for index in ending if self.kind(index) is LineKind.SUCCESS), -1)

    def alarms_to_read(self, most: int) -> list[int]:
        """In order: the end of each failed step, and of the lines with a word of failure the rarest, the first,
        the last, and one of each recurring form."""
        alarms = self._alarms
        ranked = alarms[np.lexsort((-alarms, self.commonness[alarms], -self._weights[alarms]))]
        chosen = [ranked[self.loudness[ranked] == loudness][:most] for loudness in (2, 1)]
        chosen += (np.arange(max(start, stop - _READ_ENDING_LINES), stop) for start, stop in self.failed_steps)
        in_failed_steps = alarms[self._weights[alarms] == 1]
        chosen += (in_failed_steps[self.loudness[in_failed_steps] == 2][: most // 8], in_failed_steps[-most // 4 :])
        _, firsts, counts = np.unique(self.forms[alarms], return_index=True, return_counts=True)
        chosen.append(alarms[firsts[np.argsort(-counts, kind="stable")[: most // 8]]])
        return sorted(set(np.concatenate(chosen).tolist()))

    def is_usual(self, index: int) -> bool:
        """Whether much of the log opens with the same word or mark, as the lines of passing tests do."""
        return _opening(self.lines[index]) in self._usual_openings

    def compares(self, index: int) -> bool:
        """Some runners list passing tests with a dash, like the lines of a diff."""
        return self.kind(index) is LineKind.COMPARISON and not self.is_usual(index)

    def neighbours(self, index: int, step: int, most: int) -> Iterator[int]:
        """The lines in one direction as far as the next test, but for the chatter that fills the log."""
        for neighbour in range(index + step, max(-1, min(index + step * (most + 1), self.size)), step):
            if self._is_chatter(neighbour):
                continue
            if self.kind(neighbour) in BOUNDARIES or self._weights[neighbour] != self._weights[index]:
                return
            yield neighbour

    def _marked_steps(self) -> list[tuple[int, int]]:
        stops: dict[int, int] = {}
        starts, settings_from = [0], None
        for index in [index for index, line in enumerate(self.lines) if line.startswith(("##[", *_STEP_START))]:
            line = self.lines[index]
            if line.startswith(_STEP_START):
                starts.append(settings_from := index)
            elif line.startswith("##[endgroup]") and settings_from is not None:
                self._weights[settings_from + 1 : index] = _STEP_SETTINGS  # The step's script and environment.
                settings_from = None
            elif line.startswith(_STEP_FAILED):
                stops[len(starts) - 1] = index + 1
        self.step_commands = [starts[step] for step in stops if step]
        steps = []
        for step, stop in stops.items():
            # A step that fails without a word is passing on the result of the one before it.
            is_silent = (self._weights[starts[step] : stop] != _STEP_SETTINGS).sum() < _LEAST_STEP_LINES
            steps.append((starts[max(0, step - 1) if is_silent else step], stop))
        return steps[:3] + steps[3:][-3:]

    def _end_of_work(self) -> int:
        ending = range(max(0, self.size - _SEARCHED_ENDING_LINES), self.size)
        return next((index + 1 for index in ending if _END_OF_WORK.match(self.lines[index])), self.size)

    @cached_property
    def _usual_openings(self) -> set[str]:
        sample = sample_of(self.lines, _SAMPLED_LINES)
        least = max(len(sample) / 4, 5 * FREQUENT_LINES)
        counts = Counter(map(_opening, sample))
        return {opening for opening, count in counts.items() if count > least and not {"0", "#"} & set(opening)}

    def _compare_alarms(self) -> None:
        """With each other only: a failure is rare even if it is told in the words of routine lines."""
        lines = [self.lines[index] for index in self._alarms.tolist()]
        among_alarms = rarity(lines)
        # One message has one form, whichever logger or thread wrote it.
        _, firsts, counts = np.unique(among_alarms.forms, return_index=True, return_counts=True)
        merged = np.arange(len(firsts))
        form_of: dict[str, int] = {}
        for form in np.argsort(-counts, kind="stable")[:_COMPARED_FORMS].tolist():
            message = without_bookkeeping(lines[firsts[form]][:400])
            merged[form] = form_of.setdefault(_NUMBER.sub("0", message), form)
        forms = merged[among_alarms.forms]
        repeats = np.bincount(forms)[forms]
        self.forms[self._alarms] = forms + self.size
        self.repeats[self._alarms] = repeats
        self.commonness[self._alarms] = np.maximum(repeats, among_alarms.commonness)

    def _is_chatter(self, index: int) -> bool:
        if self.repeats[index] <= 5 * FREQUENT_LINES:
            return False
        form = int(self.forms[index])
        if form not in self._routine_kinds:
            self._routine_kinds[form] = self.kind(index)
        return self._routine_kinds[form] is LineKind.CHATTER


def _opening(line: str) -> str:
    return _NUMBER.sub("0", _AFTER_OPENING.sub("", line[:80]))
