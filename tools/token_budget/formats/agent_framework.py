"""Microsoft Agent Framework messages, as `Message.to_dict` writes them."""

from token_budget.core.format import Format, Patches, Speaker
from token_budget.core.transcript import Json, Location, Message, Part, Role
from token_budget.formats import blocks
from token_budget.formats.blocks import expect, optional_text
from token_budget.formats.fields import text_at

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
}


def _read(raw: Json) -> Message:
    spelt = raw.get("role")
    role = blocks.read_role(spelt.get("value") if isinstance(spelt, dict) else spelt, _ROLES)
    if expect(raw.get("additional_properties") or {}, dict, "additional_properties").get("_excluded"):
        return Message("unsent", (), raw)
    parts = blocks.read_content(expect(raw.get("contents"), list, "contents"), ("contents",), _read_block)
    return Message(role, tuple(parts), raw, optional_text(raw, "author_name"))


def _read_block(block: Json, at: Location) -> Part | None:
    match block.get("type"):
        case "function_call" if not (block.get("hosted") or block.get("informational_only")):
            call_id, name = expect(block.get("call_id"), str, "call_id"), expect(block.get("name"), str, "name")
            call = blocks.read_call(block.get("arguments"), at, block, call_id, name)
            return call._replace(sealed=bool(block.get("protected_data")))
        case "function_result":
            call_id, failed = expect(block.get("call_id"), str, "call_id"), bool(block.get("exception"))
            return blocks.read_result(block.get("items") or block.get("result"), at, block, call_id, failed=failed)
        case "function_approval_request" | "function_approval_response" as kind:
            call_id = text_at(block.get("function_call"), "call_id")
            opened = call_id if kind == "function_approval_request" else ""
            return blocks.read_opaque(block, at)._replace(call_id=opened, follows=call_id)
        case "text_reasoning":
            text, ciphertext = optional_text(block, "text"), optional_text(block, "protected_data")
            return Part("reasoning", text, at, block, sealed=True, encrypted_chars=len(ciphertext))
        case None:
            blocks.refuse_foreign(block, at)
    return None


def _rewrite(message: Message, part: Part, text: str) -> Patches:
    if part.kind == "call":
        return [((*part.at, "arguments"), blocks.written_arguments(part, text))]
    if part.kind == "result":
        return [(part.at, {**part.block, **_result_fields(text)})]
    return [blocks.text_patch(part, text)]


def _result_fields(text: str) -> Json:
    """The framework stores each result twice."""
    return {"result": text, "items": [{"type": "text", "text": text}]}


def _write_text(speaker: Speaker, text: str, like: Json) -> Json:
    return {"type": "message", "role": speaker, "contents": [{"type": "text", "text": text}]}


def _write_result(message: Message, call: Part, text: str) -> Json:
    result = {"type": "function_result", "call_id": call.call_id, **_result_fields(text)}
    return {"type": "message", "role": "tool", "contents": [result]}


AGENT_FRAMEWORK = Format(
    "agent-framework",
    lambda raw: "contents" in raw,
    _read,
    _rewrite,
    _write_text,
    _write_result,
    adjacent_results=False,
    holds_claude_thinking=True,
)
