"""Writes out data within a budget: all of it in a shorter form, or else its shape and the records that matter."""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import cache
from typing import Any

from token_budget.core.calls import one_line
from token_budget.core.markers import counted
from token_budget.excerpts.allowance import Allowance
from token_budget.excerpts.data.oddities import oddities, shown_value
from token_budget.excerpts.data.tables import Dataset, Table, Verbatim, minified
from token_budget.excerpts.numbered import CUT

_FIRST_RECORDS, _ODD_RECORDS = 3, 8
_RECORD_CHARS = (2_500, 800, 300, 160)
"""A longer record is shown by its id and its telling fields. The first limit is used under which the odd ones fit."""
_MOST_LEVELS = 20
_NAME_OR_PLACE = re.compile(
    r"(?i)(?:metadata\.)?name|file(?:_?(?:name|path))?|path|(?:location\.|start\.)?(?:line|row)"
)
_WHITE_SPACE = re.compile(r'("(?:[^"\\]++|\\.)*+")|\s+')
_FRACTION = re.compile(r"(?<=[:,\[])-?\d+(?:\.\d+(?:[eE][-+]?\d+)?|[eE][-+]?\d+)(?=[,\]}])")


def lossless_forms(dataset: Dataset, text: str) -> Iterator[str]:
    """Every value of the text, in fewer tokens."""
    is_json = dataset.format_name.startswith("JSON")
    if is_json and not dataset.outer_lines:
        text = _WHITE_SPACE.sub(r"\1", text)
        yield f"[All of the {dataset.format_name}, without its white space]\n{text}"
        if any(Decimal(repr(float(number))) != Decimal(number) for number in _FRACTION.findall(text)):
            return  # Read as floats, they lost digits.
    elif is_json or dataset.format_name != "YAML" or "#" in text:
        return
    if dataset.tables and all(map(_is_flat, dataset.tables)):
        outer = [] if dataset.outer_json is None else [minified(dataset.outer_json)]
        tables = (line for table in dataset.tables for line in _keys_then_rows(table, is_json=is_json))
        yield "\n".join(
            [f"[All of the {dataset.format_name}, with the keys given once]", *dataset.outer_lines, *outer, *tables]
        )


def _is_flat(table: Table) -> bool:
    return all("[]" not in path and len(set(each.rows)) == len(each.rows) for path, each in table.columns.items())


def _keys_then_rows(table: Table, *, is_json: bool) -> Iterator[str]:
    def cell(value: Any) -> str:
        return value if isinstance(value, Verbatim) or (not is_json and "," not in value) else minified(value)

    cells = {path: dict(zip(each.rows, map(cell, each.values), strict=True)) for path, each in table.columns.items()}
    same = {path: each[0] for path, each in cells.items() if len(each) == table.size and len(set(each.values())) == 1}
    shared = "".join(
        f"; all have {path}={value}" if not place else f", {path}={value}"
        for place, (path, value) in enumerate(same.items())
    )
    yield f"[{_count(table)}, one on each line{shared}]"
    varying = {path: each for path, each in cells.items() if path not in same}
    yield ",".join(varying)
    yield from (",".join(each.get(row, "") for each in varying.values()) for row in range(table.size))


def summary(dataset: Dataset, allowance: Allowance, heading: str) -> str:
    if not dataset.tables:
        opening = "\n".join([f"{heading}[JSON, with its long values and deep levels cut]", *dataset.outer_lines])
        return allowance.fill(lambda size: f"{opening}\n{minified(_pruned(dataset.outer_json, size))}", 400)
    outer = [one_line(line, 200) for line in dataset.outer_lines[:6] + dataset.outer_lines[6:][-6:]]
    if dataset.outer_json is not None:
        sizes = (minified(_pruned(dataset.outer_json, size)) for size in (100, 30, 10, 4, 2, 1))
        outer.append(next((each for each in sizes if allowance.share(1 / 4).fits(each)), CUT))
    views = [
        _TableView(table, dataset.format_name, allowance.share(1 / len(dataset.tables))) for table in dataset.tables
    ]

    def render(size: int) -> str:
        return heading + "\n".join([*(outer if size > 1 else ()), *(view.render(size) for view in views)])

    return allowance.fill(render, max(view.largest_size for view in views))


class _TableView:
    """Size 1 is the count alone and 2 adds the fields. Each further size adds a record, or only its id."""

    def __init__(self, table: Table, format_name: str, allowance: Allowance) -> None:
        self._table, self._format_name = table, format_name
        self._found = found = oddities(table)
        self._ids = table.columns[found.id_path].values if found.id_path else []
        self._fields = self._described_fields(allowance.share(1 / 4))
        room = allowance.share(0.6)
        failed, odd = found.failed[: allowance.budget_tokens], found.odd[:_ODD_RECORDS]
        self._chars = self._longest_record_chars([0, *failed, *odd], room)
        whole = failed
        if self._chars is None:  # Too many have failed, so most get only their id.
            whole = failed[:_ODD_RECORDS] if self._ids else failed
            self._chars = self._longest_record_chars([0, *whole, *odd], room.share(1 / 2))
        # One whole record shows the shape, even where the others must be brief.
        self._sample_chars = min(_RECORD_CHARS[0], allowance.budget_tokens // 2)
        self._order = [(row, True) for row in (*whole[:1], 0, *whole, *odd[:3])]
        self._order += ((row, False) for row in failed[len(whole) :])
        self._order += ((row, True) for row in (*odd, *range(min(_FIRST_RECORDS, table.size)), table.size - 1))
        self._order += ((row, False) for row in found.odd[:200] if self._ids)
        # Where a large share is unusual, the data is just varied, and more of it tells little.
        self._order += ((row, True) for row in (*failed, *found.odd[: 100 * (len(found.odd) < table.size / 10)]))
        self.largest_size = len(self._order) + 3
        self._line = cache(self._line_of)

    def render(self, size: int) -> str:
        table, found = self._table, self._found
        chosen = self._order[: max(0, size - 2)]
        rows = {row for row, is_whole in chosen if is_whole}
        named = {row for row, _ in chosen} - rows
        lines = [f"[{self._format_name}: {_count(table)}, of which {len(rows):,} are below]"]
        if size > 1:
            lines.append(self._fields)
            lines += [f"{table.header_line}: {table.header[: _RECORD_CHARS[1]]}"] if table.header_line else []
        lines += map(self._line, sorted(rows))
        for sort, members in (("failed", found.failed), ("unusual", found.odd)):
            if members and size > 1:
                ids = [shown_value(self._ids[row]) for row in sorted(named.intersection(members))]
                ids += [f"{rest:,} more"] if (rest := len(set(members) - rows - named)) else []
                others = f"; not above{f', by {found.id_path}' if self._ids else ''}: {', '.join(ids)}" if ids else ""
                lines.append(f"[{len(members):,} {sort}{others or ', all above'}]")
        # Names tell what else there is. Numbers do not.
        if size >= self.largest_size and 0 < len(self._ids) <= 1_000 and not str(self._ids[0]).isdigit():
            rest_ids = [shown_value(value) for row, value in enumerate(self._ids) if row not in rows | named]
            lines += [f"[The others, by {found.id_path}] {', '.join(rest_ids)}"] if rest_ids else []
        return "\n".join(lines)

    def _longest_record_chars(self, rows: list[int], room: Allowance) -> int | None:
        if len(rows) > room.budget_tokens / 8:
            return None
        return next((n for n in _RECORD_CHARS if room.fits("\n".join(self._record(row, n) for row in rows))), None)

    def _line_of(self, row: int) -> str:
        chars = self._chars or _RECORD_CHARS[-1]
        return self._record(row, chars if row else max(chars, self._sample_chars))

    def _described_fields(self, allowance: Allowance) -> str:
        described = [f"{one_line(path, 80)}: {text}" for path, text in self._found.descriptions.items()]
        spent = count = 0
        for cost in allowance.costs([f"{each}; " for each in described[:200]]):
            if (spent := spent + int(cost) + 1) > allowance.budget_tokens:
                break
            count += 1
        rest = [f"{len(described) - count:,} more"] if count < len(described) else []
        return f"[Fields] {'; '.join(described[:count] + rest)}"

    def _record(self, row: int, most_chars: int) -> str:
        table, found = self._table, self._found
        source, place = table.source(row), table.place(row)
        reasons = found.reasons.get(row, [])
        if len(source) <= most_chars:
            return f"{place}:\n{source}" if "\n" in source else f"{place}: {source}"
        fields = table.fields(row)
        names = [pair for pair in fields if pair[0] == found.id_path or _NAME_OR_PLACE.fullmatch(pair[0])]
        parts = [f"{path}={shown_value(value, 200)}" for path, value in [*names, *reasons[:6]]]
        room = 0.7 * most_chars - sum(map(len, parts))
        for path, value in sorted(fields, key=lambda pair: pair[0].count(".")):
            if not found.descriptions[path].startswith("always "):
                part = f"{path}={shown_value(value, 80)}"
                if len(part) <= room and part not in parts:
                    parts.append(part)
                    room -= len(part) + 2
        return f"{place}: {', '.join(dict.fromkeys(parts))} {CUT}"


def _count(table: Table) -> str:
    return counted(table.size, "record") + (f" in {one_line(table.name, 100)}" if table.name else "")


def _pruned(data: Any, size: int, level: int = 0) -> Any:
    """Less of each long string, list and object, and less still the deeper it is."""
    if isinstance(data, str):
        return data if len(data) <= 40 + 20 * size else data[: 40 + 20 * size] + CUT
    if not isinstance(data, dict | list) or not data:
        return data
    if size < 1 or level > _MOST_LEVELS:
        return f"{CUT}{counted(len(data), 'item' if isinstance(data, list) else 'key')}{CUT}"
    if isinstance(data, list):
        rest = [f"{CUT}{len(data) - size:,} more"] if len(data) > size else []
        return [_pruned(item, size * 2 // 3, level + 1) for item in data[:size]] + rest
    kept = {key: _pruned(value, size * 2 // 3, level + 1) for key, value in list(data.items())[: 8 * size]}
    return kept | ({CUT: f"{len(data) - len(kept):,} more keys"} if len(kept) < len(data) else {})
