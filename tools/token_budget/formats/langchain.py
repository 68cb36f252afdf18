"""LangChain messages, as `messages_to_dict`, `model_dump` or `dumpd` writes them."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from token_budget.core.errors import InputError
from token_budget.core.format import Format, Patches, Speaker
from token_budget.core.transcript import Json, Location, Message, Part, Role
from token_budget.formats import blocks
from token_budget.formats.anthropic import as_shown, read_claude_block
from token_budget.formats.blocks import expect, optional_text
from token_budget.formats.fields import text_at

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "human": "user",
    "user": "user",
    "ai": "assistant",
    "assistant": "assistant",
    "tool": "tool",
}
_CLASSES = {"system": "SystemMessage", "human": "HumanMessage", "ai": "AIMessage", "tool": "ToolMessage"}
_TYPES = {name: kind for kind, name in _CLASSES.items()} | {"ChatMessage": "chat"}
_CALL_COPIES = {"tool_use": "input", "tool_call": "args", "function_call": "arguments"}
"""The content blocks that repeat an entry of `tool_calls`, and the key of their arguments."""


def _fields(raw: Json) -> tuple[Json, Location]:
    for key in ("data", "kwargs"):
        if key in raw:
            return expect(raw[key], dict, key), (key,)
    return raw, ()


def _message_type(raw: Json) -> Any:
    """A streamed chunk is named after its class, and so is everything that `dumpd` writes."""
    kind = raw.get("type")
    if kind == "constructor" and isinstance(path := raw.get("id"), list) and path:
        kind = path[-1]
    return _TYPES.get(str(kind).removesuffix("Chunk"), kind)


def _claims(raw: Json) -> bool:
    kind = str(_message_type(raw))
    return kind == "chat" or (kind in _ROLES and "role" not in raw)


def _read(raw: Json) -> Message:
    fields, at = _fields(raw)
    kind = _message_type(raw)
    role = blocks.read_role(fields.get("role") if kind == "chat" else kind, _ROLES, "type")
    if fields.get("content") is None and not fields.get("tool_calls"):
        raise InputError("`content` is missing")
    name = optional_text(fields, "name")
    if role == "tool":
        call_id, failed = expect(fields.get("tool_call_id"), str, "tool_call_id"), fields.get("status") == "error"
        return Message(role, (blocks.read_result(fields.get("content"), at, fields, call_id, name, failed),), raw)
    calls = list(_read_calls(fields, at)) if role == "assistant" else []
    parts = [
        part
        for part in blocks.read_content(fields.get("content"), (*at, "content"), _read_block)
        if part.block != "" and not (calls and _is_call_copy(part.block))
    ]
    return Message(role, (*parts, *(_with_copies(calls, fields, at) if calls else ())), raw, name)


def _read_calls(fields: Json, at: Location) -> Iterator[Part]:
    for key in ("tool_calls", "invalid_tool_calls"):
        for number, call in enumerate(expect(fields.get(key) or [], list, key)):
            call_id, name = optional_text(expect(call, dict, f"{key}[]"), "id"), optional_text(call, "name")
            yield blocks.read_call(call.get("args"), (*at, key, number), call, call_id, name)


def _with_copies(calls: list[Part], fields: Json, at: Location) -> Iterator[Part]:
    copies: dict[str, list[Location]] = {}
    for call_id, place in _copies_of_arguments(fields, at):
        copies.setdefault(call_id, []).append(place)
    uses = Counter(call.call_id for call in calls)
    for call in calls:
        places = copies.get(call.call_id, ())
        # With a repeated id, there is no telling which call a copy belongs to.
        yield call._replace(sealed=True) if places and uses[call.call_id] > 1 else call._replace(copies=tuple(places))


def _read_block(block: Json, at: Location) -> Part | None:
    if block.get("type") == "reasoning":
        return blocks.read_opaque(block, at)._replace(kind="reasoning")
    return read_claude_block(block, at)


def _is_call_copy(block: Any) -> bool:
    return isinstance(block, dict) and str(block.get("type")) in _CALL_COPIES


def _rewrite(message: Message, part: Part, text: str) -> Patches:
    if part.kind != "call":
        return [((*part.at, "content"), text) if part.kind == "result" else blocks.text_patch(part, text)]
    arguments = blocks.written_arguments(part, text)
    copies = [(at, text if at[-1] == "arguments" or "tool_call_chunks" in at else arguments) for at in part.copies]
    return [((*part.at, "args"), arguments), *copies]


def _copies_of_arguments(fields: Json, at: Location) -> Iterator[tuple[str, Location]]:
    """Integrations keep the provider's own form of a call beside LangChain's, and some send that one."""
    for number, block in _objects(fields, "content"):
        if _is_call_copy(block):
            yield text_at(block, "call_id", "id"), (*at, "content", number, _CALL_COPIES[block["type"]])
    for number, block in _objects(fields.get("additional_kwargs"), "tool_calls"):
        if isinstance(block.get("function"), dict):
            yield text_at(block, "id"), (*at, "additional_kwargs", "tool_calls", number, "function", "arguments")
    for number, block in _objects(fields, "tool_call_chunks"):  # A streamed reply rebuilds its calls from these.
        yield text_at(block, "id"), (*at, "tool_call_chunks", number, "args")


def _objects(holder: Any, key: str) -> list[tuple[int, Json]]:
    items = holder.get(key) if isinstance(holder, dict) else None
    return [found for found in enumerate(items) if isinstance(found[1], dict)] if isinstance(items, list) else []


def _spelt_like(like: Json, fields: Json) -> Json:
    if "data" in like:
        return {"type": fields["type"], "data": fields}
    if "kwargs" in like:
        path = ["langchain", "schema", "messages", _CLASSES[fields["type"]]]
        return {"lc": 1, "type": "constructor", "id": path, "kwargs": fields}
    return fields


def _write_text(speaker: Speaker, text: str, like: Json) -> Json:
    return _spelt_like(like, {"type": "human" if speaker == "user" else "ai", "content": text})


def _write_result(message: Message, call: Part, text: str) -> Json:
    fields = {"type": "tool", "content": text, "tool_call_id": call.call_id, "name": call.name, "status": "error"}
    return _spelt_like(message.raw, fields)


def _tidy(raw: Json) -> Json:
    """`content` is required, even beside calls."""
    fields, at = _fields(raw)
    if "content" in fields:
        return raw
    return {**raw, str(at[0]): {**fields, "content": ""}} if at else {**raw, "content": ""}


LANGCHAIN = Format(
    "langchain",
    _claims,
    _read,
    _rewrite,
    _write_text,
    _write_result,
    as_shown=as_shown,
    tidy=_tidy,
    holds_claude_thinking=True,
)
