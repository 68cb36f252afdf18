"""A tool call's arguments, parsed or on one line."""

import string

from token_budget.core.json_text import parse_json
from token_budget.core.transcript import Json, Part

_WORD_CHARS = string.ascii_letters + string.digits + "_-./\\:@+"


def arguments_of(call: Part) -> Json:
    """Empty where they are free-form or malformed."""
    if call.arguments is not None:
        return call.arguments
    try:
        parsed = parse_json(call.text)
    except (ValueError, RecursionError):
        return {}
    return parsed if isinstance(parsed, dict) else {}


def brief_call(call: Part, max_chars: int) -> str:
    """The call on one line."""
    arguments = arguments_of(call)
    values = (str(value)[: max_chars * 4] for value in arguments.values() if not isinstance(value, bool))
    return one_line(f"{call.name}({', '.join(values) if arguments else call.text.strip('{}')})", max_chars)


def one_line(text: str, max_chars: int) -> str:
    """Cut short between words, so that no id, number or path is left in half."""
    line = " ".join(text[: max_chars * 4].split())
    if len(line) <= max_chars and len(text) <= max_chars * 4:
        return line
    end = min(max_chars, len(line) - 1)
    if line[end : end + 1] not in _WORD_CHARS:
        return f"{line[:end].rstrip()}…"
    return f"{line[:end].rstrip(_WORD_CHARS).rstrip()}…"
