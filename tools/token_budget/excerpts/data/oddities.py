"""Describes each field of a table, and finds the records that failed or are unlike the rest."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from token_budget.core.progress import checkpoint
from token_budget.excerpts.data.tables import KEY, Column, Fields, Table, Verbatim, minified
from token_budget.excerpts.numbered import CUT
from token_budget.selection.records import id_key

_FAILED, _RARE_VALUE, _OUTLIER, _RARE_FIELD = 10.0, 1.0, 0.9, 0.6
_RARE_SHARE = 0.05
_MOST_LISTED_VALUES = 8
_MOST_STATES, _LONGEST_STATE_CHARS = 40, 30
_MOST_OPTIONAL_FIELDS = 5
_SHOWN_VALUE_CHARS = 50

_BAD_STATE = re.compile(
    r"(?i)(?<!no )(?<!no_)(?:fail|error|\berr(?:\b|image)|fatal|crash|backoff|oomkill|evicted|unhealthy|not ?ready"
    r"|timed?[ _-]?out|denied|reject|declined|abort|cancel|critical|degraded|\bdown\b|\bdead\b"
    r"|unreachable|invalid|exited \([1-9])"
)
_STATE_KEY = re.compile(r"(?i)stat(?:us|e)|phase|result|outcome|conclusion|level|severity|reason|health")
_NAME_KEY = re.compile(r"(?i)name|title|branch|ref|path|file|label|tag|subject|author|url")
_ERROR_KEY = re.compile(
    r"(?i)(?:last_?)?(?:err(?:ors?)?|exception|fail(?:ed|ures?))(?:_?(?:message|msg|count|code|reason)s?)?"
)
_GOOD_KEY = re.compile(r"(?i)(?:is_?)?(?:ok|success(?:ful)?|succeeded|passed|ready|healthy|valid|available)")
_CODE_KEY = re.compile(r"(?i)(?:http_?|response_?)?(?:status|(?:status_?)?code)")
_EXIT_KEY = re.compile(r"(?i)(?:exit|return)_?(?:code|status)")
_NOTHING = ("", "none", "null", "false", "0", "[]", "{}", '""', "-", "<none>", "n/a")


@dataclass(frozen=True)
class Oddities:
    id_path: str | None
    """The field that tells the records apart."""
    descriptions: dict[str, str]
    """Of each field, with the most telling first."""
    failed: list[int]
    odd: list[int]
    """The other records that stand out, the oddest first, and one of each sort before a second of any."""
    reasons: dict[int, Fields]
    """The values that make each of these records stand out."""


def oddities(table: Table) -> Oddities:
    scores: defaultdict[int, float] = defaultdict(float)
    reasons: defaultdict[int, Fields] = defaultdict(list)
    failed: set[int] = set()
    described: list[tuple[float, str, str]] = []
    # Where many fields are optional, it says nothing that a record has or lacks one.
    is_regular = (
        sum(len(column.rows) < table.size for column in table.columns.values())
        <= _MOST_OPTIONAL_FIELDS + len(table.columns) / 4
    )
    has_state = any(_STATE_KEY.search(path.rpartition(".")[2]) for path in table.columns)
    for path, column in table.columns.items():
        checkpoint("Comparing records")
        field = _Field(path, column, table.size, is_regular=is_regular, may_be_state=not has_state)
        interest = 0.1 if field.is_categorical else 0.0
        seen: Counter[Hashable] = Counter()
        for row, value, sort, score in field.oddities():
            if score == _FAILED and _GOOD_KEY.fullmatch(path.rpartition(".")[2]) and _has_finished(table, row):
                continue
            seen[sort] += 1
            scores[row] = max(scores[row], score / seen[sort] ** 0.5) + score / 100
            reasons[row].append((path, value))
            interest = max(interest, score)
            if score == _FAILED:
                failed.add(row)
        described.append(
            (interest * (len(column.rows) > _RARE_SHARE * table.size or interest == _FAILED), path, field.description())
        )
    ranked = sorted(scores, key=lambda row: (-scores[row], row))
    return Oddities(
        _id_path(table),
        {path: text for _, path, text in sorted(described, key=lambda each: -each[0])},
        [row for row in ranked if row in failed],
        [row for row in ranked if row not in failed],
        dict(reasons),
    )


def shown_value(value: Any, most_chars: int = _SHOWN_VALUE_CHARS) -> str:
    """A long one loses its middle, since paths and addresses differ at the end."""
    if not isinstance(value, str):
        return minified(value)
    short = value if len(value) <= most_chars else value[: most_chars // 2] + CUT + value[-most_chars // 2 :]
    return " ".join(short.split()) or '""'


def _has_finished(table: Table, row: int) -> bool:
    """A pod that has done its work is no longer ready, and that is no failure."""
    return any(value in ("Completed", "Succeeded") for _, value in table.fields(row))


def _id_path(table: Table) -> str | None:
    """A field that every record has once and few share, and that is named like an id if any is."""
    complete = {path: column.values for path, column in table.columns.items() if len(column.rows) == table.size}
    unique = [path for path, values in complete.items() if len(set(values[:2_000])) > 0.9 * min(2_000, table.size)]
    if KEY in unique:
        return KEY
    unique.sort(key=lambda path: path.count("."))
    by_name = {path.rpartition(".")[2]: path for path in reversed(unique)}
    name = id_key(reversed(by_name))
    return by_name[name] if name else next(iter(unique), None)


class _Field:
    def __init__(self, path: str, column: Column, size: int, *, is_regular: bool, may_be_state: bool) -> None:
        """`may_be_state` lets a field with any name say that a record failed, as no other is named for that."""
        self._is_regular = is_regular
        self._name, self._column, self._size = path.rpartition(".")[2], column, size
        self._may_be_state = may_be_state and not _NAME_KEY.search(self._name)
        self._counts = Counter(column.values)
        self._rare_count = max(1.0, _RARE_SHARE * len(column.values))
        usual = sum(count for count in self._counts.values() if count > self._rare_count)
        self.is_categorical = usual >= 0.85 * len(column.values)
        self._numbers = _as_numbers(self._counts)

    def description(self) -> str:
        counts, records = self._counts, len(set(self._column.rows))
        share = f" (in {records:,})" if records < self._size else ""
        if len(counts) == 1:
            return ("" if share else "always ") + shown_value(next(iter(counts))) + share
        if self._numbers and len(counts) > _MOST_LISTED_VALUES:
            ends = (end(self._numbers, key=self._numbers.__getitem__) for end in (min, max))
            return " to ".join(map(shown_value, ends)) + share
        if not self.is_categorical and len(counts) > min(_MOST_STATES, len(self._column.values) / 3):
            return f"{len(counts):,} different{share}"
        common = counts.most_common(_MOST_STATES)
        listed = [pair for place, pair in enumerate(common) if place < _MOST_LISTED_VALUES or self._is_failure(pair[0])]
        rest = f", {len(counts) - len(listed):,} more" if len(listed) < len(counts) else ""
        return ", ".join(f"{shown_value(value)} ×{count:,}" for value, count in listed) + rest

    def oddities(self) -> Iterator[tuple[int, Any, Hashable, float]]:
        """Each record that stands out in this field, with its value, what sort of oddity that is, and how much."""
        column = self._column
        judged = self._odd_values()
        records = set(column.rows)
        if self._is_regular and len(records) <= _RARE_SHARE * self._size:
            judged = dict.fromkeys(self._counts, ("present", _RARE_FIELD)) | judged
        elif self._is_regular and 0 < self._size - len(records) <= _RARE_SHARE * self._size:
            absent = Verbatim("(absent)")
            yield from ((row, absent, absent, _RARE_FIELD) for row in range(self._size) if row not in records)
        if judged:
            pairs = zip(column.rows, column.values, strict=True)
            yield from ((row, value, *judged[value]) for row, value in pairs if value in judged)

    def _odd_values(self) -> dict[Any, tuple[Hashable, float]]:
        counts, numbers = self._counts, self._numbers
        judged: dict[Any, tuple[Hashable, float]] = {}
        if self.is_categorical and not (numbers and len(counts) > _MOST_STATES):
            judged = {
                value: (value, _RARE_VALUE / count**0.1) for value, count in counts.items() if count <= self._rare_count
            }
        if numbers:
            repeated = np.repeat(list(numbers.values()), [counts[value] for value in numbers])
            low, high = np.percentile(repeated, (5, 95), method="nearest").tolist()
            reach = 3 * (high - low)
            floor = max(low - reach, 0) if low > 0 else low - reach
            ceiling = high + reach
            for value in (value for value, number in numbers.items() if not floor <= number <= ceiling):
                distance = abs(numbers[value] - high) / (reach or 1)
                judged[value] = ("far", _OUTLIER + min(0.5, distance / 100))
        blanks = [value for value in (None, "") if 0 < counts[value] <= self._rare_count]
        judged |= dict.fromkeys(blanks, ("blank", _RARE_FIELD))
        if (
            len(counts) <= _MOST_STATES
            or self.is_categorical
            or _STATE_KEY.search(self._name)
            or _ERROR_KEY.fullmatch(self._name)
        ):
            judged |= {
                value: (value, _FAILED) for value in counts if self._is_failure(value) and counts[value] < self._size
            }
        return judged

    def _is_failure(self, value: Any) -> bool:
        text, name = str(value).lower().strip("\"'"), self._name
        if _ERROR_KEY.fullmatch(name):
            return text not in _NOTHING
        if _GOOD_KEY.fullmatch(name):
            ready, slash, wanted = text.partition("/")  # As in kubectl's `1/2`.
            return text in ("false", "no") or bool(slash and ready != wanted)
        if text.isascii() and text.isdigit():
            return bool(
                (_CODE_KEY.fullmatch(name) and len(text) == 3 and text[0] in "45")
                or (_EXIT_KEY.fullmatch(name) and text != "0")
            )
        is_state = _STATE_KEY.search(name) or (self._may_be_state and len(text) <= _LONGEST_STATE_CHARS)
        return bool(is_state) and bool(_BAD_STATE.search(text))


def _as_numbers(counts: Counter[Any]) -> dict[Any, float]:
    """Empty unless every value that is not blank is a number."""
    try:
        numbers = {value: float(value) for value in counts if value not in (None, "") or type(value) is int}
    except (ValueError, OverflowError):
        return {}
    is_numeric = (
        numbers and not any(type(value) is bool for value in numbers) and np.isfinite(list(numbers.values())).all()
    )
    return numbers if is_numeric else {}
