"""Amazon Bedrock's Converse API, which Strands also stores. A block has no `type`: its one key says what it is."""

from typing import Any

from token_budget.core.errors import InputError
from token_budget.core.format import Format, Patches, Speaker
from token_budget.core.json_text import parse_json, to_json
from token_budget.core.preamble import OutputSchema, Preamble
from token_budget.core.transcript import Json, Location, Message, Part, Role
from token_budget.formats import blocks
from token_budget.formats.blocks import expect, optional_text
from token_budget.formats.fields import object_at, objects_at, text_at, value_at
from token_budget.formats.preambles import read_limit, read_thinking_mode
from token_budget.formats.tools import read_tools

_ROLES: dict[str, Role] = {"user": "user", "assistant": "assistant", "system": "system"}
_MEDIA = ("image", "document", "video", "audio")
_STATE = ("toolAddition", "toolRemoval")
_BLOCKS = frozenset(
    ("text", "toolUse", "toolResult", "reasoningContent", "cachePoint", "guardContent", "citationsContent")
) | {"searchResult", *_MEDIA, *_STATE}
_TEXT_DOCUMENTS = ("txt", "md", "csv", "html")
_REQUEST_FIELDS = """model_id messages system inference_config tool_config guardrail_config project_identifier
    additional_model_request_fields prompt_variables additional_model_response_field_paths request_metadata
    performance_config service_tier output_config"""


def _claims(raw: Json) -> bool:
    return (
        "role" in raw
        and isinstance(content := raw.get("content"), list)
        and any(isinstance(block, dict) and len(block) == 1 and not _BLOCKS.isdisjoint(block) for block in content)
    )


def _read(raw: Json) -> Message:
    role = blocks.read_role(raw.get("role"), _ROLES)
    parts = tuple(
        _read_block(block, ("content", number), role)
        for number, block in enumerate(expect(raw.get("content"), list, "content"))
        if "cachePoint" not in expect(block, dict, "content[]")
    )
    message = Message(role, parts, raw)
    blocks.check_speakers(message)
    return message


def _read_block(block: Json, at: Location, role: Role) -> Part:
    if "type" in block:
        raise InputError("a block has a `type`, which Converse blocks do not")
    if "text" in block:
        return Part("text", expect(block["text"], str, "text"), at, block)
    if "toolUse" in block:
        return _read_use(expect(block["toolUse"], dict, "toolUse"), at, block)
    if "toolResult" in block:
        result = _read_result(expect(block["toolResult"], dict, "toolResult"), at, block)
        if role == "assistant":  # The provider ran this tool itself.
            return result._replace(kind="opaque", sealed=True, call_id="", follows=result.call_id)
        return result
    if "reasoningContent" in block:
        content = expect(block["reasoningContent"], dict, "reasoningContent")
        reasoning = object_at(content, "reasoningText")
        ciphertext = reasoning.get("signature") or content.get("redactedContent")
        encrypted_chars = len(ciphertext) if isinstance(ciphertext, str | bytes) else 0
        return Part("reasoning", text_at(reasoning, "text"), at, block, sealed=True, encrypted_chars=encrypted_chars)
    if kind := next((kind for kind in _MEDIA if kind in block), None):
        return blocks.read_other(_typed_media(kind, expect(block[kind], dict, kind)), at)._replace(block=block)
    for kind in block:
        blocks.refuse_foreign({"type": kind}, at)
    part = blocks.read_opaque(block, at)
    return part._replace(kind="state") if block.keys() & _STATE else part


def _read_use(use: Json, at: Location, block: Json) -> Part:
    call_id, name = expect(use.get("toolUseId"), str, "toolUse.toolUseId"), expect(use.get("name"), str, "toolUse.name")
    if use.get("type") == "server_tool_use":
        return blocks.read_opaque(block, at)._replace(call_id=call_id)
    return blocks.read_call(expect(use.get("input"), dict, "toolUse.input"), at, block, call_id, name)


def _read_result(result: Json, at: Location, block: Json) -> Part:
    inner = [
        Part("text", to_json(item["json"])) if "json" in item else _read_block(item, at, "user")
        for each in expect(result.get("content"), list, "toolResult.content")
        if (item := expect(each, dict, "toolResult.content[]"))
    ]
    return Part(
        "result",
        "\n".join(part.text for part in inner if part.text),
        at,
        block,
        expect(result.get("toolUseId"), str, "toolResult.toolUseId"),
        media=tuple(media for part in inner for media in part.media),
        failed=result.get("status") == "error",
    )


def _typed_media(kind: str, fields: Json) -> Json:
    """The attachment as the block that other formats would hold, for the reader that they share."""
    source, name = object_at(fields, "source"), optional_text(fields, "name")
    if text := text_at(source, "text") or "\n".join(text_at(item, "text") for item in objects_at(source, "content")):
        return {"type": kind, "name": name, "text": text, "context": fields.get("context")}
    media_type = "text/plain" if fields.get("format") in _TEXT_DOCUMENTS else ""
    link = text_at(object_at(source, "s3Location"), "uri")
    return {"type": kind, "name": name, "media_type": media_type, "data": source.get("bytes"), "uri": link or None}


def _rewrite(message: Message, part: Part, text: str) -> Patches:
    if part.kind == "call":
        return [((*part.at, "toolUse", "input"), blocks.written_arguments(part, text))]
    if part.kind == "result":
        return [((*part.at, "toolResult", "content"), [{"text": text}])]
    return [(part.at, {"text": text})]


def _write_result(message: Message, call: Part, text: str) -> Json:
    """Without `status`, which only some of Bedrock's models take."""
    return {"role": "user", "content": [{"toolResult": {"toolUseId": call.call_id, "content": [{"text": text}]}}]}


def _rename_call(part: Part, call_id: str) -> Patches:
    return [((*part.at, "toolUse" if part.kind == "call" else "toolResult", "toolUseId"), call_id)]


def _tidy(raw: Json) -> Json | None:
    """A blank text is refused, and so is a message with nothing but a cache point."""
    kept = [block for block in raw["content"] if block.get("text", "not blank").strip()]
    if all("cachePoint" in block for block in kept):
        return None
    return raw if len(kept) == len(raw["content"]) else {**raw, "content": kept}


def _speaker_between(before: Message | None, after: Message) -> Speaker | None:
    """The user speaks first, and then the two take turns."""
    if before is None:
        return None if after.role == "user" else "user"
    if before.role != after.role or after.role == "system":
        return None
    return "assistant" if after.role == "user" else "user"


def _read_request(body: Json) -> Preamble:
    config = object_at(body, "tool_config")
    choice = object_at(config, "tool_choice")
    entries = config["tools"] if isinstance(config.get("tools"), list) else []
    chosen_tool = text_at(choice.get("tool"), "name")
    thinking = text_at(value_at(object_at(body, "additional_model_request_fields"), "thinking"), "type")
    return Preamble(
        max_output_tokens=read_limit(object_at(body, "inference_config"), "max_tokens"),
        stored_prompt=bool(body.get("promptVariables")),
        tools=read_tools({"tools": list(map(_plain_tool, entries))}, "tools"),
        tool_choice="named" if chosen_tool else "any" if "any" in choice else "auto",
        chosen_tool=chosen_tool,
        output_schema=_read_output_schema(object_at(object_at(body, "output_config"), "text_format")),
        thinking=read_thinking_mode(thinking),
    )


def _plain_tool(entry: Any) -> Any:
    """In the spelling that the other formats share. None for a cache point."""
    if built_in := text_at(value_at(entry, "system_tool"), "name"):
        return {"type": built_in}
    if spec := object_at(entry, "tool_spec"):
        return spec | {"parameters": object_at(object_at(spec, "input_schema"), "json")}
    return None if value_at(entry, "cache_point") else entry


def _read_output_schema(text_format: Json) -> OutputSchema | None:
    if not (fields := object_at(object_at(text_format, "structure"), "json_schema")):
        return None
    try:
        schema = expect(parse_json(text_at(fields, "schema")), dict, "jsonSchema.schema")
    except ValueError:
        raise InputError("`outputConfig` must hold its schema as the text of a JSON object.") from None
    return OutputSchema(text_at(fields, "name"), text_at(fields, "description"), schema)


BEDROCK_CONVERSE = Format(
    "bedrock-converse",
    _claims,
    _read,
    _rewrite,
    lambda speaker, text, like: {"role": speaker, "content": [{"text": text}]},
    _write_result,
    request_fields=_REQUEST_FIELDS.split(),
    read_request=_read_request,
    tidy=_tidy,
    speaker_between=_speaker_between,
    tolerates=lambda before, after: before is not None,  # Claude takes neighbours of one role.
    join_results=blocks.join_contents,
    rename_call=_rename_call,
    ends_with_user=True,
    holds_claude_thinking=True,
)
