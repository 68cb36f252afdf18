"""Lays a reply out for a person at a terminal."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

from token_budget.core.transcript import Json

_BAR_CELLS = 30
_PAGE_ROWS = 25
_CELL_CHARS = 72
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_TOKEN_SHARES = ("breakdown", "by_kind")
_BELOW_THEIR_ROW = ("removed", "changed", "handles")


def laid_out(reply: Json, paged: str = "", offset: int = 0) -> str:
    """Plain values first, then a section for each list or object."""
    plain = [(_label(name), _cell(name, value)) for name, value in reply.items() if not isinstance(value, dict | list)]
    lines = list(aligned(plain, right=()))
    for name, value in reply.items():
        if isinstance(value, dict | list) and value:
            rest = len(value) - _PAGE_ROWS if name == paged else 0
            shown = value[:_PAGE_ROWS] if isinstance(value, list) and rest > 0 else value
            lines += ["", _label(name).capitalize(), *(f"  {line}".rstrip() for line in _section(name, shown))]
            if rest > 0:
                lines.append(f"  {rest:,} more: use --offset {offset + _PAGE_ROWS}, or --json for all.")
    return "\n".join(lines).lstrip("\n")


def _section(name: str, value: Json | list[Any]) -> Iterator[str]:
    if isinstance(value, dict) and name in _TOKEN_SHARES:
        yield from _table([{"": _label(share), "tokens": tokens} for share, tokens in value.items()])
    elif isinstance(value, dict):
        yield from laid_out({f"{key}_usd" if "_usd" in name else key: item for key, item in value.items()}).splitlines()
    elif all(isinstance(row, dict) for row in value):
        yield from _table(value)
    else:
        yield from (_cell(name, item) for item in value)


def _table(rows: Sequence[Json]) -> Iterator[str]:
    columns = list(dict.fromkeys(name for row in rows for name, value in row.items() if _fits_a_cell(name, value)))
    cells = [[_narrow(_cell(name, row.get(name, ""))) for name in columns] for row in rows]
    if "tokens" in columns:
        most = max(1, *(row.get("tokens", 0) for row in rows))
        for row, line in zip(rows, cells, strict=True):
            line.insert(columns.index("tokens") + 1, "█" * round(_BAR_CELLS * row.get("tokens", 0) / most))
        columns.insert(columns.index("tokens") + 1, " ")
    numbers = [place for place, name in enumerate(columns) if any(type(row.get(name)) in (int, float) for row in rows)]
    heading, *lines = aligned([list(map(_label, columns)), *cells], right=numbers)
    yield heading
    for row, text in zip(rows, lines, strict=True):
        yield text
        for name, value in row.items():
            if not _fits_a_cell(name, value):
                yield from (f"  {detail}" for detail in _details(name, value))


def _fits_a_cell(name: str, value: Any) -> bool:
    is_prose = isinstance(value, list) and any(" " in str(item) for item in value)
    return not (is_prose or isinstance(value, dict) or name in _BELOW_THEIR_ROW)


def _details(name: str, value: Any) -> list[str]:
    """What is too much for a cell, as lines to go below its row."""
    if name in _BELOW_THEIR_ROW:
        return [f"{name}: {_narrow(_cell(name, value))}"]
    lines = list(filter(None, _section(name, value)))
    if isinstance(value, list):
        return lines
    if any(isinstance(item, dict | list) for item in value.values()):
        return [f"{_label(name)}:", *(f"  {line}" for line in lines)]
    return [f"{_label(name)}: {', '.join(' '.join(line.split()) for line in lines)}"]


def aligned(rows: Sequence[Sequence[str]], right: Sequence[int]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        padded = (cell.rjust(widths[at]) if at in right else cell.ljust(widths[at]) for at, cell in enumerate(row))
        yield "  ".join(padded).rstrip()


def _cell(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float) and name.endswith("_usd"):
        return _dollars(value)
    if isinstance(value, int | float):
        return f"{value:,}"
    # A history's text must not be able to drive the terminal.
    return _CONTROL.sub("\ufffd", ",".join(map(str, value)) if isinstance(value, list) else str(value))


def _dollars(amount: float) -> str:
    """To the cent, or to three digits where that is finer."""
    size = abs(amount)
    text = f"{size:,.2f}" if size >= 1 else f"{Decimal(f'{size:.3g}'):f}"
    whole, _, fraction = text.partition(".")
    return f"{'-' * (amount < 0)}${whole}.{fraction:0<2}"


def _narrow(cell: str) -> str:
    return cell if len(cell) <= _CELL_CHARS else f"{cell[: _CELL_CHARS // 2]}…{cell[1 - _CELL_CHARS // 2 :]}"


def _label(name: str) -> str:
    return _CONTROL.sub("\ufffd", name.replace("_usd", "").replace("mtok", "million_tokens").replace("_", " "))
