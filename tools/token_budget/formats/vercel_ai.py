"""The Vercel AI SDK's `ModelMessage`, from version 5 on."""

from typing import Any

from token_budget.core.errors import InputError
from token_budget.core.format import Format, Patches
from token_budget.core.json_text import to_json
from token_budget.core.preamble import Preamble, ToolDefinition
from token_budget.core.transcript import Json, Location, Message, Part, Role
from token_budget.formats import blocks
from token_budget.formats.blocks import expect, optional_text
from token_budget.formats.fields import object_at, objects_at, text_at

_ROLES: dict[str, Role] = {"system": "system", "user": "user", "assistant": "assistant", "tool": "tool"}
_TOOL_BLOCKS = ("tool-call", "tool-result", "tool-approval-request", "tool-approval-response")
_CIPHERTEXTS = ("signature", "redactedData", "reasoningEncryptedContent", "thoughtSignature")
_REQUEST_FIELDS = """messages system tools tool_choice active_tools max_output_tokens temperature top_p top_k seed
    presence_penalty frequency_penalty stop_sequences provider_options headers max_retries"""


def _claims(raw: Json) -> bool:
    listed = objects_at(raw, "content")
    return "role" in raw and ("providerOptions" in raw or any(map(_is_own_block, listed)))


def _is_own_block(block: Json) -> bool:
    kind = block.get("type")
    return (
        kind in _TOOL_BLOCKS
        or "providerOptions" in block
        or (kind, True) in (("image", "image" in block), ("file", "mediaType" in block), ("reasoning", "text" in block))
    )


def _read(raw: Json) -> Message:
    role = blocks.read_role(raw.get("role"), _ROLES)
    parts = blocks.required_content(raw, lambda block, at: _read_block(block, at, role))
    if role == "tool":
        if any(part.kind == "text" for part in parts):
            raise InputError("a tool message must hold a list of `tool-result` blocks")
        # An approval is the person's reply, and its call has yet to run.
        role = "user" if any(part.follows for part in parts) else role
    return Message(role, tuple(map(_with_signature, parts)), raw)


def _read_block(block: Json, at: Location, role: Role) -> Part | None:
    match block.get("type"):
        case "tool-call":
            call_id, name = _call_id_and_name(block)
            if "input" not in block:
                raise InputError(
                    "a `tool-call` has no `input`; version 4 of the SDK, which calls it `args`, is not read"
                )
            is_object = isinstance(block["input"], dict | str)
            call = blocks.read_call(block["input"] if is_object else to_json(block["input"]), at, block, call_id, name)
            return call._replace(kind="opaque", sealed=True) if block.get("providerExecuted") else call
        case "tool-result":
            result = _read_result(block, at)
            if role == "assistant":  # The provider ran this tool itself.
                return result._replace(kind="opaque", sealed=True, call_id="", follows=result.call_id)
            return result
        case "tool-approval-request":
            return Part("opaque", "", at, block, optional_text(block, "approvalId"), sealed=True)
        case "tool-approval-response":
            reason, approval_id = optional_text(block, "reason"), optional_text(block, "approvalId")
            return Part("opaque", reason, at, block, sealed=True, follows=approval_id)
        case "reasoning":
            # With its id where other formats have it, OpenAI's reasoning is told from Claude's.
            with_id = {**block, "id": _provider_option(block, "itemId")}
            return Part("reasoning", optional_text(block, "text"), at, with_id, sealed=True)
        case "image" | "file" as kind:
            return _read_attachment(kind, block.get("image") or block.get("data"), block, at)
    return None


def _read_result(block: Json, at: Location) -> Part:
    output = expect(block.get("output"), dict, "tool-result.output")
    kind, value = text_at(output, "type"), output.get("value", output.get("reason", ""))
    if kind == "content":
        inner = [_read_output_item(item, at) for item in objects_at(output, "value")]
    else:
        inner = [Part("text", value if isinstance(value, str) else to_json(value))]
    return Part(
        "result",
        "\n".join(part.text for part in inner if part.text),
        at,
        block,
        *_call_id_and_name(block),
        media=tuple(media for part in inner for media in part.media),
        failed=kind.startswith("error") or kind == "execution-denied",
    )


def _read_output_item(item: Json, at: Location) -> Part:
    kind = text_at(item, "type")
    if kind in ("text", "custom"):
        return Part("text", text_at(item, "text"))
    source = item.get("data") or item.get("url")
    return _read_attachment("image" if kind.startswith("image") else "file", source, item, at)


def _read_attachment(kind: str, source: Any, block: Json, at: Location) -> Part:
    """One field holds the file itself or its address. Base64 has no colon."""
    is_data = isinstance(source, bytes) or (isinstance(source, str) and ":" not in source[:20])
    held = {"data": source} if is_data else {"url": source if isinstance(source, str) else ""}
    typed = {"type": kind, "media_type": block.get("mediaType"), "filename": block.get("filename"), **held}
    return blocks.read_other(typed, at)._replace(block=block)


def _call_id_and_name(block: Json) -> tuple[str, str]:
    return expect(block.get("toolCallId"), str, "toolCallId"), expect(block.get("toolName"), str, "toolName")


def _with_signature(part: Part) -> Part:
    ciphertext = _provider_option(part.block, *_CIPHERTEXTS) if part.kind != "result" else ""
    return part._replace(sealed=True, encrypted_chars=len(ciphertext)) if ciphertext else part


def _provider_option(block: object, *names: str) -> str:
    return next(filter(None, (text_at(own, *names) for own in object_at(block, "providerOptions").values())), "")


def _rewrite(message: Message, part: Part, text: str) -> Patches:
    if part.kind == "call":
        return [((*part.at, "input"), blocks.written_arguments(part, text))]
    if part.kind == "result":
        return [((*part.at, "output"), {"type": "error-text" if part.failed else "text", "value": text})]
    return [blocks.text_patch(part, text)]


def _write_result(message: Message, call: Part, text: str) -> Json:
    result = {"type": "tool-result", "toolCallId": call.call_id, "toolName": call.name}
    return {"role": "tool", "content": [result | {"output": {"type": "error-text", "value": text}}]}


def _read_request(body: Json) -> Preamble:
    """`tools` is an object with an entry for each name, and `activeTools` lists those that are sent."""
    named = object_at(body, "tools")
    if not all(isinstance(tool, dict) and "inputSchema" in tool for tool in named.values()):
        return Preamble()
    active = body["activeTools"] if isinstance(body.get("activeTools"), list) else named
    return Preamble(tools=tuple(_read_tool(name, tool) for name, tool in named.items() if name in active))


def _read_tool(name: str, tool: Json) -> ToolDefinition:
    schema = object_at(tool, "inputSchema")
    built_in = text_at(tool, "id") if text_at(tool, "type").startswith("provider") else ""
    return ToolDefinition(
        name, text_at(tool, "description"), object_at(schema, "jsonSchema") or schema, built_in=built_in
    )


VERCEL_AI = Format(
    "vercel-ai",
    _claims,
    _read,
    _rewrite,
    blocks.plain_message,
    _write_result,
    request_fields=_REQUEST_FIELDS.split(),
    read_request=_read_request,
    adjacent_results=False,  # The SDK joins neighbouring tool messages, and approvals come between.
    ends_with_user=True,
    holds_claude_thinking=True,
)
