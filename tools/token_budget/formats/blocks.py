"""Reading that several formats share."""

import re
import reprlib
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeVar

from token_budget.core.errors import InputError
from token_budget.core.json_text import parse_json, to_json
from token_budget.core.transcript import Json, Location, Message, Part, Role
from token_budget.formats.fields import text_at
from token_budget.formats.media import read_media
from token_budget.formats.tools import loaded_tools

Expected = TypeVar("Expected", str, list[Any], dict[str, Any])
BlockReader = Callable[[Json, Location], Part | None]

_TYPE_NAMES = {str: "a string", list: "a list", dict: "an object"}
_TEXT_TYPES = ("text", "input_text", "output_text", "summary_text", "reasoning_text")
_CIPHERTEXT_KEYS = (
    *("encrypted_content", "encrypted_index", "encrypted_stdout"),
    *("signature", "protected_data", "fingerprint"),
)
_UNREAD_KEYS = ("type", "id", "call_id", "tool_use_id", "status", "data", "base64")
_MARKER_KEYS = ("cache_control", "prompt_cache_breakpoint", "cachePoint")
_ID_KEYS = ("call_id", "tool_use_id", "tool_call_id", "id")
_ANSWER_TYPES = ("_result", "_output")
_TOOL_TYPE = re.compile(
    r"(?:tool|function)[-_]?(?:call|use|request|invocation|result|return|response)(?:_output)?", re.I
)
_FOREIGN_FIELDS = frozenset(("toolCalls", "toolInvocations", "experimental_attachments", "parts", "blocks", "items"))
_ENCODED_DATA = re.compile(r"data:[^,]{0,100};base64,|[A-Za-z0-9+/_-]{256}")


def expect(value: Any, kind: type[Expected], field: str) -> Expected:
    if not isinstance(value, kind):
        found = "is missing" if value is None else f"is {reprlib.repr(value)}"
        raise InputError(f"`{field}` must be {_TYPE_NAMES[kind]}, and {found}")
    return value


def optional_text(holder: Json, key: str) -> str:
    text = holder.get(key) or ""
    return text if isinstance(text, str) else expect(text, str, key)


def read_role(name: Any, roles: Mapping[str, Role], field: str = "role") -> Role:
    if isinstance(name, str) and name in roles:
        return roles[name]
    raise InputError(f"`{field}` is {reprlib.repr(expect(name, str, field))}, and must be one of {', '.join(roles)}")


def has_block(raw: Json, types: Collection[str]) -> bool:
    content = raw.get("content")
    return isinstance(content, list) and any(isinstance(b, dict) and str(b.get("type")) in types for b in content)


def read_content(content: Any, at: Location, read_block: BlockReader = lambda block, at: None) -> list[Part]:
    """A string, or a list of blocks. `read_block` takes the format's own kinds and returns None for the rest."""
    if isinstance(content, str):
        return [Part("text", content, at, content)]
    if content is None:
        return []
    if not isinstance(content, list):
        raise InputError(f"`{at[-1]}` must be a string or a list of blocks, and is {reprlib.repr(content)}")
    parts = []
    for number, block in enumerate(content):
        place = (*at, number)
        if isinstance(block, str):
            parts.append(Part("text", block, place, block))
        elif (block if type(block) is dict else expect(block, dict, "content[]")).get("type") in _TEXT_TYPES:
            parts.append(Part("text", expect(block.get("text"), str, "content[].text"), place, block))
        else:
            parts.append(read_block(block, place) or read_other(block, place))
    return parts


def refuse_foreign(block: Json, at: Location) -> None:
    """For a block that its format does not know. A new type is kept whole, but a call or result must be paired."""
    if not isinstance(kind := block.get("type"), str):
        raise InputError(f"a block has no `type`, only {', '.join(map(str, block))[:80] or 'nothing'}")
    if _TOOL_TYPE.fullmatch(kind):
        raise InputError(f"it has a tool call or result of type {kind!r}, which this format does not have")


def refuse_foreign_fields(raw: Json, *others: str) -> None:
    """Unknown fields are kept and not counted, so those in which other libraries hold content cannot be let through."""
    for key in raw:
        if (key in _FOREIGN_FIELDS or key in others) and raw[key]:
            raise InputError(f"it has `{key}`, which this format does not have")


def required_content(raw: Json, read_block: BlockReader = refuse_foreign) -> tuple[Part, ...]:
    if (content := raw.get("content")) is None:
        raise InputError("`content` is missing")
    return tuple(read_content(content, ("content",), read_block))


def read_other(block: Json, at: Location) -> Part:
    if block.get("type") == "document" and "document" in block:  # Cohere's, which would count as an empty file.
        raise InputError("a `document` block holds another `document`, which this format does not have")
    if media := read_media(block):
        return Part("media", media.text or "", at, block, media=(media,))
    return read_opaque(block, at)


def read_opaque(block: Json, at: Location) -> Part:
    """A block that is never edited. Its text is the strings in it, less ciphertext and encoded data."""
    texts, media, encrypted_chars = [], [], 0
    loads = loaded_tools(block)
    # Tool definitions are counted in the layout that the model gets, and not as loose strings.
    skipped = ("tools", "tool", "tool_name", "tool_references", "tool_changes") if loads else ()
    pending: list[tuple[str, Any]] = list(reversed(block.items()))
    while pending:
        key, value = pending.pop()
        if key in _MARKER_KEYS or key in skipped:
            continue
        if isinstance(value, dict):
            if found := read_media(value):
                media.append(found)
                texts += [found.text] if found.text else []
            else:
                pending += reversed(value.items())
        elif isinstance(value, list):
            pending += ((key, item) for item in reversed(value))
        elif isinstance(value, str) and key in _CIPHERTEXT_KEYS:
            encrypted_chars += len(value)
        elif isinstance(value, str) and key not in _UNREAD_KEYS and not _ENCODED_DATA.match(value):
            texts.append(value)
    part = Part("opaque", "\n".join(texts), at, block, media=tuple(media), sealed=True, encrypted_chars=encrypted_chars)
    call_id = text_at(block, *_ID_KEYS)
    is_answer = text_at(block, "type").endswith(_ANSWER_TYPES)
    return part._replace(loads=loads, follows=call_id if is_answer else "", call_id="" if is_answer else call_id)


def with_caller(call: Part) -> Part:
    """A call may be made by code that the provider is running, which is a call of its own."""
    if "caller" not in call.block:
        return call
    return call._replace(follows=text_at(call.block["caller"], "tool_id", "caller_id"))


def read_call(arguments: Any, at: Location, block: Json, call_id: str, name: str) -> Part:
    if isinstance(arguments, str):
        return Part("call", arguments, at, block, call_id, name)
    parsed = expect({} if arguments is None else arguments, dict, "arguments")
    return Part("call", to_json(parsed), at, block, call_id, name, parsed)


def read_result(content: Any, at: Location, block: Json, call_id: str, name: str = "", failed: bool = False) -> Part:
    """A result is one part, however many blocks it holds."""
    if isinstance(content, str) or not (content is None or _is_block_list(content)):
        text = content if isinstance(content, str) else to_json(content)
        result = Part("result", text, at, block, call_id, name)  # A keyword would take twice as long.
        return result._replace(failed=True) if failed else result
    inner = read_content(content, ("content",))
    text = "\n".join(part.text for part in inner if part.text)
    media = tuple(media for part in inner for media in part.media)
    loads = tuple(tool for part in inner for tool in part.loads)
    return Part("result", text, at, block, call_id, name, media=media, sealed=bool(loads), failed=failed, loads=loads)


def _is_block_list(content: Any) -> bool:
    return isinstance(content, list) and all(
        isinstance(block, str) or (isinstance(block, dict) and "type" in block) for block in content
    )


def text_patch(part: Part, text: str, block_type: str = "text") -> tuple[Location, Any]:
    """Rewrites a text part where it is, or puts a text block in the place of a media part."""
    if isinstance(part.block, str):
        return part.at, text
    if part.kind == "text":
        return (*part.at, "text"), text
    return part.at, {"type": block_type, "text": text}


def written_arguments(part: Part, text: str) -> str | Json:
    """A call's new arguments, as an object where the old ones were."""
    return text if part.arguments is None else parse_json(text)


def plain_message(speaker: str, text: str, like: Json) -> Json:
    return {"role": speaker, "content": text}


def join_contents(messages: Sequence[Json]) -> Json:
    return {**messages[0], "content": [block for message in messages for block in message["content"]]}


def hide_before(messages: Sequence[Message], end: int) -> Sequence[Message]:
    """The provider's own summary at `end` replaces the conversation before it. The opening instructions still count."""
    head = next((position for position, m in enumerate(messages) if m.role != "system" or m.has("state")), end)
    hidden = (m if m.role == "unsent" else Message("unsent", (), m.raw) for m in messages[head:end])
    return [*messages[:head], *hidden, *messages[end:]] if head < end else messages


def check_speakers(message: Message) -> None:
    """For formats in which results are blocks of a user message."""
    if message.has("result" if message.role == "assistant" else "call"):
        raise InputError("tool calls belong in the model's messages, and their results in the user's")
