"""Fits a tool's reply to what clients pass on whole."""

import copy
import json
import re
from collections.abc import Iterator
from typing import Any

import pydantic_core

from token_budget.core.json_text import to_json
from token_budget.core.transcript import Json

MAX_CHARS = 7_000
"""Cline cuts a result in the middle at about 8,000."""

_SHORT_CHARS = 200
_SHOWN_RANGES = 12
_PAGE_CHARS = 2_500
"""The room that is always kept for a page of the long list, so that each page holds something."""
_SURROGATE = re.compile("[\ud800-\udfff]")


def sendable(text: str) -> str:
    """A lone surrogate in a reply would kill the SDK's server."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def sendable_json(reply: Json) -> tuple[str, Json]:
    """As text and as data. The SDK writes with Pydantic, so what that refuses here would be fatal there."""
    try:
        return pydantic_core.to_json(reply).decode(), reply
    except ValueError:
        reply = json.loads(sendable(json.dumps(reply, ensure_ascii=False)))
        return pydantic_core.to_json(reply).decode(), reply


def fitted(reply: Json, tool_name: str, paged: str, offset: int) -> Json:
    """The reply within `MAX_CHARS`. If anything was left out, `more` says how to get it."""
    if "steps" in reply:
        reply = {**reply, "steps": list(map(_with_brief_ranges, reply["steps"]))}
    rows = reply.get(paged) or []
    if len(rows) < MAX_CHARS and _size(reply) < MAX_CHARS:
        return reply
    reply = copy.deepcopy({**reply, paged: []} if rows else reply)
    more = {"more": f"Parts were cut for length (…). The command `token-budget {tool_name} --json` prints them all."}
    paging = f"{paged} {offset + len(rows):,} and on: call again with offset={offset + len(rows)}. "
    room = MAX_CHARS - _size(more) - len(paging) - (_PAGE_CHARS if rows else 0)
    if not _shorten(reply, room):
        more = {"more": ""}
    if rows:
        reply[paged] = _page(rows, MAX_CHARS - _size(reply) - _size(more) - len(paging))
        if (shown := len(reply[paged])) < len(rows):
            more["more"] = (
                f"{len(rows) - shown:,} more {paged}: call again with offset={offset + shown}. {more['more']}"
            )
    return reply | {"more": more["more"].strip()} if more["more"] else reply


def short_error(message: str) -> str:
    while _size(message) >= MAX_CHARS:
        quarter = len(message) // 4
        message = f"{message[:quarter]}…{message[-quarter:]}"  # The remedy comes last.
    return sendable(message)


def _with_brief_ranges(step: Json) -> Json:
    """A long log has thousands of ranges, and a model that passed a path has no use for them."""
    briefs = {}
    for key in ("removed", "changed"):
        if len(ranges := step.get(key, "").split(",")) > _SHOWN_RANGES + 1:
            briefs[key] = f"{','.join(ranges[:_SHOWN_RANGES])} and {len(ranges) - _SHOWN_RANGES:,} more ranges"
    return step | briefs


def _page(rows: list[Any], room: int) -> list[Any]:
    page: list[Any] = []
    for row in rows:
        if not page:
            _shorten(row := copy.deepcopy(row), room)
        if (room := room - _size(row)) < 0:
            break
        page.append(row)
    return page


def _shorten(reply: Json, room: int) -> bool:
    """Halves the largest list or text until the reply fits, and says whether it had to."""
    shortened = False
    while _size(reply) > room:
        holder, key = max(_cuttable(reply), key=lambda found: _size(found[0][found[1]]), default=(None, ""))
        if holder is None:
            break
        value = holder[key]
        half = value[: min(len(value) // 2, room)]
        holder[key] = f"{half}…" if isinstance(value, str) else half
        shortened = True
    return shortened


def _cuttable(holder: Any) -> Iterator[tuple[Any, Any]]:
    """Where the innermost long texts and lists are. A list is offered only if nothing inside it can be cut."""
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        if isinstance(value, str):
            if len(value) > _SHORT_CHARS and key not in ("output_path", "transcript"):
                yield holder, key
        elif isinstance(value, dict | list):
            inner = list(_cuttable(value)) if len(value) <= 50 else []
            yield from inner
            if isinstance(value, list) and not inner and len(value) > 1:
                yield holder, key


def _size(value: Any) -> int:
    """As a client sees it: the JSON text, escaped once more."""
    return len(json.dumps(to_json(value)))
