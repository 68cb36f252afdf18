"""Gemini generateContent, in the REST API's camelCase or the SDK's snake_case."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

from token_budget.core.errors import InputError
from token_budget.core.format import Format, Patches, Speaker
from token_budget.core.json_text import to_json
from token_budget.core.preamble import OutputSchema, Preamble
from token_budget.core.transcript import Json, Location, Message, Part, Role
from token_budget.formats import blocks
from token_budget.formats.blocks import expect, optional_text
from token_budget.formats.fields import object_at, objects_at, plain_value, schema_at, text_at, value_at
from token_budget.formats.media import resolution
from token_budget.formats.preambles import read_limit, read_texts, read_tool_choice
from token_budget.formats.tools import read_tools

_ROLES: dict[str, Role] = {"user": "user", "model": "assistant", "function": "user", "tool": "user"}
_RESPONSE_KEYS = {"functionCall": "functionResponse", "function_call": "function_response"}
_PART_KEYS = ("text", "inline_data", "file_data", "function_call", "function_response")
_FOREIGN_KEYS = frozenset(("type", "kind", "part_kind", "content"))
_REQUEST_FIELDS = """
    cache_control cached_content config contents continuation_token generation_config labels media_resolution model
    model_armor_config response_json_schema response_mime_type response_schema safety_settings service_tier store
    system_instruction thinking_config tool_config tools
"""


def _listed(value: Any, body: Json) -> Any:
    """Google's SDK also takes strings and parts in the place of contents, and makes one turn of each run of them."""
    if value is None or isinstance(value, int | float):
        return value
    listed: list[Any] = []
    for role, run in groupby(value if isinstance(value, list) else [value], _implied_role):
        items = list(run)
        parts = (part for item in items for part in (item if isinstance(item, list) else [item]))
        listed += [{"role": role, "parts": list(map(_as_part, parts))}] if role else items
    return listed


def _as_part(item: Any) -> Any:
    if isinstance(item, str):
        return {"text": item}
    if isinstance(uri := getattr(item, "uri", None), str):  # An uploaded `File`.
        return {"file_data": {"file_uri": uri, "mime_type": getattr(item, "mime_type", None)}}
    return item


def _implied_role(item: Any) -> str:
    """Empty for a content, and for what is neither content nor part."""
    if isinstance(item, str | list) or hasattr(item, "uri"):
        return "user"
    fields = item if isinstance(item, dict) else getattr(item, "__dict__", {})
    if "parts" in fields or "role" in fields or not value_at(fields, *_PART_KEYS):
        return ""
    return "model" if value_at(fields, "function_call") else "user"


def _read_request(body: Json) -> Preamble:
    # Google's SDK nests in `config` what its REST API has at the top or in `generationConfig`.
    config = plain_value(body.get("config"), "config")
    config = config if isinstance(config, dict) else {}
    body = config | object_at(body, "generation_config") | body
    tool_choice, chosen_tool = read_tool_choice(object_at(object_at(body, "tool_config"), "function_calling_config"))
    schema = schema_at(body, "response_json_schema", "response_schema")
    cached = bool(value_at(body, "cached_content"))
    # A cache may hold the start of the conversation, and end in the middle of a tool call.
    first_parts = objects_at(next(iter(objects_at(body, "contents")), None), "parts") if cached else []
    return Preamble(
        system=read_texts(body, "system_instruction"),
        max_output_tokens=read_limit(body, "max_output_tokens"),
        chained=any(value_at(part, "function_call", "function_response") for part in first_parts),
        stored_prompt=cached,
        tools=read_tools(config, "tools"),
        tool_choice=tool_choice,
        chosen_tool=chosen_tool,
        output_schema=OutputSchema(schema=schema, raw_schema=not value_at(body, "response_schema")) if schema else None,
        media_detail=resolution(text_at(body, "media_resolution")),
    )


def _read(raw: Json) -> Message:
    role = blocks.read_role(optional_text(raw, "role").lower() or "user", _ROLES)  # Vertex AI also takes `USER`.
    if isinstance(raw.get("parts"), dict):
        parts = [_read_part(raw["parts"], ("parts",))]
    elif role == "assistant" and raw.get("parts") is None and raw.keys() <= {"role", "parts"}:
        parts = []  # The API's own empty reply.
    else:
        found = enumerate(expect(raw.get("parts"), list, "parts"))
        parts = [_read_part(expect(block, dict, f"parts[{number}]"), ("parts", number)) for number, block in found]
    message = Message(role, tuple(parts), raw)
    blocks.check_speakers(message)
    return message


def _read_part(block: Json, at: Location) -> Part:
    signature = block.get("thoughtSignature") or block.get("thought_signature")
    part = _read_payload({**block, "thoughtSignature": None, "thought_signature": None} if signature else block, at)
    if not signature:
        return part
    return part._replace(
        block=block, sealed=True, encrypted_chars=len(signature) if isinstance(signature, str | bytes) else 0
    )


def _read_payload(block: Json, at: Location) -> Part:
    if key := _key_in(block, _RESPONSE_KEYS):
        return _read_call(key, at, block)
    if key := _key_in(block, _RESPONSE_KEYS.values()):
        return _read_response(expect(block[key], dict, key), at, block)
    if foreign := _FOREIGN_KEYS.intersection(block):
        raise InputError(f"a part has `{min(foreign)}`, which no Gemini part has")
    if block.get("text") is None:
        part = blocks.read_other(block, at)
        if hosted := object_at(block, "tool_call", "tool_response"):  # A tool that Google runs.
            is_call = bool(object_at(block, "tool_call"))
            return part._replace(call_id=text_at(hosted, "id") * is_call, follows=text_at(hosted, "id") * (not is_call))
        return part
    text = expect(block["text"], str, "text")
    return Part("reasoning", text, at, block, sealed=True) if block.get("thought") else Part("text", text, at, block)


def _read_call(key: str, at: Location, block: Json) -> Part:
    call = expect(block[key], dict, key)
    if call.get("name") is None and call.get("args") is None:  # A later piece of a call whose arguments were streamed.
        return blocks.read_opaque(block, at)
    name, arguments = expect(call.get("name"), str, f"{key}.name"), expect(call.get("args") or {}, dict, f"{key}.args")
    part = blocks.read_call(arguments, at, block, optional_text(call, "id"), name)
    return part._replace(sealed=True) if value_at(call, "will_continue") else part


def _read_response(result: Json, at: Location, block: Json) -> Part:
    response = result.get("response") or {}
    field = _only_text_field(response)
    nested = [
        blocks.read_other(expect(part, dict, "parts[]"), at)
        for part in expect(result.get("parts") or [], list, "parts")
    ]
    return Part(
        "result",
        "\n".join([response[field] if field else to_json(response), *(part.text for part in nested if part.text)]),
        at,
        block,
        optional_text(result, "id"),
        expect(result.get("name"), str, "functionResponse.name"),
        response if isinstance(response, dict) and not any(part.text for part in nested) else None,
        media=tuple(media for part in nested for media in part.media),
        failed=field == "error",
        stays_open=bool(value_at(result, "will_continue")),
    )


def _key_in(block: Json, spellings: Iterable[str]) -> str:
    """The SDK's dumps list every field, with null for the unused ones."""
    return next((key for key in spellings if block.get(key) is not None), "")


def _only_text_field(response: object) -> str | None:
    """A response is an object, but most are one text under a key such as `output`."""
    if isinstance(response, dict) and len(response) == 1:
        return next((str(key) for key, value in response.items() if isinstance(value, str)), None)
    return None


def _rewrite(message: Message, part: Part, text: str) -> Patches:
    if part.kind == "call":
        return [((*part.at, _key_in(part.block, _RESPONSE_KEYS), "args"), blocks.written_arguments(part, text))]
    if part.kind == "result":
        key = _key_in(part.block, _RESPONSE_KEYS.values())
        result = {field: value for field, value in part.block[key].items() if field != "parts"}
        return [((*part.at, key), {**result, "response": {_only_text_field(result.get("response")) or "output": text}})]
    return [((*part.at, "text"), text) if part.kind == "text" else (part.at, {"text": text})]


def _write_text(speaker: Speaker, text: str, like: Json) -> Json:
    return {"role": "user" if speaker == "user" else "model", "parts": [{"text": text}]}


def _write_result(message: Message, call: Part, text: str) -> Json:
    result = {"name": call.name, "response": {"error": text}} | ({"id": call.call_id} if call.call_id else {})
    return {"role": "user", "parts": [{_RESPONSE_KEYS[_key_in(call.block, _RESPONSE_KEYS)]: result}]}


def _join_results(messages: Sequence[Json]) -> Json:
    return {**messages[0], "parts": [part.block for message in messages for part in _read(message).parts]}


def _speaker_between(before: Message | None, after: Message) -> Speaker | None:
    """A turn with calls directly follows a user turn or a turn of responses."""
    if before is not None and (before.role == "user" or _same_turn(before, after)):
        return None
    return "user" if after.has("call") else None


def _same_turn(before: Message, after: Message) -> bool:
    """The SDK's chats store each chunk of a streamed reply as a content: pieces of calls, or an empty last text."""
    if not before.role == after.role == "assistant":
        return False
    has_piece = any(p.kind == "opaque" and _key_in(p.block, _RESPONSE_KEYS) for p in (*before.parts, *after.parts))
    return has_piece or all(part.kind == "text" and not part.text for part in after.parts)


GEMINI = Format(
    "gemini",
    lambda raw: "parts" in raw and "content" not in raw,
    _read,
    _rewrite,
    _write_text,
    _write_result,
    list_key="contents",
    listed=_listed,
    request_fields=_REQUEST_FIELDS.split(),
    read_request=_read_request,
    tidy=lambda raw: raw if raw.get("parts") else None,
    speaker_between=_speaker_between,
    same_turn=_same_turn,
    join_results=_join_results,
    ends_with_user=True,
)
