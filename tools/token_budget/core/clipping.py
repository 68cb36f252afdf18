"""Shortens a text to a number of tokens, keeping its head and tail."""

import re

from token_budget.core import markers
from token_budget.core.history import History
from token_budget.core.transcript import Part

_JSON_OPENING = re.compile(r'\s*(?:\[\s*)*\{\s*"')
_BRACE = re.compile(r"\{|\}(?:,?([ \r]*\n?)(?=\s*\{))?")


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
    """Each cut is at the best kind of edge that gives up no more than half of its side."""
    half = kept_chars // 2
    head_ends = _edges(text, half // 2, half)
    tail_starts = _edges(text, len(text) - half, len(text) - half // 2)
    head_end = head_ends[-1].start if head_ends else half
    tail_start = tail_starts[0].stop if tail_starts else len(text) - half
    return text[:head_end], text[head_end:tail_start], text[tail_start:]


def _edges(text: str, start: int, stop: int) -> list[range]:
    """The spaces between the outermost JSON records, or else between lines, or else between words.

    After a cut inside a record, the rest of another would read as its values.
    """
    by_depth: dict[int, list[range]] = {}
    depth = 0
    for brace in _BRACE.finditer(text, start, stop) if _JSON_OPENING.match(text) else ():
        depth += 1 if brace[0] == "{" else -1
        if brace[1] is not None:
            by_depth.setdefault(depth, []).append(range(*brace.span(1)))
    if by_depth:
        return by_depth[min(by_depth)]
    for space in "\n ":
        if (first := text.find(space, start, stop)) >= 0:
            return [range(at, at + 1) for at in (first, text.rfind(space, start, stop))]
    return []


def _size(text: str) -> str:
    breaks = text.count("\n", 0, len(text) - 1)
    return markers.counted(breaks + 1, "line") if breaks else markers.counted(len(text), "character")
