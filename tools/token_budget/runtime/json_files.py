"""Parses a saved history, which is one JSON value or JSON Lines."""

import codecs
import json
from typing import Any, NamedTuple

from token_budget.core.errors import InputError, LimitError
from token_budget.core.json_text import parse_json
from token_budget.core.progress import checkpoint

MAX_VALUES = 25_000_000
"""A parsed value takes up to 25 times the bytes of its text, so the size of a file does not bound its memory."""

_MAX_EXCESS_TORN_LINES = 1_000
_TOO_DEEP = "nests deeper than the JSON reader's limit of about 1,000 levels."


class Document(NamedTuple):
    value: Any
    """The JSON value, or the list of the lines' values."""
    is_lines: bool = False
    torn_lines: tuple[int, ...] = ()
    """The numbers of the lines that were not JSON, and are left out of `value`."""


def parse_document(data: bytes, source: str) -> Document:
    if not data or data.isspace():
        raise InputError(f"{source} is empty.")
    if len(data) > MAX_VALUES and sum(map(data.count, b"{[,\n")) > MAX_VALUES:
        raise LimitError(f"{source} has more than the limit of {MAX_VALUES:,} brackets, commas and lines. Split it.")
    try:
        return Document(parse_json(data))
    except UnicodeDecodeError as error:
        failure = f"is not UTF-8 text (byte {error.start:,}). Save it as UTF-8."
    except RecursionError:
        raise LimitError(f"{source} {_TOO_DEEP}") from None
    except ValueError as error:
        failure = f"is neither JSON nor JSON Lines: {error}. For plain text, use `files`."
    document = _parse_lines(data, source)
    if len(document.value) < max(1, len(document.torn_lines)):
        raise InputError(f"{source} {failure}")
    return document


def _parse_lines(data: bytes, source: str) -> Document:
    """Each line is decoded on its own, since a log's line can be torn in the middle of a character."""
    if not (encoding := json.detect_encoding(data)).startswith("utf-8"):
        data = data.decode(encoding, "replace").encode()
    values, torn = [], []
    for number, line in enumerate(data.splitlines(), 1):
        if number % 1_000 == 0:
            checkpoint(f"Reading line {number:,}")
        try:
            if line.removeprefix(codecs.BOM_UTF8).strip():
                values.append(parse_json(line))
        except RecursionError:
            raise LimitError(f"Line {number} of {source} {_TOO_DEEP}") from None
        except ValueError:
            torn.append(number)
            if len(torn) > len(values) + _MAX_EXCESS_TORN_LINES:  # It is not JSON Lines at all.
                break
    return Document(values, is_lines=True, torn_lines=tuple(torn))
