"""Anthropic Messages."""

from collections.abc import Sequence

from token_budget.core.format import Format, Patches, Speaker
from token_budget.core.preamble import Preamble
from token_budget.core.transcript import Json, Location, Message, Part, Role
from token_budget.formats import blocks
from token_budget.formats.blocks import expect, optional_text
from token_budget.formats.fields import objects_at, text_at, value_at
from token_budget.formats.preambles import read_limit, read_output_schema, read_texts, read_thinking_mode

_ROLES: dict[str, Role] = {"user": "user", "assistant": "assistant", "system": "system"}
_OWN_BLOCKS = frozenset(
    (
        *("tool_use", "tool_result", "server_tool_use", "mcp_tool_use", "tool_addition", "tool_removal", "compaction"),
        *("thinking", "redacted_thinking", "image", "document", "search_result", "container_upload"),
    )
)
_REQUEST_FIELDS = """
    anthropic_beta anthropic_version betas billing_policy cache_control compaction container context_management
    diagnostics fallback_credit_token fallbacks inference_geo max_tokens mcp_servers messages metadata model
    output_config output_format resumption server_timeout_minutes service_tier speed stop_sequences stream system
    system_prompt temperature thinking thread tool_choice tools top_k top_p user_profile_id workspace_id
"""


def _claims_plain(messages: Sequence[Json], body: Json, is_native: bool) -> bool:
    tools = objects_at(body, "tools")
    if body.keys() & {"system", "anthropic_version", "thread"} or any("input_schema" in tool for tool in tools):
        return True
    fits = (
        raw.get("role") in (("user", "assistant") if number else ("user",)) and raw.get("content") and "name" not in raw
        for number, raw in enumerate(messages)
    )
    return is_native and not tools and "response_format" not in body and all(fits)


def _read_request(body: Json) -> Preamble:
    thinking = text_at(body.get("thinking"), "type")
    edits = objects_at(body.get("context_management"), "edits")
    keeps_all = any("all" in (edit.get("keep"), text_at(edit.get("keep"), "type")) for edit in edits)
    return Preamble(
        system=read_texts(body, "system", "system_prompt"),  # The second is how Cline saves it.
        max_output_tokens=read_limit(body, "max_tokens"),
        chained=bool(value_at(body.get("thread"), "previous_message_id")),
        provider_trims=bool(edits),
        stored_prompt=bool(body.get("mcp_servers")),
        parallel_calls=not value_at(body.get("tool_choice"), "disable_parallel_tool_use"),
        output_schema=read_output_schema(body.get("output_config"), "format")
        or read_output_schema(body, "output_format"),
        thinking=read_thinking_mode(thinking),
        keeps_reasoning=keeps_all or None,
    )


def _read(raw: Json) -> Message:
    role = blocks.read_role(raw.get("role"), _ROLES)
    if role == "system" and raw.get("output_config") and not raw.get("content"):  # It only changes the effort.
        return Message("unsent", (), raw)
    if len(raw) > 2:
        blocks.refuse_foreign_fields(raw, "tool_calls")
    message = Message(role, blocks.required_content(raw, _read_block), raw)
    blocks.check_speakers(message)
    is_summarised = role == "assistant" and len(message.parts) > 1 and message.has("state")
    return message._replace(parts=_from_last_summary(message.parts)) if is_summarised else message


def _read_block(block: Json, at: Location) -> Part | None:
    match block.get("type"):
        case "tool_use":
            call_id, name = expect(block.get("id"), str, "tool_use.id"), expect(block.get("name"), str, "tool_use.name")
            arguments = expect(block.get("input"), dict, "tool_use.input")
            return blocks.with_caller(blocks.read_call(arguments, at, block, call_id, name))
        case "tool_result":
            call_id = expect(block.get("tool_use_id"), str, "tool_result.tool_use_id")
            status = block.get("status")
            failed = status == "failed" or bool(block.get("is_error"))
            result = blocks.read_result(block.get("content"), at, block, call_id, "", failed)
            return result._replace(stays_open=True) if status == "running" else result
    blocks.refuse_foreign(block, at)
    return read_claude_block(block, at)


def read_claude_block(block: Json, at: Location) -> Part | None:
    """The blocks that gateways and frameworks pass on as Claude wrote them."""
    match block.get("type"):
        case "thinking" | "redacted_thinking":
            text, ciphertext = optional_text(block, "thinking"), text_at(block, "signature", "data")
            return Part("reasoning", text, at, block, sealed=True, encrypted_chars=len(ciphertext))
        case "compaction" | "tool_addition" | "tool_removal":
            # A summary is billed as its text. What is encrypted beside it is only metadata.
            return blocks.read_opaque(block, at)._replace(kind="state", encrypted_chars=0)
        case "fallback":  # It marks where another model took over, and is not shown.
            return Part("opaque", "", at, block, sealed=True)
    return None


def as_shown(messages: Sequence[Message]) -> Sequence[Message]:
    """Claude sees nothing ahead of its last summary, and no instruction that a later user message has cleared."""
    summaries = [position for position, m in enumerate(messages) for part in m.parts if part.kind == "state"]
    end = next((position for position in reversed(summaries) if any(map(_is_summary, messages[position].parts))), 0)
    shown = list(blocks.hide_before(messages, end))
    last_user = next((position for position in reversed(range(len(shown))) if shown[position].role == "user"), 0)
    for position in range(last_user):
        role, parts, raw, _ = shown[position]
        if role == "system" and raw.get("clear_at") == "next_user_message" and shown[position].has("text"):
            shown[position] = Message(role, tuple(part for part in parts if part.kind != "text"), raw)
    return shown


def _is_summary(part: Part) -> bool:
    """A block without content is a compaction that failed."""
    return part.kind == "state" and part.block["type"] == "compaction" and bool(part.block.get("content"))


def _from_last_summary(parts: tuple[Part, ...]) -> tuple[Part, ...]:
    start = max((number for number, part in enumerate(parts) if _is_summary(part)), default=0)
    return (*(part for part in parts[:start] if part.kind == "call"), *parts[start:])


def _rewrite(message: Message, part: Part, text: str) -> Patches:
    if part.kind == "call":
        return [((*part.at, "input"), blocks.written_arguments(part, text))]
    if part.kind == "result":
        return [((*part.at, "content"), text)]
    return [blocks.text_patch(part, text)]


def _write_result(message: Message, call: Part, text: str) -> Json:
    result = {"type": "tool_result", "tool_use_id": call.call_id, "content": text, "is_error": True}
    if toolset := call.block.get("toolset_name"):
        result["toolset_name"] = toolset
    return {"role": "user", "content": [result]}


def _rename_call(part: Part, call_id: str) -> Patches:
    return [((*part.at, "id" if part.kind == "call" else "tool_use_id"), call_id)]


def _tidy(raw: Json) -> Json | None:
    """An empty text is refused, and so is white space where a message has no other text."""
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
        return "assistant" if after.role == "user" else None
    if before.role != "assistant":
        return None
    if after.role == "system":  # It follows a user message, or a server tool's result.
        return None if before.parts and before.parts[-1].kind == "opaque" else "user"
    if before.has("state") or any(part.follows for part in after.parts[:1]):  # The same turn goes on.
        return None
    # The server merges neighbours of one role, and a turn that has thinking must open with it.
    return "user" if after.has("reasoning") and not before.has("reasoning") else None


def _same_turn(before: Message, after: Message) -> bool:
    return before.role == after.role and not _speaker_between(before, after)


ANTHROPIC = Format(
    "anthropic",
    lambda raw: "output_config" in raw or "clear_at" in raw or blocks.has_block(raw, _OWN_BLOCKS),
    _read,
    _rewrite,
    blocks.plain_message,
    _write_result,
    claims_plain=_claims_plain,
    request_fields=_REQUEST_FIELDS.split(),
    read_request=_read_request,
    as_shown=as_shown,
    tidy=_tidy,
    speaker_between=_speaker_between,
    tolerates=lambda before, after: before is None,  # Anthropic stopped asking for a first user message in 2024.
    same_turn=_same_turn,
    join_results=blocks.join_contents,
    rename_call=_rename_call,
    ends_with_user=True,
    empty_prefill=True,
    holds_claude_thinking=True,
    reasoning_opens_turn=True,
)
