"""Writes out data within a budget: all of it in a shorter form, or else its shape and the records that matter."""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import cache
from typing import Any

from token_budget.core.calls import one_line
from token_budget.core.markers import counted
from token_budget.excerpts.allowance import Allowance
from token_budget.excerpts.data.oddities import oddities, shown_value
from token_budget.excerpts.data.tables import Dataset, Table, Verbatim, minified
from token_budget.excerpts.numbered import CUT

_FIRST_RECORDS, _ODD_RECORDS_WHOLE = 5, 8
_RECORD_CHARS = (2_500, 800, 300, 0)
"""A longer record is shown by its id and its telling fields. The first limit is used under which the odd ones fit."""
_MOST_LEVELS = 20
_WHITE_SPACE = re.compile(r'("(?:[^"\\]++|\\.)*+")|\s+')
_FRACTION = re.compile(r"(?<=[:,\[])-?\d+(?:\.\d+(?:[eE][-+]?\d+)?|[eE][-+]?\d+)(?=[,\]}])")


def lossless_forms(dataset: Dataset, text: str) -> Iterator[str]:
    """Every value of the text, in fewer tokens. The plainer form comes first."""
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
    """Size 1 is the count alone and 2 adds the fields. Each further size adds a record, and the largest every id."""

    def __init__(self, table: Table, format_name: str, allowance: Allowance) -> None:
        self._table, self._format_name = table, format_name
        self._found = found = oddities(table)
        notable = [*found.failed, *found.odd[:_ODD_RECORDS_WHOLE]][: allowance.budget_tokens // 8]
        order = [*notable[:1], 0, *notable, *range(min(_FIRST_RECORDS, table.size)), table.size - 1, *found.odd[:20]]
        self._order = list(dict.fromkeys(order))
        self._fields = self._described_fields(allowance.share(1 / 4))
        room = allowance.share(0.6)
        limits = (
            chars for chars in _RECORD_CHARS if room.fits("\n".join(self._record(row, chars) for row in [0, *notable]))
        )
        chars = next(limits, 0)
        # One whole record shows the shape, even where the others must be brief.
        sample_chars = max(chars, min(_RECORD_CHARS[0], allowance.budget_tokens // 2))
        self._line: Callable[[int], str] = cache(lambda row: self._record(row, chars if row else sample_chars))
        self.largest_size = len(self._order) + 3

    def render(self, size: int) -> str:
        table, found = self._table, self._found
        rows = sorted(self._order[: max(0, size - 2)])
        sorts = (("failed", found.failed), ("unusual", found.odd))
        counts = (
            f"; {len(set(rows).intersection(each)):,} of the {len(each):,} {name}" for name, each in sorts if each
        )
        lines = [f"[{self._format_name}: {_count(table)}. Shown: {len(rows):,}{''.join(counts)}]"]
        if size > 1:
            lines.append(self._fields)
            lines += [f"{table.header_line}: {table.header[: _RECORD_CHARS[1]]}"] if table.header_line else []
        lines += map(self._line, rows)
        if size >= self.largest_size and found.id_path:
            ids = table.columns[found.id_path].values
            if len(ids) <= 1_000 and isinstance(ids[0], str) and not ids[0].isdigit() and len(rows) < len(ids):
                others = (shown_value(value) for row, value in enumerate(ids) if row not in rows)
                lines.append(f"[The others, by {found.id_path}] {', '.join(others)}")
        return "\n".join(lines)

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
        if len(source) <= max(most_chars, 60):
            return f"{place}:\n{source}" if "\n" in source else f"{place}: {source}"
        fields = table.fields(row)
        names = [
            pair for pair in fields if pair[0] == found.id_path or (most_chars and pair[0] in ("name", "metadata.name"))
        ]
        parts = [f"{path}={shown_value(value, 200)}" for path, value in [*names, *reasons[:6]]]
        room = most_chars / 2 - sum(map(len, parts))
        for path, value in sorted(fields, key=lambda pair: pair[0].count(".")):
            if not found.descriptions[path].startswith("always "):
                if (room := room - len(part := f"{path}={shown_value(value, 80)}")) < 0:
                    break
                parts.append(part)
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
