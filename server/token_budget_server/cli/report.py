"""`token-budget report`: what all of the clients' conversations cost."""

import argparse
import gc
import json
import os
import shutil
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from token_budget.runtime.workspace import Workspace
from token_budget.spend.report import KEYS, TIME_KEYS, report
from token_budget_server.cli.tables import aligned

_BAR_CELLS = 20
_ROWS_SHOWN = 31
_NAME_CHARS = 44
_MAX_PROCESSES = 4
_PROBLEMS_SHOWN = 5
_PARTS = {
    "cache_read": "Cache reads",
    "cache_write": "Cache writes",
    "fresh_input": "Fresh input",
    "output": "Output",
    "other": "Other",
}
_CAUSES = {"idle": "After idle time", "changed_prefix": "After a changed prefix", "changed_model": "After a new model"}


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.description = "Total the conversations of Claude Code, Cline, Codex, Gemini CLI, OpenCode and Qwen Code."
    when = "a date such as 2026-11-02, a month such as 2026-11, 7d, today, week, month or last month"
    parser.add_argument("--by", type=str.lower, choices=KEYS, default="day", help="Default: day")
    parser.add_argument("--since", default="all", metavar="DAY", help=f"The first local day: {when}")
    parser.add_argument("--until", default="all", metavar="DAY", help="The last local day, included")
    parser.add_argument("--all-rows", action="store_true", help=f"Show more than {_ROWS_SHOWN} rows")
    parser.add_argument("--json", action="store_true", help="Print JSON")
    parser.set_defaults(handler=_run)


def _run(options: argparse.Namespace) -> int:
    found = report(Workspace(), options.by, options.since, options.until, min(os.cpu_count() or 1, _MAX_PROCESSES))
    print(json.dumps(found) if options.json else "\n".join(_lines(found, options.all_rows)))
    gc.freeze()  # Or Python's exit spends a twentieth of a first report collecting the price table.
    return 0


def _lines(found: dict[str, Any], all_rows: bool) -> Iterator[str]:
    if found["rows"]:
        yield from _main_table(found, all_rows)
    else:
        yield "No client's log records any usage" + (" in this period." if found["since"] or found["until"] else ".")
    if found["cost_usd"]:
        yield from _explanation(found)
    notes = [f"{model} is not in the cost. {why}" for model, why in found["unpriced_models"].items()]
    notes += found["problems"][:_PROBLEMS_SHOWN]
    if (more := len(found["problems"]) - _PROBLEMS_SHOWN) > 0:
        notes.append(f"--json lists {more:,} more such problems.")
    yield from _paragraphs("Left out", notes)


def _main_table(found: dict[str, Any], all_rows: bool) -> Iterator[str]:
    by, rows = found["by"], found["rows"]
    shown = rows if all_rows else rows[-_ROWS_SHOWN:] if by in TIME_KEYS else rows[:_ROWS_SHOWN]
    most = max(row["cost_usd"] or 0 for row in shown)

    def cells(name: str, row: dict[str, Any]) -> list[str]:
        cached = f"{row['cache_read_tokens'] / row['input_tokens']:.0%}" if row["input_tokens"] else ""
        cost = (
            "unknown" if row["cost_usd"] is None else _dollars(row["cost_usd"]) + "+" * bool(row["unpriced_requests"])
        )
        return [name, f"{row['requests']:,}", f"{row['input_tokens']:,}", cached, f"{row['output_tokens']:,}", cost]

    table = [[by.capitalize(), "Requests", "Input", "Cached", "Output", "Cost", ""]]
    table += [[*cells(_name(row), row), _bar(row["cost_usd"] or 0, most)] for row in shown]
    yield from _aligned([*table, [*cells("Total", found), ""]])
    if hidden := len(rows) - len(shown):
        yield f"The total includes {hidden:,} {'earlier' if by in TIME_KEYS else 'cheaper'} rows: see --all-rows."
    yield "Costs are API list prices, whatever your subscription."


def _explanation(found: dict[str, Any]) -> Iterator[str]:
    def section(title: str, entries: list[tuple[str, float, float]]) -> Iterator[str]:
        if entries:
            rows = [[f"  {name}", _dollars(usd), f"{share:.0f}%", _bar(share, 100)] for name, usd, share in entries]
            yield from ("", title, *_aligned(rows))

    shares = [(_PARTS[each["part"]], each["cost_usd"], each["percent"]) for each in found["shares"] if each["cost_usd"]]
    yield from section("Where it went", shares)
    if found["side_calls_usd"]:
        yield f"  Claude Code's summaries and side calls are {_dollars(found['side_calls_usd'])} of these."
    misses = [
        (f"{_CAUSES[miss['cause']]} ({miss['requests']:,})", miss["cost_usd"], miss["percent"])
        for miss in found["cache_misses"]
        if miss["requests"]
    ]
    yield from section("Cache misses, beyond what hits would have cost", misses)
    savings = [
        (f"{each['budget_tokens']:,} tokens", each["saved_usd"], each["percent"])
        for each in found["lower_budgets"]
        if each["saved_usd"]
    ]
    yield from section("A lower context budget would have saved", savings)
    if savings:
        yield _wrapped(found["lower_budget_assumptions"], "  ")
    yield from _paragraphs("What to do", found["advice"])


def _paragraphs(title: str, texts: Sequence[str]) -> Iterator[str]:
    if texts:
        yield from ("", title, *(_wrapped(_printable(text), "  - ") for text in texts))


def _wrapped(text: str, start: str) -> str:
    width = max(40, min(shutil.get_terminal_size().columns, 100))
    indents = start, " " * len(start)
    return textwrap.TextWrapper(width, *indents, break_long_words=False, break_on_hyphens=False).fill(text)


def _name(row: dict[str, Any]) -> str:
    if "conversation" in row:
        return _printable(f"{row['key']}  {row['client']}  {os.path.basename(row['project'])[:20]}")  # noqa: PTH119
    name = _printable(row["key"])
    return name if len(name) <= _NAME_CHARS else f"…{name[1 - _NAME_CHARS :]}"


def _printable(text: str) -> str:
    """A name from a log must not be able to drive the terminal."""
    return "".join(char if char.isprintable() else "\ufffd" for char in text)


def _aligned(rows: list[list[str]]) -> Iterator[str]:
    """A name, figures, and a bar."""
    return aligned(rows, right=range(1, len(rows[0]) - 1)) if rows else iter(())


def _bar(amount: float, most: float) -> str:
    return "█" * round(_BAR_CELLS * amount / most) if most else ""


def _dollars(amount: float) -> str:
    return "<$0.01" if 0 < amount < 0.005 else f"{'-' * (amount < 0)}${abs(amount):,.2f}"
