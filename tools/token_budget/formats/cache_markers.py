"""The markers that end a cached prefix. They work alike in every format, so this reads the JSON itself.

A marker is no part of the content: harnesses move theirs on each turn, and the provider's cache ignores them.
"""

from bisect import bisect
from collections.abc import Sequence
from typing import Any, NamedTuple

from token_budget.core.format import REMOVED, with_patches
from token_budget.core.transcript import Json, Location
from token_budget.formats.fields import message_fields, object_at, objects_at, text_at

_CACHE_POINT = "cachePoint"  # Bedrock's marker is a block of its own.
_BREAKPOINT = "prompt_cache_breakpoint"  # OpenAI's marker is only ever on a block.
_PROMPT_ITEM = "cache-point"  # pydantic-ai's marker is an item of this kind among a user prompt's content.
_MARKER_KEYS = ("cache_control", "cacheControl", _BREAKPOINT, _CACHE_POINT)
_OPTIONS = "providerOptions"  # The Vercel AI SDK has a marker in here, under the provider's name.
_LIST_KEYS = ("content", "output")
_WRAPPER_KEYS = ("data", "kwargs")  # LangChain's, around a message's fields.
_SEARCHED_KEYS = frozenset((*_MARKER_KEYS, *_LIST_KEYS, *_WRAPPER_KEYS, "tool_calls", "source", "additional_kwargs"))
_SEARCHED_KEYS |= {_OPTIONS, "anthropic", "bedrock", "openrouter"}
_MAX_DEPTH = 9
_UNMARKABLE_TYPES = ("thinking", "redacted_thinking", "reasoning", "fallback", "mcp_tool_listing", "refusal")


class Marker(NamedTuple):
    at: Location
    """Where it is in its message. The last step is its key, or the index of a prompt's item."""
    value: Json
    in_responses: bool = False
    """Whether it is in a Responses item, whose text blocks have other types than Chat's."""


def markers_of(raw: Json) -> list[Marker]:
    """In the order in which the provider reads them."""
    if raw.get("kind") == "request":
        return [
            Marker((*at, number), item)
            for at, content in _prompts(raw)
            for number, item in enumerate(content if isinstance(content, list) else ())
            if text_at(item, "kind") == _PROMPT_ITEM
        ]
    found: list[Marker] = []
    _collect(raw, (), found)
    return found


def _prompts(raw: Json) -> list[tuple[Location, Any]]:
    """The content of each user prompt in a pydantic-ai request, and its place."""
    parts = enumerate(objects_at(raw, "parts"))
    return [
        (("parts", n, "content"), part.get("content")) for n, part in parts if part.get("part_kind") == "user-prompt"
    ]


def _collect(holder: Json, at: Location, found: list[Marker]) -> None:
    own = None
    for key, value in holder.items():
        if type(value) is str or key not in _SEARCHED_KEYS or len(at) > _MAX_DEPTH:
            continue
        if key in _MARKER_KEYS:
            if isinstance(value, dict) and ("type" in value or "mode" in value):
                own = Marker((*at, key), value, at[:1] == ("output",) or _is_responses_block(holder))
        elif isinstance(value, dict):
            _collect(value, (*at, key), found)
        elif isinstance(value, list):
            for number, block in enumerate(value):
                if isinstance(block, dict):
                    _collect(block, (*at, key, number), found)
    if own:
        found.append(own)


def _is_responses_block(block: Json) -> bool:
    """Chat has an `input_audio` block too, which holds its data under that name."""
    return text_at(block, "type").startswith("input_") and "input_audio" not in block


def without_markers(raw: Json) -> Json:
    """The message itself if it has none."""
    for marker in reversed(markers_of(raw)):
        at = marker.at[:-1] if _is_block(marker) else marker.at
        while _OPTIONS in at[:-1] and len(_value_at(raw, at[:-1])) == 1:
            at = at[:-1]
        raw = with_patches(raw, [(at, REMOVED)])
    return raw


def _value_at(value: Any, at: Location) -> Any:
    for step in at:
        value = value[step]
    return value


def comparable(raw: Json) -> Json:
    """Equal for messages that differ only in markers, or in having a string where the other has one text block."""
    raw = without_markers(raw)
    prompts = _prompts(raw) if raw.get("kind") == "request" else ()
    if lone := [(at, items[0]) for at, items in prompts if isinstance(items, list) and len(items) == 1]:
        raw = with_patches(raw, lone)
    return _with_strings(raw, 0)


def _with_strings(holder: Json, depth: int) -> Json:
    holder = {key: value for key, value in holder.items() if value is not None or key not in _MARKER_KEYS}
    for key in (*_LIST_KEYS, *_WRAPPER_KEYS) if depth < _MAX_DEPTH else ():
        if isinstance(value := holder.get(key), dict):
            holder[key] = _with_strings(value, depth + 1)
        elif isinstance(value, list):
            blocks = [_with_strings(block, depth + 1) if isinstance(block, dict) else block for block in value]
            match blocks:
                case [{"type": "text" | "input_text", "text": str(text), **others}] if not others:
                    holder[key] = text
                case _:
                    holder[key] = blocks
    return holder


def carry_markers(given: Sequence[Json], kept: Sequence[Json], origins: Sequence[int]) -> list[Json]:
    """`kept` with the markers that `given` has, and no others. `origins` holds indexes in `given`, or -1.

    A marker whose message is gone moves back to the last block before the next kept message. Markers never pass each
    other or multiply, so the provider's limit on their number and its order of lifetimes still hold.
    """
    wanted = {origin: markers for origin, raw in enumerate(given) if (markers := markers_of(raw))}
    carried, intact = list(kept), set()
    for position, (raw, origin) in enumerate(zip(kept, origins, strict=True)):
        if origin >= 0 and (raw is given[origin] or comparable(raw) == comparable(given[origin])):
            carried[position] = given[origin]
            intact.add(origin)
        else:
            carried[position] = without_markers(raw)
    positions = {origin: position for position, origin in enumerate(origins)}
    kept_origins = sorted(positions)
    for origin in sorted(wanted.keys() - intact):
        own, following = positions.get(origin), bisect(kept_origins, origin)
        gap_end = positions[kept_origins[following]] if following < len(kept_origins) else len(kept)
        for marker in wanted[origin]:
            if own is not None and (marked := _with_marker_in_place(carried[own], marker, given[origin])):
                carried[own] = marked
            else:
                _move_back(carried, marker, max(gap_end - 1, 0) if own is None else own)
    return carried


def _move_back(messages: list[Json], marker: Marker, start: int) -> None:
    """Puts it at the end of the nearest message that can take it, unless an earlier marker is in the way."""
    for position in reversed(range(min(start + 1, len(messages)))):
        if marked := with_marker(messages[position], marker):
            messages[position] = marked
            return
        if markers_of(messages[position]):
            return


def with_marker(raw: Json, marker: Marker) -> Json | None:
    """With the marker at its end. None if no block can take it, or if the last that can has one already."""
    if isinstance(marker.at[-1], int):
        return _with_prompt_item(raw, marker)
    if _block_number(marker) is None and not (marker.in_responses and marker.at[-1] == _BREAKPOINT):
        # Gateways also take a marker on the message itself.
        fields, at = message_fields(raw)
        marked = _with_field(fields, marker)
        return None if markers_of(raw) else with_patches(raw, [(at, marked)]) if at else marked
    at, blocks = _blocks(raw, marker)
    number = max((number for number, block in enumerate(blocks) if _can_take(block, marker)), default=None)
    return None if number is None else _marked(raw, at, blocks, number, marker)


def _with_prompt_item(raw: Json, marker: Marker) -> Json | None:
    at, content = (_prompts(raw) or [((), None)])[-1]
    items = content if isinstance(content, list) else [content]
    if not content or text_at(items[-1], "kind") == _PROMPT_ITEM:
        return None
    return with_patches(raw, [(at, [*items, marker.value])])


def _with_marker_in_place(raw: Json, marker: Marker, original: Json) -> Json | None:
    """Finds the marked block again in an edited message, from which other blocks may have gone."""
    if (old_number := _block_number(marker)) is None:
        return None
    (at, blocks), old_blocks = _blocks(raw, marker), _blocks(original, marker)[1]
    old_number = max(old_number - _is_block(marker), 0)
    if old_number >= len(old_blocks):
        return None
    identity = _identity(old_blocks[old_number])
    rank = sum(_identity(block) == identity for block in old_blocks[:old_number])
    alike = [number for number, block in enumerate(blocks) if _identity(block) == identity and _can_take(block, marker)]
    return _marked(raw, at, blocks, alike[min(rank, len(alike) - 1)], marker) if alike else None


def _marked(raw: Json, at: Location, blocks: list[Any], number: int, marker: Marker) -> Json | None:
    if any(markers_of(block) for block in blocks[number:] if isinstance(block, dict)):
        return None
    block = blocks[number]
    marked = [block, _with_field({}, marker)] if _is_block(marker) else [_with_field(block, marker)]
    return with_patches(raw, [(at, [*blocks[:number], *marked, *blocks[number + 1 :]])])


def _with_field(holder: Json, marker: Marker) -> Json:
    field = {str(marker.at[-1]): marker.value}
    if marker.at[-3:-2] != (_OPTIONS,):
        return holder | field
    options, provider = object_at(holder, _OPTIONS), str(marker.at[-2])
    return holder | {_OPTIONS: options | {provider: object_at(options, provider) | field}}


def _blocks(raw: Json, marker: Marker) -> tuple[Location, list[Any]]:
    """A message's blocks and their place. A string becomes one block, since only a block can be marked."""
    fields, at = message_fields(raw)
    key = "output" if fields.get("type") in ("function_call_output", "custom_tool_call_output") else "content"
    content = fields.get(key)
    if isinstance(content, str):
        responses_kind = "output_text" if fields.get("role") == "assistant" else "input_text"
        content = [{"type": responses_kind if marker.in_responses else "text", "text": content}]
    return (*at, key), content if isinstance(content, list) else []


def _can_take(block: Any, marker: Marker) -> bool:
    if not isinstance(block, dict) or block.get("text") == "" or block.keys() & {"reasoningContent", _CACHE_POINT}:
        return False
    return block.get("type") not in _UNMARKABLE_TYPES and (_is_responses_block(block) or not marker.in_responses)


def _is_block(marker: Marker) -> bool:
    return marker.at[-1] == _CACHE_POINT and len(marker.at) > 1 and isinstance(marker.at[-2], int)


def _block_number(marker: Marker) -> int | None:
    """The index of the outermost block that holds the marker; None for one outside the content."""
    key, number, *_ = (*marker.at[marker.at[0] in _WRAPPER_KEYS :], None)
    return number if key in _LIST_KEYS and isinstance(number, int) else None


def _identity(block: Any) -> tuple[Any, ...]:
    if not isinstance(block, dict):
        return ()
    return block.get("type") or next(iter(block), None), block.get("id") or block.get("tool_use_id")
