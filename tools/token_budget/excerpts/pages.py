"""What counts as a line, and a range of lines exactly as it is, one reply at a time."""

import re

from token_budget.core.errors import InputError, LimitError
from token_budget.core.markers import counted
from token_budget.excerpts.allowance import Allowance

MAX_LINES = 5_000_000

_SPELLED_COLOUR = re.compile(r"\^\[\[[\d;]*+[mK]")  # As `gh run view --log` prints them.
_ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\][^\x07\x1b\n]*+(?:\x07|\x1b\\)|[()]?[0-~])")


def line_ending(text: str) -> str:
    """A line feed, as for grep and editors. Carriage returns end lines only in a text that has no other ending."""
    return "\r" if "\n" not in text and "\r" in text else "\n"


def count_lines(text: str) -> int:
    ending = line_ending(text)
    return text.count(ending) + (bool(text) and not text.endswith(ending))


def displayed_lines(text: str) -> list[str]:
    """The lines without their endings and colours, and with only the last state of a progress bar."""
    if (total := count_lines(text)) > MAX_LINES:
        raise LimitError(f"The text has {total:,} lines, and the limit is {MAX_LINES:,}. Split it.")
    lines = _SPELLED_COLOUR.sub("", _ESCAPE_SEQUENCE.sub("", text)).split(line_ending(text))[:total]
    return [_last_drawn(line) if "\r" in line else line for line in lines]


def _last_drawn(line: str) -> str:
    line = line.rstrip("\r")
    return line[line.rstrip().rfind("\r") + 1 :]


def page(text: str, allowance: Allowance, start_line: int, end_line: int | None, start_column: int) -> str:
    """The range with nothing added. If it is too large: its start, a line feed, and a line that says where to go on."""
    total, ending = count_lines(text), line_ending(text)
    if start_line > max(total, 1):
        raise InputError(f"start_line={start_line} is past the end: the text has {counted(total, 'line')}.")
    if end_line is not None and end_line < start_line:
        raise InputError(f"end_line={end_line} is before start_line={start_line}.")
    rest = text.split(ending, start_line - 1)[-1]
    if start_column > max(1, width := rest.find(ending) + 1 or len(rest)):
        raise InputError(f"start_column={start_column} is past the end of line {start_line} ({width:,} characters).")
    if end_line is not None and end_line < total:
        rest = rest.removesuffix(rest.split(ending, end_line - start_line + 1)[-1])
    rest = rest[start_column - 1 :]
    if allowance.fits(rest):
        return rest

    def first(chars: int) -> str:
        line_start = rest.rfind(ending, 0, chars) + 1
        chars = line_start or chars
        line = start_line + rest.count(ending, 0, chars)
        place = f"start_line={line}" if line_start else f"start_line={line}, start_column={start_column + chars}"
        return f"{rest[:chars]}\n[Cut; {counted(total, 'line')} in all. For the rest, recall with {place}]"

    return allowance.fill(first, min(len(rest) - 1, allowance.most_chars))
