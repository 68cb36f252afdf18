"""pydantic-ai messages, as `ModelMessagesTypeAdapter` writes them."""

from collections.abc import Iterator
from typing import Any

from token_budget.core.format import Format, Patches, Speaker
from token_budget.core.json_text import to_json
from token_budget.core.preamble import Preamble
from token_budget.core.transcript import Json, Location, Message, Part, Role
from token_budget.formats import blocks
from token_budget.formats.blocks import expect, optional_text
from token_budget.formats.fields import object_at, objects_at, text_at
from token_budget.formats.preambles import read_limit

_ROLES: dict[str, Role] = {"request": "user", "response": "assistant"}
_MEDIA_TYPES = {
    **dict.fromkeys(("binary", "document-url", "uploaded-file"), "file"),
    **{f"{kind}-url": kind for kind in ("image", "audio", "video")},
}
# The framework works out a request's instructions, tools and settings from these, so they must all stay.
_STATE_WITH_TEXT = ("instruction-delta", "compaction")
_STATE = ("instruction-baseline", "tool-availability-delta", "capability-load-delta", "model-settings-delta")
_FAILED = ("failed", "denied", "interrupted", "retried")


def _claims(raw: Json) -> bool:
    return raw.get("kind") in ("request", "response") and "parts" in raw


def _read(raw: Json) -> Message:
    role = blocks.read_role(raw.get("kind"), _ROLES, "kind")
    listed = [expect(block, dict, "parts[]") for block in expect(raw.get("parts"), list, "parts")]
    if listed and all(block.get("part_kind") == "system-prompt" for block in listed):
        return Message("system", tuple(_text(block, ("parts", number)) for number, block in enumerate(listed)), raw)
    parts = tuple(part for number, block in enumerate(listed) for part in _read_part(block, ("parts", number)))
    message = Message(role if parts else "unsent", parts, raw)
    blocks.check_speakers(message)
    return message


def _read_part(block: Json, at: Location) -> Iterator[Part]:
    match kind := expect(block.get("part_kind"), str, "parts[].part_kind"):
        case "user-prompt" if isinstance(block.get("content"), list):
            items = (_read_item(item, (*at, "content", number)) for number, item in enumerate(block["content"]))
            yield from filter(None, items)
        case "user-prompt" | "text":
            yield _text(block, at)._replace(sealed=_is_signed(block))
        case "system-prompt":
            yield _text(block, at)._replace(kind="state", sealed=True, block=block["content"])
        case "thinking":
            text, signature = optional_text(block, "content"), optional_text(block, "signature")
            yield Part("reasoning", text, at, block, sealed=True, encrypted_chars=len(signature))
        case "tool-call":
            call = blocks.read_call(block.get("args"), at, block, *_call_id_and_name(block))
            yield call._replace(sealed=_is_signed(block) or bool(block.get("tool_kind")))
        case "tool-return" | "retry-prompt" if kind == "tool-return" or block.get("tool_name"):
            yield _read_result(block, at)
        case "builtin-tool-call":
            yield _opaque(block, at, block.get("args"))._replace(call_id=optional_text(block, "tool_call_id"))
        case "builtin-tool-return":
            yield _opaque(block, at, block.get("content"))._replace(follows=optional_text(block, "tool_call_id"))
        case "file" if media := _read_item(block.get("content"), at):
            yield media._replace(block=block, sealed=True)
        case _:
            part = _opaque(block, at, None if kind in _STATE else block.get("content") or block.get("transcript"))
            must_stay = kind in (*_STATE, *_STATE_WITH_TEXT) or block.get("compaction_survival")
            part = part._replace(encrypted_chars=len(text_at(block, "encrypted_content")))
            yield part._replace(kind="state") if must_stay else part


def _text(block: Json, at: Location) -> Part:
    return Part("text", expect(block.get("content"), str, "parts[].content"), at, block)


def _opaque(block: Json, at: Location, content: Any) -> Part:
    """Only `content` is read, since timestamps and metadata never reach the model."""
    return blocks.read_opaque({"content": content}, at)._replace(block=block)


def _read_item(item: Any, at: Location) -> Part | None:
    """One of the things that a user's prompt can list. None for a cache point."""
    if isinstance(item, str):
        return Part("text", item, at, item)
    kind = text_at(expect(item, dict, "content[]"), "kind")
    if kind in _MEDIA_TYPES:
        return blocks.read_other({**item, "type": _MEDIA_TYPES[kind]}, at)._replace(block=item)
    if kind == "text-content":
        return _text(item, at)
    return None if kind == "cache-point" else _opaque(item, at, item.get("content"))


def _read_result(block: Json, at: Location) -> Part:
    content = block.get("content")
    items = content if isinstance(content, list) else [content]
    attached = [part for item in items if text_at(item, "kind") in _MEDIA_TYPES and (part := _read_item(item, at))]
    values = [item for item in items if text_at(item, "kind") not in _MEDIA_TYPES] if attached else [content]
    texts = [value if isinstance(value, str) else to_json(value) for value in values if value is not None]
    return Part(
        "result",
        "\n".join([*texts, *(part.text for part in attached if part.text)]),
        at,
        block,
        *_call_id_and_name(block),
        media=tuple(media for part in attached for media in part.media),
        sealed=bool(block.get("tool_kind")),  # The framework validates a typed result's content.
        failed=block.get("outcome") in _FAILED or block["part_kind"] == "retry-prompt",
    )


def _call_id_and_name(block: Json) -> tuple[str, str]:
    return optional_text(block, "tool_call_id"), expect(block.get("tool_name"), str, "tool_name")


def _is_signed(block: Json) -> bool:
    return bool(text_at(block.get("provider_details"), "thought_signature"))


def _rewrite(message: Message, part: Part, text: str) -> Patches:
    if part.kind == "call":
        return [((*part.at, "args"), blocks.written_arguments(part, text))]
    if part.kind == "media" or isinstance(part.block, str):
        return [(part.at, text)]
    # Both of these describe the old content.
    kept = {key: value for key, value in part.block.items() if key not in ("citations", "content_file_digests")}
    return [(part.at, {**kept, "content": text})]


def _write_text(speaker: Speaker, text: str, like: Json) -> Json:
    kind, part_kind = ("request", "user-prompt") if speaker == "user" else ("response", "text")
    return {"kind": kind, "parts": [{"part_kind": part_kind, "content": text}]}


def _write_result(message: Message, call: Part, text: str) -> Json:
    result = {"part_kind": "tool-return", "tool_name": call.name, "tool_call_id": call.call_id, "content": text}
    return {"kind": "request", "parts": [result]}


def _tidy(raw: Json) -> Json | None:
    """A prompt whose listed items were all cut goes too."""
    kept = [block for block in raw["parts"] if block.get("content") != [] or block["part_kind"] != "user-prompt"]
    if len(kept) == len(raw["parts"]):
        return raw
    return {**raw, "parts": kept} if kept else None


def _read_request(body: Json) -> Preamble:
    """Every request records the agent's instructions, and only those of the latest are sent."""
    listed = body.get("messages")
    if not (isinstance(listed, list) and listed and isinstance(listed[0], dict) and _claims(listed[0])):
        return Preamble()
    instructions = next(
        filter(None, (text_at(raw, "instructions") for raw in reversed(objects_at(body, "messages")))), ""
    )
    limit = read_limit(object_at(body, "model_settings"), "max_tokens")
    return Preamble(system=(instructions,) if instructions else (), max_output_tokens=limit)


PYDANTIC_AI = Format(
    "pydantic-ai",
    _claims,
    _read,
    _rewrite,
    _write_text,
    _write_result,
    request_fields=("model_settings",),
    read_request=_read_request,
    tidy=_tidy,
    adjacent_results=False,  # The framework joins neighbouring requests, and puts their results first.
    ends_with_user=True,
    holds_claude_thinking=True,
)
