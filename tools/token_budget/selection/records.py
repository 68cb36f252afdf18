"""Finds the records in JSON, JSON Lines and YAML, so that text is cut between them and a value stays with its id."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

from token_budget.selection.pieces import split_pieces
from token_budget.selection.sampling import sample_of

LONGEST_RECORD_CHARS = 1_200

_MOST_LEVELS = 8
_LEAST_ITEMS, _LEAST_ENTRIES = 4, 12
_OPENING = re.compile(r"""(?:[^\n]{0,200}\n){0,6}?[ \t]*(?=\{\s*["}]|\[\s*[\[{"])""")
_BETWEEN_VALUES = re.compile(r"[\s,]*")
NEXT_CONTAINER = re.compile(r'[\s,]*(?:"[^"\n]*"\s*:\s*)?(?=[\[{])')
"""What lies between a value and a list or object that follows it."""
_COLON = re.compile(r"\s*:\s*")
# From the surest name of a record's id to the least sure.
_ID_KEYS = tuple(map(re.compile, (r"(?i)_?id|uuid|key|number", r".*(?:[_.-]id|Id|ID)", r"(?i).*name|title|path|sha")))
YAML_LINE = re.compile(r"""( *+(?:- ++)*+)(?:([\w./@$-]++|"[^"]*+"|'[^']*+'):(?: ++|$))?(.*)""")
"""Its indentation with any dashes, its key, and its value."""
_YAML_OPENING = re.compile(r"(?:#.*+\n|(?:---)?[ \t\r]*+\n){0,30}+(?:- )?[\w./-]++:\s")
_DECODER = json.JSONDecoder(strict=False)


class Value(NamedTuple):
    """A JSON value, which is `text[start:stop]`."""

    key: str | None
    """Its name, if it is in an object."""
    data: Any
    start: int
    stop: int


@dataclass(frozen=True)
class Records:
    pieces: list[str] = field(default_factory=list)
    """They join to exactly the text. Each is a whole record, unless the record is very long."""
    heads: list[int] = field(default_factory=list)
    """For each part of a very long record, the piece that holds the record's id, and otherwise -1.

    That piece may come later, and may have a head of its own.
    """


def json_start(text: str) -> int | None:
    """Where JSON opens, at most a few short lines into the text, as after a tool's `Exit code: 0`."""
    opening = _OPENING.match(text)
    return opening.end() if opening else None


def values_from(text: str, position: int) -> Iterator[Value]:
    """The values that follow one another: JSON Lines or the items of a list. Stops at the first thing that is none."""
    while value := _value_at(text, _skip(text, position)):
        yield value
        position = value.stop


def members(text: str, start: int) -> Iterator[Value]:
    """What is directly in the list or object that opens at `start`. In one that was cut off, the whole values."""
    return values_from(text, start + 1) if text[start] == "[" else _fields(text, start + 1)


def id_key(keys: Iterable[str]) -> str | None:
    """The field that most likely tells a record from the others."""
    names = list(keys)
    return next((name for pattern in _ID_KEYS for name in names if pattern.fullmatch(name)), None)


def are_records(sizes: Sequence[int], *, is_list: bool) -> bool:
    """Whether values of these sizes are many of a kind, rather than the fields of one record."""
    return len(sizes) >= (_LEAST_ITEMS if is_list else _LEAST_ENTRIES) and max(sizes) <= sum(sizes) / 2


def yaml_records(lines: Sequence[str]) -> list[range]:
    """The lines of each record, if most of the text is YAML documents, the items of one list or one long mapping."""
    sample = [found for line in sample_of(lines) if line.strip() and (found := YAML_LINE.match(line))]
    unkeyed = [found for found in sample if not (found[2] or "-" in found[1] or found[3].startswith(("#", "---")))]
    # Only an indented line may be free text. A log's `INFO: started` looks like a key, but few lines are indented.
    is_nested = sum(bool(found[1]) for found in sample) > 0.3 * len(sample)
    if not is_nested or len(unkeyed) > 0.4 * len(sample) or sum(not found[1] for found in unkeyed) > len(sample) / 100:
        return []
    starts = [0, *(index + 1 for index, line in enumerate(lines) if line.startswith("---") and index)]
    parts, is_list = [range(*ends) for ends in pairwise([*starts, len(lines)]) if ends[0] < ends[1]], True
    for level in range(_MOST_LEVELS):
        if are_records(list(map(len, parts)), is_list=is_list):
            has_own_keys = len({lines[part.start] for part in parts}) == len(parts)
            return parts if is_list or has_own_keys else []
        if not parts or len(largest := max(parts, key=len)) < len(lines) / 2:
            break
        parts, is_list = _yaml_members(lines, largest[1:] if level else largest)
    return []


def split_records(text: str, longest_chars: int = LONGEST_RECORD_CHARS) -> Records | None:
    """None unless most of the text is JSON, which may be cut off, or YAML records. The rest is split into lines."""
    if (start := json_start(text)) is None:
        return _split_yaml(text, longest_chars) if _YAML_OPENING.match(text) else None
    splitter = _Splitter(text, longest_chars)
    splitter.add_lines(start)
    splitter.add_values(values_from(text, start), level=0)
    splitter.add_unfinished(level=0)
    if splitter.position - start < len(text) / 2:
        return None
    splitter.add_lines(len(text))
    return splitter.records


class _Splitter:
    """Moves through the text once. A piece ends after its comma and line feed."""

    _ENDING = re.compile(r",?(?:[ \t\r]*\n)?")

    def __init__(self, text: str, longest_chars: int) -> None:
        self._text, self._longest_chars = text, longest_chars
        self.records = Records()
        self.position = 0

    def add_lines(self, stop: int) -> None:
        pieces = split_pieces(self._text[self.position : stop])
        self.records.pieces.extend(pieces)
        self.records.heads.extend([-1] * len(pieces))
        self.position = stop

    def add_values(self, values: Iterable[Value], level: int) -> None:
        """Each list item and each nested object is a piece. Neighbouring plain fields share one."""
        fields_from: int | None = None
        for value in values:
            is_nested = isinstance(value.data, dict | list) and bool(value.data)
            if value.stop - value.start > self._longest_chars:
                self._add_long(value, level)
                fields_from = None
                continue
            joins = fields_from is not None and not is_nested and value.stop - fields_from <= self._longest_chars
            if not joins:
                fields_from = None if is_nested or value.key is None else self.position
            self._add_piece(value.stop, joins=joins)

    def add_unfinished(self, level: int) -> None:
        """The whole values inside a list or object that was cut off."""
        if level < _MOST_LEVELS and (opening := NEXT_CONTAINER.match(self._text, self.position)):
            first, start = len(self.records.pieces), self.position
            inside = list(members(self._text, opening.end()))
            self._add_piece(opening.end() + 1)
            self.add_values(inside, level + 1)
            self.add_unfinished(level + 1)
            self._tie_to_id(inside, first, start)

    def _add_long(self, value: Value, level: int) -> None:
        if level >= _MOST_LEVELS or not isinstance(value.data, dict | list) or not value.data:
            self.add_lines(self._end(value.stop))
            return
        first, start = len(self.records.pieces), self.position
        inside = list(members(self._text, value.start))
        self.add_values(inside, level + 1)
        self._add_piece(value.stop, joins=True)
        self._tie_to_id(inside, first, start)

    def _tie_to_id(self, fields: list[Value], first: int, start: int) -> None:
        """Give a head to the pieces of an object, which are those from `first`. That piece begins at `start`."""
        if fields and fields[0].key is not None:
            name = id_key(each.key or "" for each in fields)
            head = self._piece_at(next((each.start for each in fields if each.key == name), start), first, start)
            heads = self.records.heads
            while heads[head] >= 0:  # That piece is itself a part of a nested object.
                head = heads[head]
            heads[first:] = [head if own < 0 and at != head else own for at, own in enumerate(heads[first:], first)]

    def _piece_at(self, offset: int, index: int, start: int) -> int:
        """The piece that holds `offset`, searching from piece `index`, which begins at `start`."""
        while (start := start + len(self.records.pieces[index])) <= offset:
            index += 1
        return index

    def _add_piece(self, stop: int, *, joins: bool = False) -> None:
        piece = self._text[self.position : self._end(stop)]
        self.position += len(piece)
        if joins:
            self.records.pieces[-1] += piece
        else:
            self.records.pieces.append(piece)
            self.records.heads.append(-1)

    def _end(self, stop: int) -> int:
        ending = self._ENDING.match(self._text, stop)
        return ending.end() if ending else stop


def _yaml_members(lines: Sequence[str], part: range) -> tuple[list[range], bool]:
    """What is directly in this part, and whether those are the items of a list."""
    said = [index for index in part if lines[index].strip() and not lines[index].lstrip().startswith(("#", "---"))]
    if not said:
        return [], False
    margin = " " * (len(lines[said[0]]) - len(lines[said[0]].lstrip(" ")))
    is_list = lines[said[0]].startswith(margin + "- ")
    outermost = (index for index in said if not lines[index].startswith(margin + " "))
    # A list may be indented no further than its key.
    starts = [index for index in outermost if lines[index].startswith(margin + "- ") == is_list]
    return [range(*ends) for ends in pairwise([*starts, part.stop])], is_list


def _split_yaml(text: str, longest_chars: int) -> Records | None:
    lines = split_pieces(text, len(text))
    if not (parts := yaml_records(lines)):
        return None
    records, position = Records(), 0
    for part in [*parts, range(len(lines), len(lines))]:
        records.pieces.extend(lines[position : part.start])
        records.heads.extend([-1] * (part.start - position))
        own, first, position = lines[part.start : part.stop], len(records.pieces), part.stop
        if sum(map(len, own)) <= longest_chars:
            own = ["".join(own)] if own else []
        keys = [(found and found[2]) or "" for found in map(YAML_LINE.match, own)]
        head = first + (keys.index(name) if (name := id_key(keys)) else 0)
        records.pieces.extend(own)
        records.heads.extend(-1 if index == head else head for index in range(first, first + len(own)))
    return records


def _fields(text: str, position: int) -> Iterator[Value]:
    while (key := _value_at(text, _skip(text, position))) and (colon := _COLON.match(text, key.stop)):
        if not (value := _value_at(text, colon.end())):
            return
        yield value._replace(key=str(key.data))
        position = value.stop


def _skip(text: str, position: int) -> int:
    between = _BETWEEN_VALUES.match(text, position)
    return between.end() if between else position


def _value_at(text: str, start: int) -> Value | None:
    if text[start : start + 1] in "]}":  # Far cheaper than the error, which counts the lines before it.
        return None
    try:
        data, stop = _DECODER.raw_decode(text, start)
    except (ValueError, RecursionError):
        return None
    return Value(None, data, start, stop)
