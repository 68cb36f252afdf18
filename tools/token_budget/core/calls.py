"""A tool call's arguments, parsed or on one line."""

from token_budget.core.json_text import parse_json
from token_budget.core.transcript import Json, Part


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
    values = (str(value)[:max_chars] for value in arguments.values() if not isinstance(value, bool))
    return one_line(f"{call.name}({', '.join(values) if arguments else call.text.strip('{}')})", max_chars)


def one_line(text: str, max_chars: int) -> str:
    line = " ".join(text[: max_chars * 4].split())
    return line if len(line) <= max_chars and len(text) <= max_chars * 4 else f"{line[:max_chars]}…"
