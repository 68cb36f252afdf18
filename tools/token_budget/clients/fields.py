"""Reads the fields of formats that no client promises to keep. A value of the wrong type counts as absent."""

from datetime import UTC, datetime
from typing import Any

from token_budget.core.transcript import Json


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_name(value: object) -> str:
    """An id or a name, in a form that can be stored."""
    return value[:1_000].encode(errors="replace").decode() if isinstance(value, str) else ""


def as_object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def as_objects(value: object) -> list[Json]:
    return [item for item in as_list(value) if isinstance(item, dict)]


def as_count(value: object) -> int:
    """A program that rewrote the log may have made 900 into 900.0 or "900"."""
    if isinstance(value, (int, float)):
        return int(value) if 0 < value < 10**15 else 0
    return int(value) if isinstance(value, str) and value.isdecimal() and len(value) < 16 else 0


def as_usd(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and 0 <= value < 1e9 else None


def as_time(value: object) -> float:
    """Seconds since 1970, from ISO 8601 or from milliseconds. 0 for anything else."""
    try:
        if isinstance(value, str):
            moment = datetime.fromisoformat(value)
            seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        else:
            seconds = as_count(value) / 1000
    except ValueError:
        return 0
    return seconds if 0 < seconds < 1e11 else 0


def as_blocks(content: object) -> list[Json]:
    """Anthropic-style content as a list, less the blank text that the API refuses."""
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else as_objects(content)
    return [block for block in blocks if block.get("type") != "text" or as_text(block.get("text")).strip()]


def as_sent(text: str, max_chars: int) -> str:
    """Some clients log a tool's whole output, and send the model only its two ends."""
    if len(text) <= max_chars:
        return text
    half = max_chars // 2
    cut = len(text) - 2 * half
    return f"{text[:half]}\n[{cut:,} characters that the client did not send]\n{text[half + cut :]}"
