"""Gemini generateContent, in the REST API's camelCase or the SDK's snake_case."""

from collections.abc import Iterable, Sequence
from typing import Any

from token_budget.core.format import Format, Patches, Speaker
from token_budget.core.json_text import to_json
from token_budget.core.preamble import OutputSchema, Preamble
from token_budget.core.transcript import Json, Location, Message, Part, Role
from token_budget.formats import blocks
from token_budget.formats.blocks import expect, optional_text
from token_budget.formats.fields import object_at, text_at, value_at
from token_budget.formats.media import resolution
from token_budget.formats.preambles import read_limit, read_texts, read_tool_choice, read_tools

_ROLES: dict[str, Role] = {"user": "user", "model": "assistant", "function": "user", "tool": "user"}
_RESPONSE_KEYS = {"functionCall": "functionResponse", "function_call": "function_response"}
_REQUEST_FIELDS = """
    cache_control cached_content config contents continuation_token generation_config labels media_resolution model
    model_armor_config response_json_schema response_mime_type response_schema safety_settings service_tier store
    system_instruction thinking_config tool_config tools
"""


def _listed(value: Any, body: Json) -> Any:
    if isinstance(value, str):
        return [{"role": "user", "parts": [{"text": value}]}]
    return [value] if isinstance(value, dict) else value


def _read_request(body: Json) -> Preamble:
    # Google's SDK nests in `config` what its REST API has at the top or in `generationConfig`.
    config = object_at(body, "config")
    body = config | object_at(body, "generation_config") | body
    tool_choice, chosen_tool = read_tool_choice(object_at(object_at(body, "tool_config"), "function_calling_config"))
    schema = object_at(body, "response_json_schema", "response_schema")
    return Preamble(
        system=read_texts(value_at(body, "system_instruction")),
        max_output_tokens=read_limit(body, "max_output_tokens"),
        stored_prompt=bool(value_at(body, "cached_content")),
        tools=read_tools(config, "tools"),
        tool_choice=tool_choice,
        chosen_tool=chosen_tool,
        output_schema=OutputSchema(schema=schema, raw_schema=not object_at(body, "response_schema"))
        if schema
        else None,
        media_detail=resolution(text_at(body, "media_resolution")),
    )


def _read(raw: Json) -> Message:
    role = blocks.read_role(optional_text(raw, "role").lower() or "user", _ROLES)  # Vertex AI also takes `USER`.
    if isinstance(raw.get("parts"), dict):
        parts = [_read_part(raw["parts"], ("parts",))]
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
        call = expect(block[key], dict, key)
        name = expect(call.get("name"), str, f"{key}.name")
        return blocks.read_call(
            expect(call.get("args") or {}, dict, f"{key}.args"), at, block, optional_text(call, "id"), name
        )
    if key := _key_in(block, _RESPONSE_KEYS.values()):
        return _read_response(expect(block[key], dict, key), at, block)
    if block.get("text") is None:
        return blocks.read_other(block, at)
    text = expect(block["text"], str, "text")
    return Part("reasoning", text, at, block, sealed=True) if block.get("thought") else Part("text", text, at, block)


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
    return "user" if after.has("call") and (before is None or before.role != "user") else None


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
    join_results=_join_results,
    ends_with_user=True,
)
