"""Anthropic Messages."""

from collections.abc import Sequence

from token_budget.core.format import Format, Patches, Speaker
from token_budget.core.preamble import Preamble
from token_budget.core.transcript import Json, Location, Message, Part, Role
from token_budget.formats import blocks
from token_budget.formats.blocks import expect, optional_text
from token_budget.formats.fields import object_at, objects_at, text_at, value_at
from token_budget.formats.preambles import read_limit, read_output_schema, read_texts

_ROLES: dict[str, Role] = {"user": "user", "assistant": "assistant", "system": "system"}
_OWN_BLOCKS = frozenset(
    ("tool_use", "tool_result", "server_tool_use", "thinking", "redacted_thinking", "image", "document", "compaction")
)
_REQUEST_FIELDS = """
    anthropic_beta anthropic_version betas billing_policy cache_control compaction container context_management
    diagnostics fallback_credit_token fallbacks inference_geo max_tokens mcp_servers messages metadata model
    output_config output_format resumption server_timeout_minutes service_tier speed stop_sequences stream system
    system_prompt temperature thinking thread tool_choice tools top_k top_p user_profile_id workspace_id
"""


def _claims_plain(messages: Sequence[Json], body: Json, is_native: bool) -> bool:
    tools = objects_at(body, "tools")
    if "system" in body or "anthropic_version" in body or any("input_schema" in tool for tool in tools):
        return True
    fits = (
        raw.get("role") in (("user", "assistant") if number else ("user",)) and raw.get("content") and "name" not in raw
        for number, raw in enumerate(messages)
    )
    return is_native and not tools and "response_format" not in body and all(fits)


def _read_request(body: Json) -> Preamble:
    thinking = text_at(body.get("thinking"), "type")
    output = object_at(body.get("output_config"), "format") or object_at(body, "output_format")
    return Preamble(
        system=read_texts(value_at(body, "system", "system_prompt")),  # The second is how Cline saves it.
        max_output_tokens=read_limit(body, "max_tokens"),
        stored_prompt=bool(body.get("mcp_servers")),
        parallel_calls=not value_at(body.get("tool_choice"), "disable_parallel_tool_use"),
        output_schema=read_output_schema(output),
        thinking="budget" if thinking == "enabled" else "adaptive" if thinking == "adaptive" else "off",
    )


def _read(raw: Json) -> Message:
    role = blocks.read_role(raw.get("role"), _ROLES)
    if _is_only_settings(raw):
        return Message("unsent", (), raw)
    message = Message(role, blocks.required_content(raw, _read_block), raw)
    blocks.check_speakers(message)
    return message


def _is_only_settings(raw: Json) -> bool:
    """A system message may change the effort and say nothing."""
    return raw["role"] == "system" and bool(raw.get("output_config")) and not raw.get("content")


def _read_block(block: Json, at: Location) -> Part | None:
    match block.get("type"):
        case "tool_use":
            call_id, name = expect(block.get("id"), str, "tool_use.id"), expect(block.get("name"), str, "tool_use.name")
            arguments = expect(block.get("input"), dict, "tool_use.input")
            return blocks.with_caller(blocks.read_call(arguments, at, block, call_id, name))
        case "tool_result":
            call_id = expect(block.get("tool_use_id"), str, "tool_result.tool_use_id")
            return blocks.read_result(block.get("content"), at, block, call_id, failed=bool(block.get("is_error")))
        case "compaction" | "tool_addition" | "tool_removal":
            return blocks.read_opaque(block, at)._replace(kind="state")
    return read_thinking(block, at)


def read_thinking(block: Json, at: Location) -> Part | None:
    if block.get("type") not in ("thinking", "redacted_thinking"):
        return None
    ciphertext = optional_text(block, "signature") or optional_text(block, "data")
    return Part("reasoning", optional_text(block, "thinking"), at, block, sealed=True, encrypted_chars=len(ciphertext))


def _rewrite(message: Message, part: Part, text: str) -> Patches:
    if part.kind == "call":
        return [((*part.at, "input"), blocks.written_arguments(part, text))]
    if part.kind == "result":
        return [((*part.at, "content"), text)]
    patch = blocks.text_patch(part, text)
    if part.kind == "media" and "cache_control" in part.block:
        return [patch, ((*part.at, "cache_control"), part.block["cache_control"])]
    return [patch]


def _write_result(message: Message, call: Part, text: str) -> Json:
    result = {"type": "tool_result", "tool_use_id": call.call_id, "content": text, "is_error": True}
    return {"role": "user", "content": [result]}


def _join_results(messages: Sequence[Json]) -> Json:
    return {**messages[0], "content": [block for message in messages for block in message["content"]]}


def _rename_call(part: Part, call_id: str) -> Patches:
    return [((*part.at, "id" if part.kind == "call" else "tool_use_id"), call_id)]


def _tidy(raw: Json) -> Json | None:
    """An empty text is refused, and so is white space where a message has no other text."""
    if _is_only_settings(raw):
        return raw
    content = raw.get("content", "")
    if isinstance(content, str):
        return raw if content and not content.isspace() else None
    texts = [block.get("text") if isinstance(block, dict) else block for block in content]
    has_words = any(isinstance(text, str) and text.strip() for text in texts)
    kept = [
        block for block, text in zip(content, texts, strict=True) if not isinstance(text, str) or (text and has_words)
    ]
    if not kept:
        return None
    return raw if len(kept) == len(content) else {**raw, "content": kept}


def _speaker_between(before: Message | None, after: Message) -> Speaker | None:
    if before is None:  # The API's own summary takes the place of what came before it.
        return None if after.role == "user" or after.has("state") else "user"
    if before.role == "system":
        return None if after.role == "assistant" else "assistant"
    if before.role != "assistant":
        return None
    if after.role == "system":  # It follows a user message, or a server tool's result.
        return None if before.parts and before.parts[-1].kind == "opaque" else "user"
    if before.has("state") or any(part.follows for part in after.parts[:1]):  # The same turn goes on.
        return None
    # The server merges neighbours of one role, and a turn that has thinking must open with it.
    return "user" if after.has("reasoning") and not before.has("reasoning") else None


ANTHROPIC = Format(
    "anthropic",
    lambda raw: "output_config" in raw or blocks.has_block(raw, _OWN_BLOCKS),
    _read,
    _rewrite,
    blocks.plain_message,
    _write_result,
    claims_plain=_claims_plain,
    request_fields=_REQUEST_FIELDS.split(),
    read_request=_read_request,
    tidy=_tidy,
    speaker_between=_speaker_between,
    join_results=_join_results,
    rename_call=_rename_call,
    ends_with_user=True,
    empty_prefill=True,
    holds_claude_thinking=True,
    reasoning_opens_turn=True,
)
