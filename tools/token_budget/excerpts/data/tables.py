"""Reads JSON, JSON Lines, YAML, CSV and aligned columns as tables of records."""

import csv
import json
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import pairwise, zip_longest
from typing import Any

from token_budget.core.progress import checkpoint
from token_budget.selection.records import (
    NEXT_CONTAINER,
    YAML_LINE,
    Value,
    are_records,
    id_key,
    json_start,
    members,
    values_from,
    yaml_records,
)
from token_budget.selection.sampling import sample_of

Fields = list[tuple[str, Any]]
"""A record's plain values by their paths, such as `status.phase` or `ports[].name`."""

Row = tuple[range, Sequence[str]]
"""The indexes of a record's lines, and its cells."""

KEY = "(key)"
"""The path of the name under which an object holds a record."""

_LONGEST_DATA_CHARS = 50_000_000
"""A longer text is read as a log, which takes far less memory."""
_MOST_LEVELS = 12
_MOST_OUTER_CHARS = 2_000
_SAMPLED_ROWS = 100
_LEAST_ROWS = 8
_COLUMN_NAME = re.compile(r"\s*(?:(?:[^\W\d]|[#%@(]|\d+\w*-[A-Za-z])[\w .()/%#+&?'-]{0,60}|\d{4})?\s*")
_HEADER = re.compile(r"\s*(?:[A-Z%#(\d][\w%#/()+.-]*(?: [a-z]+)?\s*)++")
_RULE = re.compile(r"[-+=|: ]*")
_LOG_FIELDS = (
    {"level", "severity", "levelname", "lvl", "log.level", "@level"},
    {"msg", "message", "event", "@message"},
)


@dataclass
class Column:
    """A field's values, and the record that each is from. A record with a list in it may give several."""

    rows: list[int] = field(default_factory=list)
    values: list[Any] = field(default_factory=list)


@dataclass(frozen=True)
class Table:
    size: int
    read_columns: Callable[[], dict[str, Column]]
    fields: Callable[[int], Fields]
    source: Callable[[int], str]
    """A record as the text has it, but for JSON's white space."""
    lines: Callable[[int], range]
    """Its line numbers."""
    place: Callable[[int], str]
    """`LINE`, or `LINE:COLUMN` inside a very long line."""
    name: str = ""
    """The path of the list that holds the records."""
    header_line: int | None = None
    header: str = ""

    @cached_property
    def columns(self) -> dict[str, Column]:
        return self.read_columns()

    def record_at(self, line: int) -> tuple[range, str | None] | None:
        """The lines of the record that holds this line, and the name of its id."""
        row = bisect_right(range(self.size), line, key=lambda row: self.lines(row).start) - 1
        if row < 0 or line not in self.lines(row):
            return None
        paths = sorted((path for path, _ in self.fields(row)), key=lambda path: path.count("."))
        return self.lines(row), id_key(path.rpartition(".")[2] for path in paths if "[]" not in path)


@dataclass(frozen=True)
class Dataset:
    """A text that is data. JSON may hold several tables, or none."""

    format_name: str
    tables: list[Table]
    outer_lines: list[str]
    """What is before and after the data, or around YAML's records."""
    outer_json: Any = None
    """The JSON value, with a note in the place of each table."""


def read_dataset(text: str, lines: Sequence[str]) -> Dataset | None:
    """`text` is `lines` joined."""
    if not 0 < len(text) <= _LONGEST_DATA_CHARS:
        return None
    if (start := json_start(text)) is not None and (found := _read_json(text, start)):
        return found
    return _read_delimited(lines) or _read_aligned(lines) or _read_yaml(lines)


def minified(data: Any) -> str:
    return json.dumps(data, ensure_ascii=False, separators=(",", ":"))


def _read_json(text: str, start: int) -> Dataset | None:
    values = list(values_from(text, start))
    if not values:
        return _read_cut_json(text, start)
    outer = text[:start] + text[values[-1].stop :]
    if len(outer) > min(_MOST_OUTER_CHARS, len(text) / 4):
        return None
    outer_lines = [line for line in outer.split("\n") if line.strip()]
    if len(values) > 1:
        is_log = isinstance(values[0].data, dict) and all(names & values[0].data.keys() for names in _LOG_FIELDS)
        return None if is_log else Dataset("JSON Lines", [_json_table(text, values, "")], outer_lines)
    tables: list[Table] = []

    def without_tables(value: Value, path: str, level: int) -> Any:
        is_large = value.stop - value.start > len(text) / 7 and isinstance(value.data, dict | list)
        if not is_large or level > _MOST_LEVELS:
            return value.data
        inside, is_list = list(members(text, value.start)), isinstance(value.data, list)
        is_uniform = is_list or len({type(each.data) for each in inside}) <= 2
        if is_uniform and are_records([each.stop - each.start for each in inside], is_list=is_list):
            tables.append(_json_table(text, inside, path))
            return f"…{len(inside):,} records…"
        paths = (
            f"{path}[{place}]" if is_list else f"{path}.{each.key}".lstrip(".") for place, each in enumerate(inside)
        )
        kept = [without_tables(each, inner, level + 1) for each, inner in zip(inside, paths, strict=True)]
        return kept if is_list else {each.key: data for each, data in zip(inside, kept, strict=True)}

    outer_json = without_tables(values[0], "", 0)
    return Dataset("JSON", tables, outer_lines, None if isinstance(outer_json, str) else outer_json)


def _read_cut_json(text: str, start: int) -> Dataset | None:
    """The whole records of the list or object in which the JSON breaks off, as after `head` or a client's limit."""
    for _ in range(_MOST_LEVELS):
        inside = list(members(text, start))
        stop, sizes = inside[-1].stop if inside else start + 1, [each.stop - each.start for each in inside]
        if sum(sizes) > len(text) / 2:
            if not are_records(sizes, is_list=text[start] == "["):
                return None
            line = text.count("\n", 0, stop) + 1
            note = (
                f"[The JSON is cut off or broken in line {line:,} or soon after. Only the records before are counted]"
            )
            return Dataset("JSON", [_json_table(text, inside, "")], [note, *text[stop:].strip().split("\n")[-2:]])
        if not (opening := NEXT_CONTAINER.match(text, stop)):
            return None
        start = opening.end()
    return None


def _json_table(text: str, values: list[Value], name: str) -> Table:
    def fields(row: int) -> Fields:
        key, data = values[row].key, values[row].data
        found: Fields = [] if key is None else [(KEY, key)]
        _flatten(data, "", found, 0)
        return found

    def source(row: int) -> str:
        key, data = values[row].key, values[row].data
        return minified(data) if key is None else minified({key: data})[1:-1]

    line_ends = [found.start() for found in re.finditer("\n", text)]

    def lines(row: int) -> range:
        return range(bisect_left(line_ends, values[row].start) + 1, bisect_left(line_ends, values[row].stop) + 2)

    def place(row: int) -> str:
        column = values[row].start - text.rfind("\n", 0, values[row].start)
        return f"{lines(row).start}:{column}" if column > 200 else str(lines(row).start)

    return Table(len(values), partial(_columns, fields, len(values)), fields, source, lines, place, name)


def _flatten(data: Any, path: str, found: Fields, level: int) -> None:
    if type(data) is dict and data and level < _MOST_LEVELS:
        for key, inner in data.items():
            if type(inner) is dict or type(inner) is list:
                _flatten(inner, f"{path}{key}.", found, level + 1)
            else:
                found.append((path + key, inner))
    elif type(data) is list and level < _MOST_LEVELS and any(type(item) is dict for item in data):
        for item in data:
            _flatten(item, f"{path[:-1]}[].", found, level + 1)
    elif type(data) is list and not path:  # A row without keys.
        found.extend((str(place), _plain(item)) for place, item in enumerate(data))
    else:
        found.append((path[:-1] or "value", _plain(data)))


class Verbatim(str):
    """A value that is shown without quotes: a cell of a table, or a short list."""

    __slots__ = ()


def _plain(data: Any) -> Any:
    return Verbatim(minified(data)) if isinstance(data, dict | list) else data


def _columns(fields: Callable[[int], Fields], size: int) -> dict[str, Column]:
    columns: defaultdict[str, Column] = defaultdict(Column)
    for row in range(size):
        if not row % 10_000:
            checkpoint("Reading records")
        for path, value in fields(row):
            column = columns[path]
            column.rows.append(row)
            column.values.append(value)
    return dict(columns)


def _read_yaml(lines: Sequence[str]) -> Dataset | None:
    if not (parts := yaml_records(lines)):
        return None
    is_mapping = all(line.endswith(":") and "- " not in line for line in (lines[part.start] for part in parts))

    def fields(row: int) -> Fields:
        own = lines[parts[row].start : parts[row].stop]
        return [(KEY, own[0].strip()[:-1]), *_yaml_fields(own[1:])] if is_mapping else list(_yaml_fields(own))

    table = Table(
        len(parts),
        partial(_columns, fields, len(parts)),
        fields,
        lambda row: "\n".join(lines[parts[row].start : parts[row].stop]).removesuffix("\n---"),
        lambda row: range(parts[row].start + 1, parts[row].stop + 1),
        lambda row: str(parts[row].start + 1),
    )
    outer = [*lines[: parts[0].start], *lines[parts[-1].stop :]]
    return Dataset("YAML", [table], [line for line in outer if line.strip()])


def _yaml_fields(lines: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Goes by indentation alone. A line without a key, as in a block of text, is a value of the key above it."""
    parents: list[tuple[int, str]] = []
    for place, line in enumerate(lines):
        if not (found := YAML_LINE.match(line)) or line == "---" or not line.strip():
            continue
        margin, key, value = found.groups()
        while parents and parents[-1][0] >= len(margin):
            parents.pop()
        if place and "-" in margin and parents and not parents[-1][1].endswith("[]."):
            parents[-1] = (parents[-1][0], parents[-1][1][:-1] + "[].")
        path = (parents[-1][1] if parents else "") + (f"{key}." if key else "")
        if key:
            parents.append((len(margin), path))
        if value:
            yield path[:-1] or "value", value


def _read_delimited(lines: Sequence[str]) -> Dataset | None:
    """CSV and its kin, and the tables that Markdown and SQL shells draw with bars."""
    first = next((index for index, line in enumerate(lines[:4]) if not _RULE.fullmatch(line)), 0)
    for delimiter, format_name in (("\t", "TSV"), (",", "CSV"), (";", "CSV"), ("|", "Table")):
        if delimiter not in lines[first]:
            continue
        try:
            names, *sample = (cells for _, cells in _csv_rows(lines[: first + _SAMPLED_ROWS], first, delimiter))
            is_named = all(map(_COLUMN_NAME.fullmatch, names)) and _is_header(names, sample)
            is_terse = len(names) >= 4 and sum(cell.count(" ") for cell in names) < len(names)
            even = sum(len(cells) == len(names) for cells in sample)
            if (is_named or is_terse) and len(names) > 1 and even >= max(_LEAST_ROWS, 0.9 * len(sample)):
                rows = list(_csv_rows(lines, first, delimiter))
                names = [name.strip() for name in names] if is_named else [str(n + 1) for n in range(len(names))]
                return _text_table(format_name, lines, first if is_named else None, names, rows[is_named:])
        except (csv.Error, ValueError):
            continue
    return None


def _csv_rows(lines: Sequence[str], first: int, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(lines[first:], delimiter=delimiter, quoting=csv.QUOTE_NONE if delimiter in "|\t" else 0)
    start = first
    for cells in reader:
        if cells and not (delimiter == "|" and _RULE.fullmatch(lines[start])):
            # Tuples, since the garbage collector would search so many lists again and again.
            yield range(start, first + reader.line_num), tuple(map(str.strip, cells) if delimiter == "|" else cells)
        start = first + reader.line_num


def _read_aligned(lines: Sequence[str]) -> Dataset | None:
    """Columns under a header that is in capitals or underlined, as from `kubectl get`, `ps` and `pip list`."""
    rules = (index for index, line in enumerate(lines[1:6]) if len(line) > 10 and _RULE.fullmatch(line))
    underlined = next(rules, None)
    first = underlined or 0
    header = lines[first]
    if "  " not in header.strip() or (underlined is None and not _HEADER.fullmatch(header[:400])):
        return None
    said = [index for index in range(first + 1, len(lines)) if not _RULE.fullmatch(lines[index])]
    sample = [lines[index] for index in sample_of(said)]
    starts = [found.start() for found in re.finditer(r"(?:^|(?<=  ))\S", header)]
    names = header.split()

    def mostly(holds: Callable[[str], bool]) -> bool:
        return sum(map(holds, sample)) >= max(_LEAST_ROWS, 0.9 * len(sample))

    def by_position(line: str) -> list[str]:
        return [line[start:stop].strip() for start, stop in pairwise([*starts, None])]

    if mostly(lambda line: len(line) > starts[1] and all(line[at - 2 : at] in ("  ", " ", "") for at in starts[1:])):
        names, rows = by_position(header), [(range(index, index + 1), by_position(lines[index])) for index in said]
    elif mostly(lambda line: len(line.split()) >= len(names) - 1 and "  " in line):
        rows = [(range(index, index + 1), lines[index].split(None, len(names) - 1)) for index in said]
    else:
        return None
    is_header = _is_header(names, [cells for _, cells in rows[:_SAMPLED_ROWS]])
    return _text_table("Table", lines, first, names, rows) if is_header else None


def _is_header(names: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    """The first line of a log may look like one, but its words come again below."""
    repeats = sum(bool(name.strip()) and name == cell for row in rows for name, cell in zip(names, row, strict=False))
    return len(set(names)) >= len(names) - 1 and repeats <= len(rows) / 20


def _text_table(
    format_name: str, lines: Sequence[str], header: int | None, names: Sequence[str], rows: Sequence[Row]
) -> Dataset:
    def columns() -> dict[str, Column]:
        every_row, cells = list(range(len(rows))), zip_longest(*(row for _, row in rows), fillvalue="")
        return {name: Column(every_row, list(values)) for name, values in zip(names, cells, strict=False) if name}

    table = Table(
        len(rows),
        columns,
        lambda row: [(name, cell) for name, cell in zip(names, rows[row][1], strict=False) if name],
        lambda row: "\n".join(lines[index] for index in rows[row][0]).rstrip(),
        lambda row: range(rows[row][0].start + 1, rows[row][0].stop + 1),
        lambda row: str(rows[row][0].start + 1),
        header_line=None if header is None else header + 1,
        header="" if header is None else lines[header].rstrip(),
    )
    return Dataset(format_name, [table], [line for line in lines[: header or 0] if not _RULE.fullmatch(line)])
