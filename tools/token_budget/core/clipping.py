"""Shortens a text to a number of tokens, keeping its head and tail."""

from token_budget.core import markers
from token_budget.core.history import History
from token_budget.core.transcript import Part


def clip(history: History, part: Part, max_tokens: int, *, recallable: bool = True) -> str:
    """The part's text without its media, within `max_tokens` unless the markers alone are larger."""
    media_marker = [markers.cut(markers.attachments(part.media), None)] if part.media else []
    kept_chars, kept = len(part.text), part.text
    while True:
        clipped = "\n".join(filter(None, (kept, *media_marker)))
        tokens = history.counter.count([clipped])[0]
        if tokens <= max_tokens or kept_chars <= 0:
            return clipped
        kept_chars = min(kept_chars * max_tokens // tokens, kept_chars * 49 // 50)
        head, middle, tail = _split(part.text, kept_chars)
        size = _size(middle.strip("\n"))
        marker = history.cut_marker(part, size) if recallable else markers.cut(size, None)
        kept = "\n".join(filter(None, (head, marker, tail)))


def whole_cut(history: History, part: Part) -> str:
    """The marker for a part of which nothing is left."""
    lost = (part.text and _size(part.text), markers.attachments(part.media))
    return history.cut_marker(part, " and ".join(filter(None, lost)) or "nothing")


def _split(text: str, kept_chars: int) -> tuple[str, str, str]:
    half = kept_chars // 2
    head_end, tail_start = half, len(text) - half
    # Cut between lines, unless that gives up more than half of a side.
    if (found := text.rfind("\n", half // 2, head_end)) >= 0:
        head_end = found
    if (found := text.find("\n", tail_start, len(text) - half // 2)) >= 0:
        tail_start = found + 1
    return text[:head_end], text[head_end:tail_start], text[tail_start:]


def _size(text: str) -> str:
    breaks = text.count("\n", 0, len(text) - 1)
    return markers.counted(breaks + 1, "line") if breaks else markers.counted(len(text), "character")
